"""Claims due work and starts a worker for each row. It is also the one timer."""

import asyncio

from gateway import clock
from gateway.config.active import ActiveConfig
from gateway.services import Services
from gateway.store import inbox, jobs
from gateway.store.database import StoreError, Tx
from gateway.store.inbox import Work
from gateway.store.sessions import Session
from gateway.store.signals import EVERY_SESSION
from gateway.tasks import Tasks
from gateway.work import worker
from gateway.work.claim import Claim


class Dispatcher:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._running: dict[int, Claim] = {}
        self._workers = Tasks()
        self.wake = asyncio.Event()

    def poke(self, session: str) -> None:
        self.wake.set()
        for claim in self._running.values():
            if session in (claim.work.session, EVERY_SESSION):
                claim.poke()

    def uses(self, loadout: ActiveConfig) -> bool:
        return any(claim.loadout is loadout for claim in self._running.values())

    async def run(self) -> None:
        services = self._services
        while True:
            self.wake.clear()
            if not services.leased:
                await self.wake.wait()  # renewing the lease sets it
                continue
            turns = sum(not claim.work.urgent for claim in self._running.values())
            room = services.loadout.settings.limits.concurrent_turns - turns
            try:
                claimed, due = await services.db.write(self._claim, set(self._running), room)
            except StoreError:
                await clock.wait(self.wake, 1)
                continue
            for session, work in claimed:
                claim = self._running[work.id] = Claim(services, session, work)
                self._workers.start(self._work(claim))
            await services.clock.wait(self.wake, due)

    async def stop(self, seconds: float) -> None:
        """What does not finish in time stays in the inbox, to be resumed."""
        await self._workers.finish(seconds)

    def _claim(
        self, tx: Tx, running: set[int], room: int
    ) -> tuple[list[tuple[Session, Work]], float | None]:
        services = self._services
        routes, now = services.adapters.keys(), services.clock.now()
        next_job = jobs.fire_due(tx, routes, now)
        claimed = inbox.claim(tx, services.node, routes, running, room, now)
        return claimed, min(filter(None, (next_job, inbox.next_due(tx, routes, now))), default=None)

    async def _work(self, claim: Claim) -> None:
        try:
            await worker.run(claim)
        finally:
            del self._running[claim.work.id]
            self.wake.set()
