"""Keeps Sluice's own work on a long text off the event loop."""

from collections.abc import Callable
from typing import TypeVar

from hooks.threads import call_foreign

T = TypeVar("T")

SHORT_TEXT = 2000  # characters, for which the handover to a thread costs more than the work
GIVE_UP_SECONDS = 600


async def offload(size: int, work: Callable[[], T]) -> T:
    """Do `work` on a text of `size` characters: at once if that is short, and else on a thread.

    It never queues behind another long text, and cancelling it stops the thread.
    """
    return work() if size <= SHORT_TEXT else await call_foreign(work, timeout=GIVE_UP_SECONDS)
