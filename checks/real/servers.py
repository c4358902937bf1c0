"""Runs llama.cpp and Ollama on free loopback ports, with SmolLM2 behind them.

Ollama converts and quantises the safetensors, and both servers read the GGUF file that it made.
"""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
import urllib.request
from dataclasses import dataclass
from pathlib import Path

from aiohttp.test_utils import unused_port

from checks.real.installing import CACHE, program, weights

HERE = Path(__file__).parent
SEED = 1
SMALL_CONTEXT = 1024  # tokens; few, so that an overflow is quick
# The threads of both servers spin while they wait for each other, so each needs a core that the
# gateway and the fakes leave free.
THREADS = max(1, (os.cpu_count() or 1) // 2)


@dataclass(frozen=True)
class Model:
    name: str
    repository: str
    tools: bool  # SmolLM2's own chat template renders none, so this takes one from this folder


SMALL = Model("small", "HuggingFaceTB/SmolLM2-135M-Instruct", tools=False)
LARGE = Model("large", "HuggingFaceTB/SmolLM2-1.7B-Instruct", tools=True)


@dataclass(frozen=True)
class Server:
    url: str
    folder: Path  # its home, which has its log

    @property
    def log(self):
        return (self.folder / "server.log").read_text(errors="replace")


@contextlib.contextmanager
def llama_cpp(model, folder):
    port = unused_port()
    command = [program("llama.cpp", "llama-server"), "--model", gguf(model), "--alias", model.name]
    command += ["--host", "127.0.0.1", "--port", port, "--ctx-size", SMALL_CONTEXT, "--parallel", 1]
    command += ["--threads", THREADS, "--temp", 0, "--seed", SEED, "--offline"]
    if model.tools:
        command += ["--chat-template-file", HERE / "tools.jinja"]
    with _running(command, {}, port, "/health", folder) as server:
        yield server


@contextlib.contextmanager
def ollama(model, folder):
    """Its context is left at the default, which is 4,096 tokens on a CPU."""
    lines = [f"FROM {gguf(model)}", f"PARAMETER num_thread {THREADS}"]
    lines += ["PARAMETER temperature 0", f"PARAMETER seed {SEED}"]
    if model.tools:
        lines.append(f'TEMPLATE """{(HERE / "tools.gotmpl").read_text()}"""')
    # Ollama copies the file, which is too large to leave among pytest's folders.
    with (
        tempfile.TemporaryDirectory(dir=CACHE) as store,
        _empty_ollama(folder, store) as server,
    ):
        _create(server, model.name, lines)
        yield server


def unload_from_ollama(server, model):
    """Ollama is then as it was before its first request, when it does not yet say its context."""
    _ollama_command(server, "stop", model.name)
    while model.name in _ollama_command(server, "ps"):
        time.sleep(0.05)


def gguf(model):
    """The model's file at eight bits, converted on first use."""
    file = CACHE / f"{model.repository.rpartition('/')[2]}-q8_0.gguf"
    if file.exists():
        return file
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        folder = Path(scratch)
        # Ollama refuses the links that Hugging Face's cache is made of.
        shutil.copytree(weights(model.repository), folder / "weights")
        with _empty_ollama(folder, folder / "store") as server:
            _create(server, model.name, ["FROM ./weights"], "--quantize", "q8_0")
            modelfile = _ollama_command(server, "show", "--modelfile", model.name)
        Path(re.search(r"(?m)^FROM (.+)", modelfile)[1]).rename(file)
    return file


def _empty_ollama(folder, store):
    port = unused_port()
    env = {"OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_MODELS": str(store), "OLLAMA_NO_CLOUD": "1"}
    env["OLLAMA_FLASH_ATTENTION"] = "0"  # on a CPU it doubles the time to read a long prompt
    return _running([program("ollama", "ollama"), "serve"], env, port, "/api/version", folder)


def _create(server, name, lines, *options):
    modelfile = server.folder / "Modelfile"
    modelfile.write_text("\n".join(lines))
    _ollama_command(server, "create", name, "--file", modelfile, *options)


def _ollama_command(server, *arguments):
    env = {"HOME": str(server.folder), "OLLAMA_HOST": server.url}
    command = [program("ollama", "ollama"), *arguments]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stdout


@contextlib.contextmanager
def _running(command, env, port, health, folder):
    """The server gets none of the user's environment, and keeps its state in `folder`."""
    server = Server(f"http://127.0.0.1:{port}", folder)
    with (folder / "server.log").open("wb") as log:
        process = subprocess.Popen(
            [str(it) for it in command], env=env | {"HOME": str(folder)}, stdin=subprocess.DEVNULL,
            stdout=log, stderr=log, start_new_session=True,
        )  # fmt: skip
    try:
        while not _answers(server.url + health):
            assert process.poll() is None, server.log[-2000:]
            time.sleep(0.05)
        yield server
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # Ollama runs each model in a child
        process.wait()


def _answers(url):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with contextlib.suppress(OSError), direct.open(url, timeout=5):
        return True
    return False
