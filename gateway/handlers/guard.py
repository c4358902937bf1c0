"""Keeps a conversation's mark for the guard on tools, and sets it for all but tools' results."""

from collections.abc import Sequence

from agent.tools.given_urls import RecordedMessage
from gateway.handlers.journal import Journal
from gateway.handlers.prompt import Prompt
from gateway.handlers.tools import memory
from gateway.store import conversation_marks, jobs
from gateway.store.conversation_marks import Mark
from gateway.store.database import Tx
from gateway.store.work import JobRun, Reminder
from gateway.work.commit import Commit
from gateway.work.context import WorkContext
from hooks.settings import FilterKind


class MarkKeeper:
    """The `GuardedConversation` of one piece of work. The mark itself is only in the store."""

    def __init__(self, context: WorkContext, journal: Journal) -> None:
        self._context, self._journal = context, journal

    @property
    def masked_kinds(self) -> Sequence[FilterKind]:
        return self._context.config.settings.filters.mask

    def note_entry(self, prompts: Sequence[Prompt] = ()) -> None:
        """Note any mark that these messages bring, or the work that they belong to."""
        if self._context.config.settings.tools.guard == "off":
            return
        brought, step = next(filter(None, (it.untrusted for it in prompts)), ""), self._step

        def mark(commit: Commit) -> None:
            if source := brought or self._source_in_work(commit.tx):
                _add(commit, source, step)

        self._journal.note(mark)

    def set_mark(self, source: str) -> None:
        step = self._step
        self._journal.note(lambda commit: _add(commit, source, step))

    async def read_mark(self) -> str:
        context = self._context
        mark = await context.query(
            lambda tx: conversation_marks.find(tx, context.session.conversation)
        )
        unread = mark and (mark.turn, mark.step) == (context.work.turn, self._step)
        return mark.source if mark and not unread else ""

    async def read_record(self, host: str) -> list[RecordedMessage]:
        context = self._context
        told = [RecordedMessage(it) for it in context.author.history if it["role"] == "user"]
        return [
            *told,
            *await context.query(lambda tx: conversation_marks.record(tx, context.work, host)),
        ]

    @property
    def _step(self) -> int:
        return self._journal.progress.steps

    def _source_in_work(self, tx: Tx) -> str:
        context, item = self._context, self._context.work.item
        if context.role != "owner" and not context.session.member:  # a guest's goal or job
            return "another member's message"
        # Its answers may repeat a page, and the mark of that page ended with an earlier request.
        if any(it["role"] != "user" for it in context.author.history):
            return "the earlier answers that the client sent along"
        job = jobs.find(tx, item.job) if isinstance(item, JobRun | Reminder) else None
        return job.as_source if job and job.mark else memory.untrusted_note(tx, context)


def _add(commit: Commit, source: str, step: int) -> None:
    conversation_marks.add(
        commit.tx, commit.session, Mark(source, commit.work.turn, step), commit.now
    )
