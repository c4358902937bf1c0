"""A task's two kinds of work: a turn beside the chat, and sending its result to the chat."""

import dataclasses

from msgspec.structs import replace

from adapters.types import Inbound
from agent import events
from agent.messages import Message
from agent.silence import NO_REPLY
from agent.tools.caller import CallDeferred
from gateway.handlers import prompt
from gateway.handlers.prompt import Prompt, quoted_block
from gateway.handlers.screening import screen_prompts
from gateway.handlers.turn import TurnHandler
from gateway.handlers.turn_events import TurnRecorder, text_or_file
from gateway.handlers.unattended import unseen
from gateway.store import approvals, conversation_marks, history, inbox, outbox, reviews, tasks
from gateway.store.conversation_marks import Mark
from gateway.store.history import Entry
from gateway.store.work import LateAnswer, Task, TaskOutcome, TaskResult
from gateway.work import admission
from gateway.work.commit import Commit
from gateway.work.context import WorkContext
from gateway.work.handler import EarlyEnd, Handler
from hooks.cleared import Cleared

INSTRUCTIONS = (
    "\n\nYou are running a background task, apart from the chat. Nobody can answer a question. "
    "Only your last message is passed on, so put the whole result in it."
)
REMINDER_CHARS = 2000  # of a task's text, in what the conversation is told


class _ResultRecorder(TurnRecorder):
    """Sends none of the model's words to the chat, and keeps the last of them."""

    answer: Cleared | None = None
    notice = ""

    def _shows(self, said: Cleared) -> bool:
        return False

    async def _note_end(self, event: events.Finished) -> None:
        self.answer, self.notice = event.shown, event.notice.text if event.notice else ""
        if event.message:
            self._journal.add_to_history(Entry(event.message))
        elif event.went_well and (said := self._journal.progress.segments):  # beside its last calls
            self.answer = outbox.restored(said[-1].content, "final")


class TaskHandler(TurnHandler[Task]):
    """However it ends, its last commit leaves a result, which says how."""

    recorder_type = _ResultRecorder
    _recorder: _ResultRecorder

    def __init__(self, context: WorkContext, item: Task) -> None:
        super().__init__(_task_context(context, item), item)
        self._rights = admission.RightsWatch(self.context)

    @property
    def asked(self) -> Inbound:
        return replace(self.item.creator, text=self.item.text)

    async def opening(self) -> list[Prompt]:
        """Return the task's prompt.

        Gates have seen the task's own words, but not a message that the command replied to.
        """
        context, asked = self.context, self.asked
        if self.item.parent:
            return [Prompt(asked.text, untrusted=self.item.mark)]
        composed = await prompt.compose(context, asked)
        if asked.quote or asked.quote_attachments:
            screened = await screen_prompts(context, [composed], may_review=False)
            if screened.refused:
                return [Prompt("", notice=screened.notice)]
        return [dataclasses.replace(composed, sent=None)]

    async def run(self) -> None:
        await self._rights.begin()
        await super().run()

    async def end_early(self, end: EarlyEnd) -> None:
        self._recorder.answer, self._recorder.notice = None, end.notice
        await super().end_early(dataclasses.replace(end, notice=""))

    def after_turn(self, commit: Commit, outcome: str, failed: bool) -> None:
        tx, session, answer = commit.tx, commit.session, self._recorder.answer
        ending: TaskOutcome = "finished" if outcome in events.WENT_WELL else "failed"
        if self.context.claim.stopped:  # even at the last moment, since the user has been told so
            ending, answer = "stopped", None
        if ending != "finished":
            reviews.withdraw_turn(tx, session, commit.work.turn, commit.now)
        approvals.revoke(tx, session.conversation)
        history.replace(tx, commit.work, [], commit.now)
        mark = conversation_marks.find(tx, session.conversation)
        result = TaskResult(
            self.item.creator,
            self.item,
            ending,
            answer.text if answer else "",
            answer.surface if answer else "final",
            self._recorder.notice,
            mark.source if mark else "",
            self.journal.progress.all_usage,
        )
        tasks.add_result(tx, session, commit.work.task, result, commit.now)

    async def describe(self) -> str:
        return "It"

    async def _steer(self) -> list[Message]:
        """Nobody steers a task. It may run for long, so its rights are looked at between steps."""
        if await self._rights.have_changed():
            raise CallDeferred  # with nothing to wait for, so it is admitted again at once
        return []

    async def _finish(self, outcome: str, error: str, end: EarlyEnd | None = None) -> None:
        await self.context.config.toolbox.stop(self.context.origin.session_id)
        await super()._finish(outcome, error, end)


class TaskResultHandler(Handler[TaskResult]):
    """One commit posts the result, and queues what the conversation is told of it."""

    async def run(self) -> None:
        context, result, task = self.context, self.item, self.item.task
        quoted = await prompt.quotation(context, task.text)
        heading = f"Task {task.number}{quoted} has {result.outcome}."
        answer = outbox.restored(result.text, result.surface) if result.text else None
        shown, file = await text_or_file(context, answer)
        cause = (
            f"[Background task {task.number} has {result.outcome}, and the user has been sent "
            f"what follows.]\n\n{quoted_block('The task was', [task.text], REMINDER_CHARS)}"
        )

        def deliver(commit: Commit) -> None:
            tx, session = commit.tx, replace(commit.session, conversation=task.conversation)
            if result.as_text:
                commit.send_notice(heading)
            if shown:
                commit.send(shown, file=file)
            if result.notice:
                commit.send_notice(result.notice)
            if result.mark:
                mark = Mark(result.mark, commit.work.turn, 0)
                conversation_marks.add(tx, session, mark, commit.now)
            told = LateAnswer(task.creator, cause, result.as_text or NO_REPLY, task.conversation)
            inbox.add(tx, session.id, session.route, told, commit.now, priority=inbox.FIRST)

        await context.finish(deliver)


def _task_context(context: WorkContext, task: Task) -> WorkContext:
    """Keep only the rights that the creator had then and has now, and show nothing on the way."""
    role = context.role and (context.role if task.owner else "guest")
    toolsets = context.config.toolbox.common(context.toolsets, task.toolsets)
    chat = dataclasses.replace(
        context.chat,
        system_prompt=context.chat.system_prompt + INSTRUCTIONS,
        toolsets=toolsets,
        guest_toolsets=toolsets,
        commentary=False,
        group_context=0,
    )
    origin = dataclasses.replace(context.origin, role=role or "")
    return unseen(dataclasses.replace(context, role=role, chat=chat, origin=origin))
