"""Indexes ahead of any search, in the time that turns leave."""

import asyncio
import contextlib
import time

from agent.tools.running import preload
from gateway.clock import wait
from gateway.search import places
from gateway.services import Services
from gateway.store import search_backlog, search_sources
from gateway.store.database import StoreError
from gateway.store.signals import Signal, WorkChanged

EVERY_SECONDS = 300
SHORT_BACKLOG = 50  # messages of a session, which a search indexes in a few milliseconds
SESSIONS_AT_ONCE = 50
BUSY_SECONDS = 1  # between commits while there are turns, and for this long after the last


class BackgroundIndexer:
    """One node's share of the indexing. Nodes need no agreement, as none undoes another's work."""

    def __init__(self, services: Services) -> None:
        self.wake = asyncio.Event()  # begins a round at once
        self._services = services
        self._last_work = 0.0
        self._reported: dict[str, str] = {}

    async def run(self) -> None:
        self._services.db.subscribe(self._note)
        caught_up = -1.0
        while True:
            await wait(self.wake, EVERY_SECONDS)
            self.wake.clear()
            began = time.monotonic()
            with contextlib.suppress(StoreError):  # writes report the outage
                await self._follow_files()
                if self._last_work > caught_up and await self._index_conversations():
                    caught_up = began

    async def _follow_files(self) -> None:
        db, config = self._services.db, self._services.node.config.config
        has_documents = await asyncio.to_thread(places.has_entries, places.documents_folder(config))
        if not has_documents and not await db.read(search_sources.has_files):
            return
        await preload("gateway.search.files")
        from gateway.search import files

        listing = await files.follow(db, config, self._services.clock.now(), self._give_way)
        for name, why in listing.problems.items() - self._reported.items():
            files.report_unreadable(name, why)
        self._reported = listing.problems

    async def _index_conversations(self) -> bool:
        """Index the sessions that are far behind. Return False if a wake-up cut that short."""
        db, after = self._services.db, ""
        while behind := await db.read(
            search_backlog.far_behind, SHORT_BACKLOG, after, SESSIONS_AT_ONCE
        ):
            await preload("gateway.search.conversation_index")
            from gateway.search.conversation_index import add_messages

            for session in behind:
                if self.wake.is_set():  # so that an old store's backlog keeps no deleted file
                    return False
                await add_messages(db, session, self._services.clock.now(), self._give_way)
            after = behind[-1].id
        return True

    def _note(self, signal: Signal) -> None:
        if isinstance(signal, WorkChanged):
            self._last_work = time.monotonic()

    async def _give_way(self) -> bool:
        if time.monotonic() - self._last_work < BUSY_SECONDS:
            await asyncio.sleep(BUSY_SECONDS)
        return True
