"""Makes a turn durable: what a step changes is noted first, and then committed as one."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import structlog
from msgspec.structs import replace

from adapters.types import Inbound, Limit
from agent.messages import BYTES_PER_TOKEN, Usage, estimate_tokens
from agent.result import ConversationResult
from gateway.store import history, inbox
from gateway.store.free_space import NoRoom
from gateway.store.history import Entry, TurnRecord
from gateway.store.work import Progress
from gateway.work.commit import Change, Commit
from gateway.work.context import WorkContext
from hooks.cleared import Cleared
from hooks.filters import Filters
from hooks.offload import offload

log = structlog.get_logger()


class Journal:
    """Each commit also saves `progress`, so the two never disagree."""

    def __init__(self, context: WorkContext) -> None:
        self._context = context
        self._noted: list[Change] = []
        self._saved = context.work.progress
        self.progress = replace(self._saved) if self._saved else Progress(began=context.now)

    @property
    def segment_key(self) -> str:
        """The key of the segment under way, which its previews share."""
        return f"{self._context.work.turn}-{self.progress.segment_number}"

    @property
    def has_committed(self) -> bool:
        """Whether the turn's opening message is in history."""
        return self._saved is not None

    @property
    def is_blank(self) -> bool:
        return not (self.has_committed or self._noted)

    def note(self, change: Change) -> None:
        self._noted.append(change)

    def add_to_history(self, *entries: Entry) -> None:
        self.note(lambda commit: history.append(commit.tx, commit.work, entries, commit.now))

    def spend(self, usage: Usage) -> None:
        """Add to the turn's own count, which its result and its goal go by."""
        self.progress.usage += usage

    def send(self, text: Cleared | None, key: str = "", **how: Any) -> None:
        if text:
            self.note(lambda commit: commit.send(text, key, **how))

    def end_segment(self, text: Cleared | None, **how: Any) -> None:
        """Put `text` in the place of any preview. None only removes the preview."""
        key = self.segment_key
        self.note(lambda commit: commit.send(text, key, **how))
        self.progress.segment_number += 1

    async def commit(self) -> None:
        with self._undone_without_room():
            await self._context.commit(self._take())

    async def release(self) -> None:
        """Commit what was noted, which parks the work."""
        with self._undone_without_room():
            await self._context.release(self._take())

    async def discard_turn(self) -> None:
        """Finish work that turned out to have nothing to do. A restart may have left a preview."""
        self.end_segment(None)
        await self._context.finish(self._take(is_last=True))

    async def finish_turn(
        self,
        asked: Inbound,
        outcome: str,
        result: ConversationResult,
        error: str = "",
        limit: Limit = "",
    ) -> None:
        """Commit what was noted, record the turn and leave the inbox."""
        context, progress = self._context, self.progress
        seconds = context.now - progress.began
        record = TurnRecord(asked, outcome, result.model_used, progress, seconds)
        self.note(
            lambda commit: history.record_turn(commit.tx, commit.session, commit.work, record)
        )
        wanted = context.adapter.abilities.local and result.messages
        report = await _redacted(result, context.config.pipeline.filters) if wanted else None
        with self._undone_without_room():
            await context.finish(self._take(is_last=True), error=error, limit=limit, result=report)
        context.services.metrics.count("turns", context.session.platform, outcome)
        context.services.metrics.time_turn(seconds)
        tokens = progress.usage.total_tokens
        log.info("turn ended", outcome=outcome, seconds=round(seconds, 3), tokens=tokens)

    def _take(self, *, is_last: bool = False) -> Change:
        """Return all that was noted, which counts as done, as even a cancelled commit goes through.

        The last commit deletes the work's row, so it saves no progress there.
        """
        changes, self._noted = self._noted, []
        self._saved = progress = replace(self.progress)

        def apply(commit: Commit) -> None:
            if not is_last:
                inbox.save_progress(commit.tx, commit.work, progress)
            for change in changes:
                change(commit)

        return apply

    @contextmanager
    def _undone_without_room(self) -> Iterator[None]:
        """Go back to the last commit if the next one does not fit."""
        saved, began = self._saved, self.progress.began
        try:
            yield
        except NoRoom:
            self._saved, self.progress = saved, replace(saved or Progress(began=began))
            raise


async def _redacted(result: ConversationResult, filters: Filters) -> Any:
    size = estimate_tokens(result.messages) * BYTES_PER_TOKEN
    return await offload(size, lambda: filters.redact_data(result.as_dict()))
