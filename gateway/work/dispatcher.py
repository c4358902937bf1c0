"""Claims due work and starts a worker for each row. It is also the node's one timer."""

import asyncio
import contextlib
from functools import partial

from gateway import clock
from gateway.config.active import ActiveConfig
from gateway.config.limits import favours_owners, share
from gateway.config.settings import Settings
from gateway.services import Services
from gateway.store import claims, jobs, pairing, review_decisions
from gateway.store.database import StoreError, Tx
from gateway.store.posts import trigger_of
from gateway.store.sessions import Session, person
from gateway.store.signals import EVERY_SESSION
from gateway.tasks import Tasks
from gateway.work import access, worker
from gateway.work.claim import Claim

DECISION_POLL_SECONDS = 1
SHARE_KEPT_FROM_TASKS = 0.25  # of the slots for turns, so that tasks cannot shut the chats out


class Dispatcher:
    """Runs on one node, and claims only the work of the routes that this node has adapters for."""

    def __init__(self, services: Services, make_handler: worker.MakeHandler) -> None:
        self._services, self._make_handler = services, make_handler
        self._running: dict[int, tuple[Claim, ActiveConfig]] = {}
        self._workers = Tasks()
        self._left_some = True  # whether due work may be waiting for a worker to end
        self._changed: set[str] = set()  # the sessions with news since the last claim began
        self.wake = asyncio.Event()
        self.polls_for_decisions = False  # for a node that no other process can wake

    @property
    def running(self) -> int:
        """How many pieces of work have a worker on this node."""
        return len(self._running)

    def note_change(self, session: str) -> None:
        """Wake the dispatcher, and tell the session's running work that it has news."""
        self.wake.set()
        self._changed.add(session)
        if session == EVERY_SESSION and self._running:
            self._workers.start(self._look_for_news())
        for claim, _ in self._running.values():
            if session == claim.work.session:
                claim.news.set()

    def uses(self, config: ActiveConfig) -> bool:
        return any(used is config for _, used in self._running.values())

    async def run(self) -> None:
        services, node = self._services, self._services.node
        while True:
            self.wake.clear()
            self._changed.clear()
            if not node.leased:
                await self.wake.wait()  # renewing the lease sets it
                continue
            turns = sum(not claim.work.urgent for claim, _ in self._running.values())
            room = node.config.settings.limits.concurrent_turns - turns
            self._left_some = True
            take = partial(self._claim, running=set(self._running), room=room)
            try:  # a claim that a power cut undoes is simply made again
                claimed, due = await services.db.write_unsynced(take)
            except StoreError:
                await clock.wait(self.wake, 1)
                continue
            self._left_some = claimed.left_some
            for session, work in claimed.work:
                claim = Claim(services.db, services.room, work)
                if not self._changed.isdisjoint((session.id, EVERY_SESSION)):
                    claim.news.set()  # which may have been committed just after the row was read
                self._running[work.id] = claim, node.config
                self._workers.start(self._work(session, claim, node.config))
            if not claimed.look_again:
                await services.clock.wait(self.wake, due)

    async def stop(self, seconds: float) -> None:
        """Wait for the workers. What does not finish in time stays in the inbox, to be resumed."""
        await self._workers.finish(seconds)

    async def _look_for_news(self) -> None:
        """Find the running work that may have missed a signal, with one query for all of it."""
        services, undisturbed = self._services, {}
        with contextlib.suppress(StoreError):
            undisturbed = await services.db.write(claims.undisturbed, services.node.name)
        for claim, _ in self._running.values():
            if undisturbed.get(claim.work.id) != claim.fence:
                claim.news.set()

    def _claim(self, tx: Tx, running: set[int], room: int) -> tuple[claims.Claimed, float | None]:
        """Fire due jobs and take work. Return what was taken, and when the next will be due."""
        services = self._services
        routes, now = services.adapters.keys(), services.clock.now()
        next_job = jobs.fire_due(tx, routes, now)
        settings = services.node.config.settings
        kept = int(settings.limits.concurrent_turns * SHARE_KEPT_FROM_TASKS)
        guests = _guest_share(tx, settings) if favours_owners(settings) else None
        claimed = claims.claim(tx, services.node.name, routes, running, room, now, kept, guests)
        times = [next_job, next_work := claims.next_due(tx, now)]
        if self.polls_for_decisions and next_work and review_decisions.is_awaited(tx):
            times.append(now + DECISION_POLL_SECONDS)
        return claimed, min(filter(None, times), default=None)

    async def _work(self, session: Session, claim: Claim, config: ActiveConfig) -> None:
        try:
            await worker.run(self._services, config, claim, session, self._make_handler)
        finally:
            del self._running[claim.work.id]
            if self._left_some or not claim.released:  # a commit signals the work that it frees
                self.wake.set()


def _guest_share(tx: Tx, settings: Settings) -> claims.GuestShare:
    """Return the guests' share of the turns. An API key is the operator's, so it is no guest."""
    owners = {*access.listed_owners(settings), *pairing.owners(tx)}

    def is_guest(route: str, sender: str) -> bool:
        who = person(route, sender)
        return bool(access.bot_of(settings, who)) and who not in owners and not trigger_of(sender)

    return claims.GuestShare(share(settings.limits.concurrent_turns), is_guest)
