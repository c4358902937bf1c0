"""Answers a message."""

from adapters.types import Inbound
from agent.goals import timestamp
from gateway.handlers import edits, goal, post_history, prompt
from gateway.handlers.prompt import Prompt
from gateway.handlers.turn import TurnHandler
from gateway.store.database import Tx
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

    async def run(self) -> None:
        if not self.journal.has_committed:
            await post_history.add_posts(self.context)
        await super().run()

    def edited_item(self, tx: Tx) -> UserMessage:
        return edits.take_in(tx, self.context.session, self.item)

    async def opening(self) -> list[Prompt]:
        context, progress = self.context, self.journal.progress
        present = goal.own_active_goal(context)
        if present and present.opened and present.waits_until <= context.now:
            progress.goal = present.id
        own = [await prompt.compose(context, it) for it in self.item.messages if not it.corrects]
        if not any(it.text or it.images for it in own):  # edits alone ask for no answer
            return own
        told = [await prompt.compose(context, it) for it in self.item.messages if it.corrects]
        progress.steered = self.item.additions
        return [*told, *own]

    def opening_if_stopped(self) -> list[Prompt]:
        """Return the messages' words for history, and leave their attachments unread."""
        sent = sorted((self.asked, *self.journal.progress.steered), key=lambda it: not it.corrects)
        return [it for message in sent if (it := prompt.words_only(self.context, message)).text]

    def after_turn(self, commit: Commit, outcome: str, failed: bool) -> None:
        goal.count_turn(commit, self.journal.progress, outcome)

    async def describe(self) -> str:
        quoted = await prompt.quotation(self.context, self.asked.text)
        return f"Your message{quoted} from {timestamp(self.asked.at, self.context.zone)}"
