"""What follows a decision in the turns' lane: a message is answered, a call runs, history grows."""

from dataclasses import replace

import msgspec

from adapters.types import Inbound
from agent.messages import ToolCall, assistant_message, user_message
from agent.result import ConversationResult
from gateway.handlers import goal, prompt
from gateway.handlers.journal import Journal
from gateway.handlers.prompt import Prompt
from gateway.handlers.turn import TurnHandler
from gateway.store import conversations, history
from gateway.store.history import Entry, TurnRecord
from gateway.store.work import ApprovedCall, ApprovedMessage, LateAnswer, Progress
from gateway.work.commit import Commit
from gateway.work.handler import EarlyEnd, Handler


class ApprovedMessageHandler(TurnHandler[ApprovedMessage]):
    """It takes in no edit, since the owner has approved only the version that they saw."""

    @property
    def asked(self) -> Inbound:
        return self.item.creator

    async def opening(self) -> list[Prompt]:
        # Without `sent`, gates are not asked about it again.
        return [replace(await prompt.compose(self.context, self.asked), sent=None)]

    async def describe(self) -> str:
        return "Your approved message"


class ApprovedCallHandler(TurnHandler[ApprovedCall]):
    """A turn that begins with the call, which passes plugins and gates as any other does."""

    @property
    def asked(self) -> Inbound:
        return self.item.creator

    async def opening(self) -> list[Prompt]:
        self.journal.progress.goal = self.item.goal
        return [Prompt("[An owner has approved the call that was waiting, so it runs now.]")]

    def opening_calls(self) -> list[ToolCall]:
        # The old id has had its result, which said that the call waits.
        call = replace(self.item.held.call, id=f"call_{self.context.work.turn}")
        self.approver.allow_once(call.id, self.item.held)
        return [call]

    def after_turn(self, commit: Commit, outcome: str, failed: bool) -> None:
        goal.count_turn(commit, self.journal.progress, outcome)

    async def describe(self) -> str:
        return "The turn with your approved call"


class LateAnswerHandler(Handler[LateAnswer]):
    """The chat has the text already. Only the conversation that it belongs to is told of it."""

    async def run(self) -> None:
        context, item, journal = self.context, self.item, Journal(self.context)
        said = [Entry(user_message(item.cause)), Entry(assistant_message(item.text))]
        if item.conversation != context.session.conversation:
            await context.finish(lambda commit: self._add_to_earlier(commit, said))
            return
        journal.progress.goal = item.goal
        journal.add_to_history(*said)
        journal.note(lambda commit: goal.count_turn(commit, journal.progress, "answered"))
        await journal.finish_turn(item.creator, "answered", ConversationResult())

    async def end_early(self, end: EarlyEnd) -> None:
        """/stop cannot take back what was delivered, so history gets it all the same."""
        await (self.run() if end.outcome == "stopped" else super().end_early(end))

    def _add_to_earlier(self, commit: Commit, said: list[Entry]) -> None:
        tx, item = commit.tx, self.item
        conversations.add_late(tx, commit.work, item.conversation, said, commit.now)
        session = msgspec.structs.replace(commit.session, conversation=item.conversation)
        record = TurnRecord(item.creator, "answered", "", Progress(began=commit.now), 0)
        history.record_turn(tx, session, commit.work, record)
