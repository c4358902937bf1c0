import os
from unittest import mock

import pytest

from gateway.config import load_config


@pytest.fixture
def load(tmp_path):
    def load(config="", dotenv="", **variables):
        for name, content in (("config.yaml", config), (".env", dotenv)):
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        os.environ.update(variables)
        return load_config(tmp_path)

    with mock.patch.dict(os.environ, clear=True):
        yield load
