"""Answers a message."""

from adapters.types import Inbound
from agent.goals import timestamp
from agent.messages import user_message
from gateway.handlers import goal, prompt
from gateway.handlers.prompt import Prompt
from gateway.handlers.turn import TurnHandler
from gateway.store.history import Entry
from gateway.store.work import UserMessage
from gateway.work.commit import Commit
from gateway.work.handler import EarlyEnd


class MessageHandler(TurnHandler[UserMessage]):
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
        progress.steered = self.item.additions
        return [await prompt.compose(context, it) for it in (self.asked, *self.item.additions)]

    def after_turn(self, commit: Commit, outcome: str, failed: bool) -> None:
        goal.count_turn(commit, self.journal.progress, outcome)

    async def end_early(self, end: EarlyEnd) -> None:
        """A message that is stopped before it has been read still belongs to the conversation."""
        if end.outcome == "stopped" and self.journal.is_blank and self.asked.text:
            said = user_message(prompt.framed(self.asked, self.asked.text))
            self.journal.add_to_history(Entry(said))
        await super().end_early(end)

    async def describe(self) -> str:
        quoted = await prompt.quotation(self.context, self.asked.text)
        return f"Your message{quoted} from {timestamp(self.asked.at)}"
