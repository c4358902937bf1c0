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


def install_servers():
    """Install conda-forge's CPU build of each server that is missing."""
    for package, version in VERSIONS.items():
        prefix = _prefix(package)
        if (finished := prefix / ".installed").exists():
            continue
        if not shutil.which("micromamba"):
            raise pytest.UsageError(NO_MICROMAMBA)
        shutil.rmtree(prefix, ignore_errors=True)
        command = ["micromamba", "create", "--yes", "--quiet", "--prefix", prefix]
        command += ["--override-channels", "--channel", "conda-forge"]
        subprocess.run([*command, f"{package}={version}=cpu*"], check=True)
        finished.touch()


def program(package, name):
    return _prefix(package) / "bin" / name


def weights(repository):
    """The folder of a model's safetensors, in the cache that the embedded model uses too."""
    files = ["*.json", "*.safetensors"]
    return Path(snapshot_download(repository, allow_patterns=files, ignore_patterns="*/*"))


def _prefix(package):
    """Each has its own. In a shared one, Ollama links llama.cpp's ggml and crashes."""
    return CACHE / f"{package}-{VERSIONS[package]}"
