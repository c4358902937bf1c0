"""Tells delivery that a turn is running, and what the pipeline has released of its next segment."""

import asyncio
import sys
import time

from gateway.store.signals import TurnRunning
from gateway.work.context import WorkContext
from gateway.work.stopping import PREVIEW_MESSAGES
from hooks.cleared import Cleared, join_cleared

FIRST_DELAY = 0.012  # an answer that is whole by then needs no preview
LOCAL_INTERVAL, CHAT_INTERVAL = 0.04, 0.5


class LiveText:
    """Gathers a segment's pieces, and passes them on no faster than a reader can use them."""

    def __init__(self, context: WorkContext) -> None:
        self._context = context
        abilities = context.adapter.abilities
        self._interval = LOCAL_INTERVAL if abilities.local else CHAT_INTERVAL
        self._room = abilities.length * PREVIEW_MESSAGES if abilities.length else sys.maxsize
        self._pieces: list[Cleared] = []
        self._size = 0
        self._publishing: asyncio.Task[None] | None = None

    async def begin(self, key: str) -> None:
        """Show that the turn is working on the segment `key`, which has no text yet."""
        await self._publish(key, "")

    def add(self, key: str, piece: Cleared) -> None:
        first = not self._pieces
        self._pieces.append(piece)
        if self._size < self._room and (self._publishing is None or self._publishing.done()):
            self._publishing = asyncio.create_task(self._keep_publishing(key, first))
        self._size += len(piece.text)

    def take(self) -> Cleared | None:
        """End the segment, and return what was released of it."""
        if self._publishing:
            self._publishing.cancel()
        pieces, self._pieces, self._size, self._publishing = self._pieces, [], 0, None
        return join_cleared(pieces) if pieces else None

    async def _keep_publishing(self, key: str, first: bool) -> None:
        published = 0
        while published < min(self._size, self._room):
            # On a beat that all turns share, so that they cost one waking between them.
            await asyncio.sleep(FIRST_DELAY if first else -time.monotonic() % self._interval)
            published, first = self._size, False
            await self._publish(key, join_cleared(self._pieces).text[: self._room])

    async def _publish(self, key: str, text: str) -> None:
        context, services = self._context, self._context.services
        if not context.chat.typing:
            return
        route, place = context.session.route, context.session.place
        running = TurnRunning(route, place, context.work.turn, context.author.ref, key, text)
        held_here = services.node.platforms.get(route)
        if not held_here or held_here.failed:
            await context.claim.signal(running)
        elif services.node.leased and not context.claim.released:
            services.db.dispatch(running)
