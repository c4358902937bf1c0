"""Gathers a segment's released pieces, and passes them on no faster than is of use."""

import asyncio
import time

from gateway.work.claim import Claim
from hooks.cleared import Cleared, joined

FIRST_DELAY = 0.012  # an answer that is whole by then needs no preview
LOCAL_INTERVAL, CHAT_INTERVAL = 0.04, 0.5
PREVIEW_MESSAGES = 4  # a longer text waits for its end, so that cost stays linear


class LiveText:
    def __init__(self, claim: Claim) -> None:
        self._claim = claim
        abilities = claim.adapter.abilities
        self._interval = LOCAL_INTERVAL if abilities.local else CHAT_INTERVAL
        self._room = abilities.length * PREVIEW_MESSAGES if abilities.length else float("inf")
        self._pieces: list[Cleared] = []
        self._size = 0
        self._announcing: asyncio.Task[None] | None = None

    def add(self, key: str, piece: Cleared) -> None:
        first = not self._pieces
        self._pieces.append(piece)
        if self._size < self._room and (self._announcing is None or self._announcing.done()):
            self._announcing = asyncio.create_task(self._announce(key, first))
        self._size += len(piece.text)

    def take(self) -> Cleared | None:
        """End the segment, and return what was released of it."""
        if self._announcing:
            self._announcing.cancel()
        pieces, self._pieces, self._size, self._announcing = self._pieces, [], 0, None
        return joined(pieces) if pieces else None

    async def _announce(self, key: str, first: bool) -> None:
        announced = 0
        while announced < min(self._size, self._room):
            # On a beat that all turns share, so that they cost one waking between them.
            await asyncio.sleep(FIRST_DELAY if first else -time.monotonic() % self._interval)
            announced, first = self._size, False
            await self._claim.announce(key, joined(self._pieces))
