"""Answers a message."""

from adapters.types import Inbound
from agent.goals import timestamp
from gateway.handlers import goal, prompt
from gateway.handlers.prompt import Prompt
from gateway.handlers.turn import TurnHandler
from gateway.store.work import UserMessage
from gateway.work.commit import Commit
from gateway.work.context import WorkContext


class MessageHandler(TurnHandler[UserMessage]):
    def __init__(self, context: WorkContext, item: UserMessage) -> None:
        super().__init__(context, item)
        if not self.journal.has_committed:
            self.journal.progress.steered = item.additions

    @property
    def asked(self) -> Inbound:
        return self.item.inbound

    @property
    def yields_to_follow_up(self) -> bool:
        return self.context.chat.busy == "interrupt" and self.is_open

    async def opening(self) -> list[Prompt]:
        context, progress = self.context, self.journal.progress
        present = goal.own_active_goal(context)
        if present and present.opened and present.waits_until <= context.now:
            progress.goal = present.id
        return [await prompt.compose(context, it) for it in (self.asked, *self.item.additions)]

    def opening_if_stopped(self) -> list[Prompt]:
        """The words still belong to the conversation. Attachments are left unread."""
        sent = (self.asked, *self.item.additions)
        return [Prompt(prompt.framed(it, it.text)) for it in sent if it.text]

    def after_turn(self, commit: Commit, outcome: str, failed: bool) -> None:
        goal.count_turn(commit, self.journal.progress, outcome)

    async def describe(self) -> str:
        quoted = await prompt.quotation(self.context, self.asked.text)
        return f"Your message{quoted} from {timestamp(self.asked.at)}"
