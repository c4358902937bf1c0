"""The one way in: all that a person or a trigger says to the model passes `TurnInput.enter`."""

from collections.abc import Sequence
from itertools import takewhile

from adapters.types import Inbound
from agent.local_time import time_line
from agent.messages import Message
from agent.turn import open_turn
from gateway.handlers import prompt, screening
from gateway.handlers.guard import MarkKeeper
from gateway.handlers.journal import Journal
from gateway.handlers.prompt import Prompt
from gateway.handlers.screening import Screened
from gateway.store import history, inbox
from gateway.store.database import Tx
from gateway.store.work import UserMessage, Work
from gateway.work.commit import Commit
from gateway.work.context import WorkContext
from hooks.outcome import Origin


class TurnInput:
    """Makes the messages that one turn gives the model, and notes what follows from them."""

    def __init__(self, context: WorkContext, journal: Journal, marks: MarkKeeper) -> None:
        self._context, self._journal, self._marks = context, journal, marks

    async def enter(
        self,
        prompts: Sequence[Prompt],
        past: Sequence[Message],
        origin: Origin,
        written: float | None = None,
    ) -> tuple[list[Message], Screened]:
        """Return messages for what passes the gates and plugins, and what the gates found.

        `written` is when they were sent, which the model is told if that was long ago.
        """
        context = self._context
        screened = await screening.screen_prompts(context, prompts)
        pipeline, sender = context.config.pipeline, context.author.sender
        now = time_line(context.now, context.zone, written)
        entered: list[Message] = []
        for it in screened.passed:
            before = [*past, *entered]
            entered.append(
                await open_turn(pipeline, origin, it.text, before, it.images, sender, now)
            )
        if entered:
            self._marks.note_entry(screened.passed)
        return entered, screened

    async def background(self, asked: Inbound) -> list[Message]:
        """Return what goes before the opening: a client's own history, and a group's talk.

        Both are noted for history, and neither is part of the record.
        """
        context, journal = self._context, self._journal
        if told := await screening.screen_history(context, asked.history):
            journal.note(lambda commit: history.replace(commit.tx, commit.work, told, commit.now))
        if not context.chat.group_context:
            return told
        from gateway.handlers import group_context

        return [*told, *await group_context.add_talk(context, journal, self._marks)]

    async def steering(self, past: Sequence[Message], origin: Origin) -> list[Message]:
        """Return the author's next plain messages, which move from the inbox into this turn."""
        context, journal = self._context, self._journal
        if not (joining := await context.query(self._joining)):
            return []
        prompts = [await prompt.compose(context, work.item.author) for work in joining]
        messages, screened = await self.enter(prompts, past, origin)
        said = "\n\n".join(filter(None, (*(it.notice for it in prompts), screened.notice)))
        notice = await context.clear_notice(said) if said else None

        def leave_inbox(commit: Commit) -> None:
            for work in joining:
                inbox.remove(commit.tx, work, commit.now)

        journal.note(leave_inbox)  # only now, when nothing can keep them from entering history
        journal.note(screened.store_reviews)
        journal.progress.steered += tuple(it.sent for it in screened.passed if it.sent)
        journal.send(notice)
        return messages

    def _joining(self, tx: Tx) -> list[Work]:
        """Return the work that waits behind this turn, up to the first that cannot join it."""
        return [*takewhile(self._can_join, inbox.lane(tx, self._context.session.id)[1:])]

    def _can_join(self, work: Work) -> bool:
        """Tell whether queued work is a plain message of the same sender that can join this turn.

        One without words might leave the model nothing to read, so it gets its own turn.
        """
        sent = work.item.author
        has_words = bool(sent.text) or any(it.text for it in sent.forwards)
        is_plain = has_words and not (sent.attachments or sent.more_follows)
        is_own = sent.sender == self._context.author.sender
        return isinstance(work.item, UserMessage) and is_plain and is_own
