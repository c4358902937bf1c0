"""The home folder: that it can be written, and who is using it."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

from gateway.config.settings import StartError
from gateway.store.opening import FILE


class SeatTaken(StartError):
    """Another process holds a lock that this one needs."""


def prepare(home: Path) -> None:
    """Make the folder if it is missing, and raise `StartError` if it cannot be written."""
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise StartError(
            f"uid {os.getuid()} cannot make the folder {home} ({error.strerror}): "
            "set SLUICE_HOME to one that it can write to"
        ) from None
    for path in (home, home / FILE, *home.glob("*.lock")):
        if not os.access(path, os.R_OK | os.W_OK) and os.path.lexists(path):
            raise StartError(
                f"uid {os.getuid()} cannot write to {path}: run as the user who owns it, "
                f"or hand it over with `chown -R {os.getuid()} {home}`"
            )


def seated(home: Path, seat: str) -> contextlib.AbstractContextManager[None]:
    """Hold a seat, such as `gateway`, which one process at a time can have in a home."""
    return _locked(home, seat, fcntl.LOCK_EX, f"another {seat} is already running on {home}")


def store_lock(home: Path, *, alone: bool) -> contextlib.AbstractContextManager[None]:
    """Lock the store. Gateways and chats share the lock, and a restore needs it alone."""
    other = "a gateway or chat" if alone else "a restore or migration"
    how = fcntl.LOCK_EX if alone else fcntl.LOCK_SH
    return _locked(home, "store", how, f"{other} is running on {home}, and must end first")


@contextlib.contextmanager
def _locked(home: Path, name: str, how: int, refusal: str) -> Iterator[None]:
    """Hold a lock or raise `SeatTaken`. It ends with the process, however that ends."""
    prepare(home)
    with (home / f"{name}.lock").open("a+") as file:
        try:
            fcntl.flock(file, how | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SeatTaken(refusal) from None
        yield
