"""The real embedded engine, with the smallest model."""

import os
from importlib.util import find_spec
from pathlib import Path

import pytest

from agent.providers import local


@pytest.fixture
def small_model():
    """The folder of `local.STAND_IN`. Whatever model the test loads is unloaded afterwards."""
    if not find_spec("mistralrs") and not os.environ.get("CI"):
        pytest.skip("the embedded model needs the extra `local`")
    from huggingface_hub import snapshot_download

    files = ["*.json", "*.safetensors"]
    yield Path(snapshot_download(local.STAND_IN, allow_patterns=files, ignore_patterns="*/*"))
    local.unload()
