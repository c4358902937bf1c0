"""The embedded model, which runs in a child process.

mistralrs holds the interpreter's lock while it loads weights, so a thread would stall every chat.
The child serves the OpenAI protocol on loopback, behind a key, and ends when this process does.
"""

from __future__ import annotations

import asyncio
import atexit
import contextlib
import json
import logging
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from agent.providers.errors import ModelError
from agent.settings import ModelEntry

DEFAULT = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
FORMER_DEFAULT = "Qwen/Qwen3-1.7B"
STAND_IN = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONTEXT_TOKENS = 8192
MAX_TOKENS = 1024
TIMEOUT = 600  # a CPU reads a long prompt for minutes before its first word
_DIED = {"error": "The embedded model ended while loading, perhaps short of memory."}

_workers: dict[str, _Worker] = {}


def _print_progress(sentence: str) -> None:
    # The terminal chat replaces `sys.stderr` with a stream that prints above its prompt.
    with contextlib.suppress(OSError, ValueError):  # nobody is reading, or the stream is closed
        print(sentence, file=sys.stderr, flush=True)


_show_progress: Callable[[str], object] = _print_progress


def send_progress_to(show: Callable[[str], object]) -> None:
    """Have `show` called, in another thread, with the news of a download that stderr would get."""
    global _show_progress
    _show_progress = show


def sized(entry: ModelEntry) -> ModelEntry:
    """Return the entry with the defaults that suit a small model on a CPU."""
    hosted = ModelEntry()
    if entry.context_tokens == hosted.context_tokens:
        entry = replace(entry, context_tokens=CONTEXT_TOKENS)
    if entry.timeout == hosted.timeout:
        entry = replace(entry, timeout=TIMEOUT)
    return replace(entry, max_tokens=entry.max_tokens or MAX_TOKENS)


def name_in_use(name: str) -> str:
    """The model that answers for a configured name, which may be empty."""
    worker = _workers.get(name)
    loaded = worker.report.result() if worker and worker.report.done() else {}
    return loaded.get("name") or name or DEFAULT


def is_installed() -> bool:
    """Whether the libraries of the `local` extra are there."""
    return bool(find_spec("mistralrs") and find_spec("huggingface_hub"))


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
    """Wait for the model to load, and return the entry with its server's address.

    The entry's `context_tokens` is no more than the model can take. Raises `ModelError`.
    """
    if not is_installed():
        raise ModelError(
            "The embedded model is not installed: install sluice-gateway[local], "
            "or choose a hosted model with `sluice setup`."
        )
    worker = _workers.get(entry.name)
    if worker is None or worker.process.poll() is not None:
        worker = _workers[entry.name] = _Worker(entry.name)
    report = await asyncio.wrap_future(worker.report)
    if "error" in report:
        raise ModelError(report["error"])
    context = min(entry.context_tokens, report["context_tokens"] or entry.context_tokens)
    return replace(entry, base_url=report["url"], api_key=report["key"], context_tokens=context)


@atexit.register
def unload() -> None:
    """End every model's process. One that is still loading would not notice this one's exit."""
    while _workers:
        _workers.popitem()[1].process.kill()


class _Worker:
    """A model's process. It belongs to no event loop, so one load serves them all."""

    def __init__(self, name: str) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "agent.providers.local_server", name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,  # the engine draws bars on a terminal
            errors="replace",
            start_new_session=True,  # Ctrl+C stops a turn, not the model
        )
        self.report: Future[dict[str, Any]] = Future()
        self.report.set_running_or_notify_cancel()  # a waiter that gives up cannot cancel it
        threading.Thread(target=self._watch, daemon=True).start()

    def _watch(self) -> None:
        with self.process:
            output = threading.Thread(target=self._log_output, daemon=True)
            output.start()
            self.report.set_result(self._read_report())
            output.join()

    def _read_report(self) -> dict[str, Any]:
        for line in self.process.stdout or ():
            report: dict[str, Any] = json.loads(line)
            if "progress" not in report:
                return report
            _show_progress(report["progress"])
        return _DIED

    def _log_output(self) -> None:
        # Not structlog, which prints debug lines in a program that has not configured it.
        for line in self.process.stderr or ():
            logging.getLogger(__name__).debug(line.rstrip())
