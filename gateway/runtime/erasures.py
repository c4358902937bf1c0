"""A node's part in erasures: those that chats ask for or a crash cut off, and its own memory."""

import asyncio
import contextlib
import sys
import time
from collections.abc import Iterator

import structlog

from adapters.types import TurnEnd
from agent.tools.running import preload
from gateway import clock
from gateway.services import Services
from gateway.store import erasures, outbox
from gateway.store.database import StoreError, Tx
from gateway.store.erasures import Erasure
from gateway.store.outbox import OutboxMessage, SendOptions
from gateway.store.sessions import new_id, platform_of

log = structlog.get_logger()
LOOK_SECONDS, RETRY_SECONDS = 1, 10
# Compacting holds up SQLite's writes, so people who ask get only this share of the time for it.
COMPACTING_SHARE = 0.05
ASKERS_PATIENCE = 10  # seconds; if compacting is due later, they are told before it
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
            seconds: float | None = RETRY_SECONDS
            with _supervised():
                seconds = LOOK_SECONDS if await self._look() else None
            await clock.wait(self.wake, seconds)

    async def _look(self) -> bool:
        """Do what is due, and tell whether anything was left when it looked."""
        db, taken = self._services.db, []
        recent = await db.write(erasures.recent)
        self._forgotten &= {it.id for it in recent}
        for erasure in recent:
            if not erasure.plan and erasure.id not in self._forgotten:
                await self._forget(erasure)
            if not erasure.is_over and (mine := await db.write(erasures.take, erasure.id)):
                taken.append(mine)
        if taken:
            await self._carry_on(taken)
        return not all(it.is_over for it in recent)

    async def _carry_on(self, taken: list[Erasure]) -> None:
        await preload("gateway.privacy.erasing")
        from gateway.privacy import erasing

        db, erased = self._services.db, []
        for erasure in taken:
            with _supervised():
                await erasing.erase_rows(db, self._services.node.config.config, erasure)
                erased.append(erasure)
        pause = self._compact_at - time.monotonic()
        if not all(it.compacted for it in erased) and pause < ASKERS_PATIENCE:
            await asyncio.sleep(pause)
            began = time.monotonic()
            with _supervised():
                await erasing.compact(db)
            self._compact_at = began + (time.monotonic() - began) / COMPACTING_SHARE
        for erasure in erased:
            await db.write(self._tell_asker, erasure.id)

    async def _forget(self, erasure: Erasure) -> None:
        """Clear what this process holds of the person in memory."""
        for conversation in erasure.conversations:
            await self._services.node.config.toolbox.stop(conversation)
        for adapter in self._services.adapters.values():
            adapter.clear_caches()
        if terms := sys.modules.get("gateway.search.terms"):  # which is imported on first use
            terms.clear_caches()
        self._forgotten.add(erasure.id)

    def _tell_asker(self, tx: Tx, erasure: str) -> None:
        """Tell whoever asked. The notice belongs to no session, so no transcript has it."""
        if asker := erasures.take_asker(tx, erasure):
            now, options = self._services.clock.now(), SendOptions(asker.place, asker.reply_to)
            outbox.post_apart(tx, asker.route, ERASED, options, now)
            if asker.route != platform_of(asker.route):  # a local reader waits for its turn's end
                last = OutboxMessage(new_id(), None, SendOptions(asker.place, end=TurnEnd()))
                outbox.post(tx, asker.route, "", last, now)


@contextlib.contextmanager
def _supervised() -> Iterator[None]:
    """Log a failure and go on. It is tried again later, and holds up no other erasure."""
    try:
        yield
    except (StoreError, OSError) as error:
        log.warning("could not go on with an erasure", reason=str(error))
    except Exception:
        log.exception("an erasure failed")
