"""Learns what the pipeline decided, and writes it down without delaying anyone."""

from __future__ import annotations

import asyncio
import contextlib
from collections import deque
from collections.abc import Sequence

from adapters.types import Inbound
from gateway.access import role_of
from gateway.services import Services
from gateway.store import audit, inbox, sessions
from gateway.store.database import StoreError, Tx
from gateway.tasks import Tasks
from hooks.outcome import Decision, Origin
from hooks.pipeline import Pipeline

FLUSH_SECONDS = 0.25
MAX_WAITING = 10_000


class Trail:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._waiting: deque[tuple[Origin, Decision, float]] = deque(maxlen=MAX_WAITING)
        self._arrived = asyncio.Event()
        self._tasks = Tasks()

    def follow(self, pipeline: Pipeline) -> None:
        pipeline.on_decisions = self._note
        pipeline.on_failing = self._warn_owner

    async def run(self) -> None:
        while True:
            await self._arrived.wait()
            await asyncio.sleep(FLUSH_SECONDS)
            self._arrived.clear()
            await self.flush()

    async def flush(self) -> None:
        batch = list(self._waiting)
        self._waiting.clear()
        with contextlib.suppress(StoreError):  # the store has logged it
            if batch:
                await self._services.db.write(audit.record, batch)

    def _note(self, origin: Origin, decisions: Sequence[Decision]) -> None:
        now = self._services.clock.now()
        for decision in decisions:
            self._services.metrics.count("hook_verdicts", decision.hook, decision.verdict)
            self._waiting.append((origin, decision, now))
        self._arrived.set()

    def _warn_owner(self, hook: str) -> None:
        text = (
            f"⚠ The hook `{hook}` keeps failing, so text is going out without its check. "
            "The log has the cause, and `on_error: block` would withhold the text instead."
        )
        self._tasks.start(self._services.db.write(self._tell_owner, text))

    def _tell_owner(self, tx: Tx, text: str) -> None:
        """In the chat where an owner was last served, a private one if there is any."""
        services = self._services
        routes = [route for route, it in services.adapters.items() if not it.abilities.local]
        for session in sessions.recent(tx, routes):
            asked = Inbound(id="", place=session.place, sender=session.member, text="", at=0)
            settings = services.loadout.platform(session.platform)
            if role_of(tx, settings, session.route, asked) == "owner":
                inbox.add_notice(tx, session, asked, text, services.clock.now())
                return
