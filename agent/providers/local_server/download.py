"""Gets a model's files from Hugging Face, and reports progress in whole sentences.

A progress bar redraws its line, which would overwrite the chat's prompt and garble a log.
"""

import io
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from huggingface_hub.utils.tqdm import tqdm

from agent.providers.local import DEFAULT, FORMER_DEFAULT, STAND_IN
from agent.providers.local_server import UnavailableError

_FILES = ["*.json", "*.safetensors", "*.jinja", "tokenizer.model"]
_MB = 10**6
# The total grows as files begin, and is not worth showing until it includes the weights.
_SMALLEST_TOTAL = 50 * _MB
_LONGEST_SILENCE = 15  # seconds


def download(name: str, progress: Callable[[str], None]) -> tuple[str, str]:
    """Return the model's name and folder. Raises `UnavailableError`.

    An empty name means the default model, and only then may another stand in for it.
    """
    if name:
        return name, _folder(name, progress)
    try:
        return DEFAULT, _folder(DEFAULT, progress)
    except UnavailableError as error:
        # A machine that is kept offline may have only what an earlier release downloaded.
        with suppress(UnavailableError):
            folder = _folder(FORMER_DEFAULT, progress, cached_only=True)
            progress(f"{error} Sluice uses {FORMER_DEFAULT}, which is already here.")
            return FORMER_DEFAULT, folder
        progress(f"{error} Sluice uses the much weaker {STAND_IN}.")
        return STAND_IN, _folder(STAND_IN, progress)


def _folder(name: str, progress: Callable[[str], None], cached_only: bool = False) -> str:
    if (folder := Path(name).expanduser()).is_dir():
        return str(folder)
    try:
        return snapshot_download(
            name,
            allow_patterns=_FILES,
            ignore_patterns="*/*",
            local_files_only=cached_only,
            tqdm_class=_reporting_bar(name, progress),
        )
    except Exception as error:  # the hub's client, its HTTP library and the disk each have theirs
        reason = type(error).__name__
        raise UnavailableError(f"The model {name} could not be downloaded ({reason}).") from error


def _reporting_bar(name: str, progress: Callable[[str], None]) -> type[tqdm]:
    """A class of bar that draws nothing, and reports each tenth, or more often on a slow line."""
    # The hub's client makes several bars that count the same bytes, so they share these.
    reported_bytes, reported_at = 0, float("-inf")

    class ReportingBar(tqdm):
        def __init__(self, *args: Any, **options: Any) -> None:
            options |= {"file": io.StringIO(), "disable": False}
            super().__init__(*args, **options)  # type: ignore[no-untyped-call]

        def display(self, *args: Any, **options: Any) -> None:
            """tqdm calls this under a lock that all bars share."""
            nonlocal reported_bytes, reported_at
            if self.unit != "B" or (self.total or 0) < _SMALLEST_TOTAL:
                return
            gained, silence = self.n - reported_bytes, time.monotonic() - reported_at
            if gained >= self.total / 10 or (gained >= 0 and silence >= _LONGEST_SILENCE):
                reported_bytes, reported_at = self.n, time.monotonic()
                progress(f"Downloading {name}: {self.n // _MB:,.0f} of {self.total // _MB:,} MB.")

    return ReportingBar
