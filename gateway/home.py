"""The home folder: that it can be written, and who is using it."""

from __future__ import annotations

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

from gateway.settings import StartError
from gateway.store.opening import FILE


class SeatTaken(StartError):
    pass


def prepare(home: Path) -> None:
    with contextlib.suppress(OSError):  # the check below explains it
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
    for path in (home, home / FILE):
        if (path == home or path.exists()) and not os.access(path, os.R_OK | os.W_OK):
            raise StartError(
                f"uid {os.getuid()} cannot write to {path}: run as the user who owns it, "
                f"or hand it over with `chown -R {os.getuid()} {home}`"
            )


@contextlib.contextmanager
def seated(home: Path, seat: str) -> Iterator[None]:
    """One process at a time has a seat in a home. The lock ends with it, however it ends."""
    prepare(home)
    with (home / f"{seat}.lock").open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SeatTaken(f"another {seat} is already running on {home}") from None
        yield
