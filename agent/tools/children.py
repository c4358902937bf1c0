"""Finds the processes that one sync call has started. Only Linux can tell, thread by thread."""

import os
import signal
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass
class WatchedCall:
    """Wraps a function so that the processes it starts can be found.

    Two wrappers of one function are equal, so that its stuck calls are counted together.
    """

    function: Callable[..., Any]
    # Threads are reused, and what an earlier call left running on purpose must stay.
    _earlier: set[int] = field(default_factory=set, compare=False)
    _thread: int = field(default=0, compare=False)

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        thread = threading.get_native_id()
        self._earlier, self._thread = _children("self", thread), thread
        try:
            return self.function(*args, **keywords)
        finally:
            self._thread = 0

    def processes(self) -> list[int]:
        """List the call's processes, parents first. There are none once it has returned."""
        found = list(_children("self", self._thread) - self._earlier) if self._thread else []
        for parent in found:  # which grows
            with suppress(OSError):
                for thread in Path(f"/proc/{parent}/task").iterdir():
                    found += _children(parent, thread.name)
        return found if self._thread else []  # the thread may have gone on to another call


def kill(processes: Iterable[int]) -> None:
    for process in processes:
        with suppress(OSError):
            os.kill(process, signal.SIGKILL)


def _children(process: int | str, thread: int | str) -> set[int]:
    try:
        return set(map(int, Path(f"/proc/{process}/task/{thread}/children").read_bytes().split()))
    except OSError:
        return set()
