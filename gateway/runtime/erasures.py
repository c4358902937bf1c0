"""A node's part in erasures: those that chats ask for or a crash cut off, and its own memory."""

import asyncio
import sys
import time

import structlog

from adapters.types import TurnEnd
from gateway import clock
from gateway.services import Services
from gateway.store import erasures, outbox
from gateway.store.database import StoreError, Tx
from gateway.store.erasures import Erasure
from gateway.store.outbox import OutboxMessage, SendOptions
from gateway.store.sessions import new_id, platform_of

log = structlog.get_logger()
LOOK_SECONDS, RETRY_SECONDS = 1, 30
# Compacting holds up SQLite's writes, so people who ask get only this share of the time for it.
COMPACTING_SHARE = 0.02
ERASED = (
    "I have erased what I kept about you. The messages that this chat shows are the platform's, "
    "and stay until you delete them."
)


class Eraser:
    def __init__(self, services: Services) -> None:
        self._services = services
        self.wake = asyncio.Event()
        self._forgotten: set[str] = set()  # the erasures after which this node cleared its memory
        self._compact_at = 0.0

    async def run(self) -> None:
        while True:
            self.wake.clear()
            try:
                seconds = LOOK_SECONDS if await self._look() else None
            except (StoreError, OSError) as error:
                log.warning("could not go on with erasures", reason=str(error))
                seconds = RETRY_SECONDS
            except Exception:  # a fault in one erasure must not end them for good
                log.exception("an erasure failed")
                seconds = RETRY_SECONDS
            await clock.wait(self.wake, seconds)

    async def _look(self) -> bool:
        """Do what is due, and tell whether anything is left."""
        db = self._services.db
        recent = await db.write(erasures.recent)
        self._forgotten &= {it.id for it in recent}
        for erasure in recent:
            if not erasure.plan and erasure.id not in self._forgotten:
                await self._forget(erasure)
            if not erasure.is_over and (taken := await db.write(erasures.take, erasure.id)):
                await self._carry_on(taken)
        return not all(it.is_over for it in recent)

    async def _carry_on(self, erasure: Erasure) -> None:
        from gateway.privacy import erasing

        db = self._services.db
        await erasing.erase_rows(db, self._services.node.config.config, erasure)
        try:
            if not erasure.compacted and (began := time.monotonic()) >= self._compact_at:
                await erasing.compact(db)
                self._compact_at = began + (time.monotonic() - began) / COMPACTING_SHARE
        finally:
            await db.write(self._tell_asker, erasure.id)

    async def _forget(self, erasure: Erasure) -> None:
        for conversation in erasure.conversations:
            await self._services.node.config.toolbox.stop(conversation)
        for adapter in self._services.adapters.values():
            adapter.clear_caches()
        if terms := sys.modules.get("gateway.search.terms"):  # which is imported on first use
            terms.clear_caches()
        self._forgotten.add(erasure.id)

    def _tell_asker(self, tx: Tx, erasure: str) -> None:
        """The notice belongs to no session, so it leaves no line in a transcript."""
        if asker := erasures.take_asker(tx, erasure):
            end = TurnEnd() if asker.route != platform_of(asker.route) else None
            now = self._services.clock.now()
            outbox.post_apart(
                tx, asker.route, ERASED, SendOptions(asker.place, asker.reply_to), now
            )
            if end:  # a local reader is waiting for it
                last = OutboxMessage(new_id(), None, SendOptions(asker.place, end=end))
                outbox.post(tx, asker.route, "", last, now)
