"""Acknowledges, by a reaction, the messages of one chat that wait behind a long turn.

Like a preview, a reaction is owed to nobody. It is kept in memory only, takes only what the rate
budgets have to spare, and is tried once.
"""

import time
from collections import deque

from msgspec.structs import replace

from gateway.delivery.held_route import HeldRoute
from gateway.store import inbox
from gateway.store.database import Tx
from gateway.store.signals import MessageWaits

LONG_TURN_SECONDS = 2  # a message that waits less behind any one turn needs no acknowledgement
GAP_SECONDS = 0.5  # between two in a chat, since platforms ration them more tightly than messages
MAX_WAITING = 20  # of a flood, only the newest messages get one


class Reactions:
    """The messages of one chat that may yet need a reaction. It is true while there are any."""

    def __init__(self, route: HeldRoute) -> None:
        self._route = route
        self._waiting: deque[tuple[float, MessageWaits]] = deque(maxlen=MAX_WAITING)
        self._last_at = float("-inf")

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def add(self, waits: MessageWaits) -> None:
        self._waiting.append((time.monotonic() + LONG_TURN_SECONDS, waits))

    def delay(self, now: float) -> float:
        """Return how long it is until `show_next` may be called."""
        due, waits = self._waiting[0]
        due = max(due, self._last_at + GAP_SECONDS)
        return max(due - now, self._route.pacer.preview_delay(waits.place, now, "react"))

    async def show_next(self) -> None:
        """React to the oldest message, if the turn that was ahead of it still is."""
        _, waits = self._waiting.popleft()
        ahead = await self._route.write(_turn_ahead, waits)
        if ahead == waits.behind:
            try:
                await self._route.react(waits.place, waits.ref)
            finally:
                self._last_at = time.monotonic()
        elif ahead:
            self.add(replace(waits, behind=ahead))


def _turn_ahead(tx: Tx, waits: MessageWaits) -> str:
    """Return the id of the turn that the message waits for, or "" if it waits no more."""
    first = inbox.first_turn(tx, waits.session)
    return first if first != waits.turn and inbox.holds(tx, waits.session, waits.turn) else ""
