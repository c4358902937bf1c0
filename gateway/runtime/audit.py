"""Writes the pipeline's decisions to the audit trail in batches, so that no turn waits for it.

It also tells an owner of a hook that keeps failing.
"""

import asyncio
import contextlib
from collections.abc import Sequence

import structlog

from gateway.services import Services
from gateway.store import audit, outbox, sessions
from gateway.store.database import StoreError, Tx
from gateway.work.access import role_in
from hooks.outcome import Decision, Origin
from hooks.pipeline import Pipeline

log = structlog.get_logger()
FLUSH_SECONDS = 0.25
MAX_WAITING = 10_000
RETELL_SECONDS = 60
FAILING = (
    "⚠ The hook `{}` keeps failing, so text or tool calls go on without its check. "
    "The log has the cause, and `on_error: block` would stop them instead."
)


class AuditWriter:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._waiting: list[tuple[Origin, Decision, float]] = []
        self._overflow = 0  # the decisions that found no room there
        self._arrived = asyncio.Event()
        self._failing: set[str] = set()  # hooks of which no owner has been told yet
        self._tell_at = 0.0
        self._one_at_a_time = asyncio.Lock()

    def follow(self, pipeline: Pipeline) -> None:
        pipeline.on_decisions = self._note
        pipeline.on_failing = self._failing.add  # the failure's own decision wakes `run`

    async def run(self) -> None:
        while True:
            await self._arrived.wait()
            await asyncio.sleep(FLUSH_SECONDS)
            self._arrived.clear()
            await self.flush()

    async def flush(self) -> None:
        """Return when all that was noted is written, also what an earlier flush has taken."""
        async with self._one_at_a_time:
            await self._write()
            await self._report_failing_hooks()

    async def _write(self) -> None:
        batch, lost = self._waiting, self._overflow
        self._waiting, self._overflow = [], 0
        try:
            if batch:
                await self._services.db.write(audit.record, batch)
        except StoreError:  # whose cause the store has logged
            lost += len(batch)
        if lost:
            log.warning("decisions are missing from the audit trail", count=lost)

    async def _report_failing_hooks(self) -> None:
        db, now = self._services.db, self._services.clock.now()
        if (hooks := sorted(self._failing)) and now >= self._tell_at:
            with contextlib.suppress(StoreError):
                if await db.write(self._tell_owner, "\n".join(map(FAILING.format, hooks))):
                    self._failing.difference_update(hooks)
                else:
                    self._tell_at = now + RETELL_SECONDS

    def _note(self, origin: Origin, decisions: Sequence[Decision]) -> None:
        now = self._services.clock.now()
        for decision in decisions:
            effect = audit.effect(decision.verdict, decision.applied)
            self._services.metrics.count("hook_verdicts", decision.hook, effect)
            if len(self._waiting) < MAX_WAITING:
                self._waiting.append((origin, decision, now))
            else:
                self._overflow += 1
        self._arrived.set()

    def _tell_owner(self, tx: Tx, text: str) -> bool:
        """Post where an owner was last served, in private if possible. False if none has been."""
        services = self._services
        routes = [route for route, it in services.adapters.items() if not it.abilities.local]
        for session in sessions.recent(tx, routes):
            settings = services.node.config.settings
            if role_in(tx, settings, session.route, session.member, session.place) == "owner":
                outbox.post_notice(tx, session, text, services.clock.now())
                return True
        return False
