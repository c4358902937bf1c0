"""Makes a turn durable: what a step changes is noted first, and then committed as one."""

from collections.abc import Callable
from functools import partial
from typing import Any

import structlog
from msgspec.structs import replace

from agent.messages import Usage
from agent.result import ConversationResult
from gateway.handlers import goal as pursuit
from gateway.store import goals as standing
from gateway.store import history, inbox
from gateway.store.database import Tx
from gateway.store.history import Entry
from gateway.work.claim import Claim
from hooks.cleared import Cleared

log = structlog.get_logger()


class Journal:
    def __init__(self, claim: Claim) -> None:
        self._claim, self._work = claim, claim.work
        self._began = claim.now
        self._noted: list[Callable[[Tx], object]] = []
        self.progress = claim.work.progress or inbox.Progress(goal=pursuit.counts_towards(claim))

    @property
    def bubble(self) -> str:
        """The key of the segment under way, which its previews share."""
        return f"{self._work.turn}-{self.progress.bubbles}"

    @property
    def blank(self) -> bool:
        return not (self._work.progress or self._noted)

    def note(self, change: Callable[[Tx], object]) -> None:
        self._noted.append(change)

    def remember(self, *entries: Entry) -> None:
        self.note(lambda tx: history.append(tx, self._work, entries, self._claim.now))

    def spend(self, usage: Usage) -> None:
        self.progress.usage += usage
        self.note(partial(self._claim.spend, usage=usage))

    def post(self, text: Cleared | None, key: str = "", **how: Any) -> None:
        if text:
            self.note(partial(self._claim.post, text=text, key=key, **how))

    def close_bubble(self, text: Cleared | None) -> None:
        """Put `text` in the place of any preview. None just removes the preview."""
        self.note(partial(self._claim.post, text=text, key=self.bubble))
        self.progress.bubbles += 1

    async def commit(self) -> None:
        await self._claim.commit(self.take())

    async def end_turn(self, outcome: str, result: ConversationResult, error: str = "") -> None:
        claim, work, progress = self._claim, self._work, self.progress

        def record(tx: Tx) -> None:
            session, model, now = claim.session, result.model_used, claim.now
            history.record_turn(tx, session, work, outcome, model, progress.usage, self._began, now)
            if work.kind in ("job", "reminder"):
                standing.after_job(tx, session, work, bool(error), claim.role is None, now)
            elif outcome != "refused":
                pursuit.after_turn(tx, claim, progress, outcome)

        self.note(record)
        wanted = claim.adapter.abilities.local and result.messages
        report = claim.pipeline.filters.redact_data(result.as_dict()) if wanted else None
        await claim.finish(self.take(), error=error, result=report)
        seconds, tokens = claim.now - self._began, progress.usage.total_tokens
        claim.services.metrics.count("turns", claim.session.platform, outcome)
        claim.services.metrics.time_turn(seconds)
        log.info("turn ended", outcome=outcome, seconds=round(seconds, 3), tokens=tokens)

    def take(self) -> Callable[[Tx], None]:
        """All that was noted. It counts as done, since a commit goes through even if cancelled."""
        changes, self._noted = self._noted, []
        self._work.progress = progress = replace(self.progress)

        def apply(tx: Tx) -> None:
            inbox.save_progress(tx, self._work, progress)
            for change in changes:
                change(tx)

        return apply
