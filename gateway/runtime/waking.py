"""Lets a command tell a gateway on SQLite that it has added work, as that store has no signals.

The gateway keeps its process id in a locked file, and is sent SIGURG. Every other process ignores
that signal, so an id from another container does no harm. The gateway also looks by itself now and
then, for when the signal cannot reach it.
"""

import asyncio
import contextlib
import fcntl
import os
import signal
from collections.abc import AsyncIterator, Callable, Iterator
from pathlib import Path

from gateway.tasks import cancel

FILE = "wake.lock"
LOOK_SECONDS = 30


@contextlib.asynccontextmanager
async def wakeable(home: Path, wake: Callable[[], None]) -> AsyncIterator[None]:
    """Call `wake` when there may be new work. The caller must hold the gateway's seat."""

    async def keep_looking() -> None:
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            wake()

    loop = asyncio.get_running_loop()
    with contextlib.suppress(RuntimeError):  # only the main thread gets signals
        loop.add_signal_handler(signal.SIGURG, wake)
    with _holding(home):
        looking = asyncio.create_task(keep_looking())
        try:
            yield
        finally:
            loop.remove_signal_handler(signal.SIGURG)
            await cancel(looking)


def wake_gateway(home: Path) -> bool:
    """Wake the home's gateway, and tell whether there is one."""
    with contextlib.suppress(FileNotFoundError), (home / FILE).open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            with contextlib.suppress(ValueError, OSError):
                os.kill(int(file.read()), signal.SIGURG)
            return True
    return False


@contextlib.contextmanager
def _holding(home: Path) -> Iterator[None]:
    with (home / FILE).open("w") as file:
        print(os.getpid(), file=file, flush=True)
        fcntl.flock(file, fcntl.LOCK_EX)  # a command holds it only for an instant
        yield
