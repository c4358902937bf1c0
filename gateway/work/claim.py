"""This node's hold on one row of the inbox."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import TypeVar

from gateway.store import claims, ledger, sessions, tasks
from gateway.store.database import LARGE_WRITE, Database, StoreError, StoreFull, Superseded, Tx
from gateway.store.free_space import NoRoom, Room
from gateway.store.sessions import Session
from gateway.store.signals import Signal
from gateway.store.work import Work
from gateway.work.spending import UnrecordedCalls

T = TypeVar("T")
RETRY_SECONDS = 0.5
REFUSALS = 3  # of one commit by a store that takes other writes, after which it has no room for it


class Claim:
    """The fence of a row, and the only way to write under it.

    Each method raises `Superseded` once the row has been withdrawn or has gone to another node.
    """

    def __init__(self, db: Database, room: Room, work: Work) -> None:
        self.work = work
        self.stopped = work.stopped  # as the latest commit found it, or the one under way
        self.news = asyncio.Event()  # set when the session has changed, until the worker looks
        self._db, self._room = db, room
        self._fence = work.fence
        self._released = False
        self._one_at_a_time = asyncio.Lock()

    @property
    def released(self) -> bool:
        """Whether a commit has finished or parked the work."""
        return self._released

    @property
    def fence(self) -> int:
        return self._fence

    async def query(self, query: Callable[[Tx], T]) -> T:
        """Read the store, waiting out an outage. It runs as a write, which sees every commit."""
        while True:
            try:
                return await self._db.write(query)
            except StoreError:
                await self._pause()

    async def commit(
        self,
        change: Callable[[Tx, Session], T],
        unrecorded: UnrecordedCalls | None = None,
        *,
        releases: bool = False,
    ) -> T:
        """Apply `change` exactly once, to a session that is freshly read and locked.

        The same transaction puts the `unrecorded` model calls in the ledger.

        It waits out an outage, and raises `NoRoom` if the store works and cannot hold the change.
        """
        return await self._in_order(lambda: self._commit(change, unrecorded, releases))

    async def is_stopped(self) -> bool:
        async with self._one_at_a_time:
            return not self._released and await self.query(
                lambda tx: claims.is_stopped(tx, self.work, self._fence)
            )

    async def signal(self, signal: Signal) -> None:
        """Tell every node, unless the row has been lost or the store is away. Never raises."""

        def if_still_ours(tx: Tx) -> None:
            claims.is_stopped(tx, self.work, self._fence)
            if not self._released:
                tx.signal(signal)

        with contextlib.suppress(StoreError, Superseded):
            await self._in_order(lambda: self._db.write(if_still_ours))

    async def _commit(
        self, change: Callable[[Tx, Session], T], unrecorded: UnrecordedCalls | None, releases: bool
    ) -> T:
        attempt: Tx | None = None
        calls = await unrecorded.entries() if unrecorded else []

        def fenced(tx: Tx) -> T:
            nonlocal attempt
            attempt, session = tx, sessions.lock(tx, self.work.session)
            self.stopped = claims.advance(tx, self.work, self._fence)
            result = change(tx, tasks.session_for(self.work, session))
            if unrecorded and calls:
                ledger.record(tx, unrecorded.payer, calls)
            return result

        refusals = 0
        while True:
            try:
                result = await self._db.write(fenced)
                break
            except StoreError as error:
                too_large = isinstance(error, StoreFull) and await self._room.takes()
                refusals = refusals + 1 if too_large else 0
                if refusals >= REFUSALS and attempt:
                    self._room.note_refused(attempt.size)
                    if attempt.size >= LARGE_WRITE:
                        raise NoRoom(str(error)) from error
                await self._pause()
        self._fence += 1
        self._released |= releases
        if unrecorded:
            unrecorded.note_recorded(calls)
        return result

    async def _pause(self) -> None:
        if self._db.closed:
            raise Superseded
        await asyncio.sleep(RETRY_SECONDS)

    async def _in_order(self, write: Callable[[], Awaitable[T]]) -> T:
        """Run a write after the earlier ones, even cancelled ones, since those still commit."""

        async def alone() -> T:
            async with self._one_at_a_time:
                return await write()

        task = asyncio.create_task(alone())
        task.add_done_callback(lambda it: it.cancelled() or it.exception())
        return await asyncio.shield(task)
