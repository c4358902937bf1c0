"""The embedded model, which runs in a child process.

mistralrs holds the interpreter's lock while it loads weights, so a thread would stall every chat.
The child serves the OpenAI protocol on loopback, behind a key, and ends when this process does.
"""

from __future__ import annotations

import asyncio
import atexit
import json
import subprocess
import sys
import threading
from concurrent.futures import Future
from importlib.util import find_spec
from pathlib import Path

from msgspec.structs import replace

from agent.providers.errors import ModelError
from agent.settings import ModelEntry

DEFAULT = "Qwen/Qwen3-1.7B"
STAND_IN = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONTEXT_TOKENS = 8192
MAX_TOKENS = 1024
TIMEOUT = 600  # a CPU reads a long prompt for minutes before its first word

_workers: dict[str, _Worker] = {}


def sized(entry: ModelEntry) -> ModelEntry:
    """With defaults that suit a small model on a CPU."""
    hosted = ModelEntry()
    if entry.context_tokens == hosted.context_tokens:
        entry = replace(entry, context_tokens=CONTEXT_TOKENS)
    if entry.timeout == hosted.timeout:
        entry = replace(entry, timeout=TIMEOUT)
    return replace(entry, max_tokens=entry.max_tokens or MAX_TOKENS)


def name_in_use(name: str) -> str:
    worker = _workers.get(name)
    loaded = worker.report.result() if worker and worker.report.done() else {}
    return loaded.get("name") or name or DEFAULT


def is_downloaded(name: str) -> bool:
    """Whether the model is a folder, or has its weights in Hugging Face's cache."""
    from huggingface_hub import try_to_load_from_cache

    if Path(name).expanduser().is_dir():
        return True
    try:
        config = try_to_load_from_cache(name, "config.json")
    except ValueError:  # it is no repository's name
        return False
    return isinstance(config, str) and any(Path(config).parent.glob("*.safetensors"))


async def served(entry: ModelEntry) -> ModelEntry:
    """The entry with its server's address, once the model has loaded."""
    if not (find_spec("mistralrs") and find_spec("huggingface_hub")):
        raise ModelError(
            "The embedded model is not installed: install sluice-gateway[local], "
            "or choose a hosted model with `sluice setup`."
        )
    worker = _workers.get(entry.name)
    if worker is None or worker.process.poll() is not None:
        worker = _workers[entry.name] = _Worker([entry.name] if entry.name else [DEFAULT, STAND_IN])
    report = await asyncio.wrap_future(worker.report)
    if "error" in report:
        raise ModelError(report["error"])
    return replace(entry, base_url=report["url"], api_key=report["key"])


class _Worker:
    """Belongs to no event loop, so one load serves the whole process."""

    def __init__(self, names: list[str]) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "agent.providers.local_server", *names],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # Ctrl+C stops a turn, not the model
        )
        self.report: Future[dict[str, str]] = Future()
        self.report.set_running_or_notify_cancel()  # a waiter that gives up cannot cancel it
        threading.Thread(target=self._watch, daemon=True).start()
        atexit.register(self.process.kill)

    def _watch(self) -> None:
        with self.process as process:
            assert process.stdout
            died = '{"error": "The embedded model ended while loading, perhaps short of memory."}'
            self.report.set_result(json.loads(process.stdout.readline() or died))
            process.wait()
        atexit.unregister(process.kill)
