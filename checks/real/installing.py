"""Installs the servers and downloads the weights, unless an earlier run has."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sluice-real"
VERSIONS = {"llama.cpp": "9222", "ollama": "0.24.0"}
NO_MICROMAMBA = (
    "`make real` installs llama.cpp and Ollama from conda-forge with micromamba, which is not on "
    "the PATH. Install micromamba, and run it again."
)


def program(package, name):
    """The path of a program from conda-forge's CPU build of `package`."""
    # Each has its own prefix. In a shared one, Ollama links llama.cpp's ggml and crashes.
    prefix = CACHE / f"{package}-{VERSIONS[package]}"
    finished = prefix / ".installed"
    if not finished.exists():
        if not shutil.which("micromamba"):
            pytest.exit(NO_MICROMAMBA, returncode=1)
        shutil.rmtree(prefix, ignore_errors=True)
        command = ["micromamba", "create", "--yes", "--quiet", "--prefix", prefix]
        command += ["--override-channels", "--channel", "conda-forge"]
        subprocess.run([*command, f"{package}={VERSIONS[package]}=cpu*"], check=True)
        finished.touch()
    return prefix / "bin" / name


def weights(repository):
    """The folder of a model's safetensors, in the cache that the embedded model uses too."""
    files = ["*.json", "*.safetensors"]
    return Path(snapshot_download(repository, allow_patterns=files, ignore_patterns="*/*"))
