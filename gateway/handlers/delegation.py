"""A turn's side of the tasks that it starts: starting them, waiting for them and letting them go.

A task's id follows from the call that starts it, and is committed with the turn's progress. So the
call can be made any number of times, after a wait or a crash, and only ever looks for one task.

The turn is parked while it waits. It stops waiting when someone writes to the chat, and the results
that it has not taken by its end go to the chat by themselves.
"""

import hashlib
from collections.abc import Sequence
from functools import partial
from typing import Any

from msgspec.structs import replace

from agent.context import open_calls
from agent.messages import Message, ToolCall, ToolOutcome
from agent.tools.caller import CallDeferred
from agent.tools.delegation import DELEGATE
from agent.tools.guard import inherited_mark, returns_untrusted
from agent.tools.results import ToolError, tool_error
from gateway.handlers.journal import Journal
from gateway.store import inbox, tasks
from gateway.store.database import Tx
from gateway.store.goals import as_creator
from gateway.store.work import Task, TaskResult, Work
from gateway.work.commit import Commit
from gateway.work.context import WorkContext

MAX_FOR_A_TURN = 10
MAX_DEPTH = 2
TOO_MANY = "{} tasks of yours are running already, which is the limit."
GOES_ON = (
    "Task {} goes on in the background, and the user will be sent its result. "
    "Do not start it again. Say briefly that it is running."
)


def new_task(tx: Tx, context: WorkContext, text: str, **fields: Any) -> Task:
    """Describe a task that the work's author starts now, with the rights that the work has."""
    author, above = context.author, context.work.item
    return Task(
        replace(as_creator(author, author.text), ref=author.ref),
        number=tasks.next_number(tx, context.session.id),
        text=text,
        began=context.now,
        conversation=context.chat_conversation,
        owner=context.role == "owner",
        toolsets=tuple(context.toolsets),
        depth=above.depth + 1 if isinstance(above, Task) else 1,
        **fields,
    )


def has_room(tx: Tx, context: WorkContext) -> bool:
    """Tell whether the work's author may start another task. Their other chats wait for `tx`."""
    route, sender = context.session.route, context.author.sender
    tx.lock_names(f"tasks of {route}:{sender}")
    return tasks.count_for(tx, route, sender) < context.limits.tasks


class Delegator:
    """The `Delegation` of one claim of a turn."""

    def __init__(self, context: WorkContext, journal: Journal) -> None:
        self._context, self._journal = context, journal
        self._awaited: list[str] = []  # the tasks whose calls this claim has deferred
        # A task's tasks work for it alone, and a request has nowhere to send a late result.
        self._may_let_go = context.adapter.abilities.delivers_later and not context.work.task

    def has_started(self, call_id: str) -> bool:
        started = self._journal.progress.tasks
        return bool(started) and self._task_id(call_id) in started

    def open_calls(self, history: Sequence[Message]) -> tuple[str, ...]:
        """Return the ids of the unanswered calls of `delegate`, which are safe to make again."""
        return tuple(it.id for it in open_calls(history) if self._is_ours(it))

    async def run(self, call_id: str, task: str) -> str:
        task_id = self._task_id(call_id)
        if not self.has_started(call_id):
            await self._start(task_id, task.strip(), await inherited_mark())
        work, must_go_on = await self._context.query(partial(self._look, task_id=task_id))
        match work and work.item:
            case TaskResult() as result:
                return self._take(task_id, result)
            case Task(number=number) if must_go_on:
                return GOES_ON.format(number)
            case Task():
                self._awaited.append(task_id)
                raise CallDeferred
        raise ToolError("the task has ended, and its result has been sent to the user")

    def waits_until(self, commit: Commit) -> float:
        """Return when to look at the tasks again, or 0 if the turn can go on now."""
        looks = [self._look(commit.tx, it) for it in self._awaited]
        waits = looks and all(work and isinstance(work.item, Task) and not on for work, on in looks)
        return commit.now + tasks.UNTIL_WOKEN if waits else 0

    def last_word(self, call: ToolCall) -> tuple[ToolOutcome, str] | None:
        """Return how a call ends whose turn ends early, or None if it is not of `delegate`."""
        if not self.has_started(call.id):
            return (
                ("error", tool_error("the task was not started")) if self._is_ours(call) else None
            )
        if not self._lets_go:
            return "error", tool_error("the task was stopped, along with this turn")
        return "ok", "The task goes on in the background, and the user will be sent its result."

    def settle(self, commit: Commit) -> None:
        """In the turn's last commit, stop its tasks or leave them to the chat."""
        tx, progress, lets_go = commit.tx, self._journal.progress, self._lets_go
        for task_id in progress.tasks:
            if (work := tasks.find(tx, commit.session.id, task_id)) is None:
                continue
            if not isinstance(work.item, TaskResult):
                if not lets_go:
                    inbox.stop(tx, work)
            elif lets_go and work.item.is_for_chat and task_id not in progress.results_taken:
                tasks.release_result(tx, work)
            else:
                inbox.remove(tx, work, commit.now)

    @property
    def _lets_go(self) -> bool:
        return self._may_let_go and not self._context.claim.stopped

    def _is_ours(self, call: ToolCall) -> bool:
        """Tell whether the call is of the built-in `delegate`, and not of a user's own tool."""
        return call.name == DELEGATE.name and self._context.config.toolbox.has(DELEGATE)

    async def _start(self, task_id: str, text: str, mark: str) -> None:
        context, journal, above = self._context, self._journal, self._context.work.item
        limit = context.limits.message_chars
        if not 0 < len(text) <= limit:
            raise ToolError(f"task must have 1 to {limit:,} characters")
        if isinstance(above, Task) and above.depth >= MAX_DEPTH:
            raise ToolError(f"the limit on tasks within tasks is {MAX_DEPTH} deep; do it yourself")
        if len(journal.progress.tasks) >= MAX_FOR_A_TURN:
            raise ToolError(f"the limit is {MAX_FOR_A_TURN} tasks in one turn; do it yourself")

        def start(commit: Commit) -> None:
            tx, session = commit.tx, commit.session
            task = new_task(tx, context, text, parent=commit.work.turn, mark=mark)
            if has_room(tx, context):
                tasks.add(tx, session, task_id, task, commit.now)
            else:  # as a result, since the turn's progress has the task in any case
                notice = TOO_MANY.format(context.limits.tasks)
                refusal = TaskResult(task.creator, task, "failed", notice=notice)
                tasks.add_result(tx, session, task_id, refusal, commit.now)

        journal.progress.tasks += (task_id,)
        journal.note(start)
        await journal.commit()

    def _take(self, task_id: str, result: TaskResult) -> str:
        if task_id not in (progress := self._journal.progress).results_taken:
            progress.results_taken += (task_id,)
            progress.task_usage += result.usage
        returns_untrusted(result.mark)
        if result.outcome == "stopped":
            raise ToolError("the user has stopped this task; do not start it again")
        if result.outcome == "failed":
            raise ToolError(f"the task has failed. {result.as_text}")
        return result.as_text or "The task has finished, with nothing to report."

    def _look(self, tx: Tx, task_id: str) -> tuple[Work | None, bool]:
        """Return the task or its result, and whether the turn must not wait for it."""
        session = self._context.session.id
        must_go_on = self._may_let_go and inbox.is_someone_waiting(tx, session)
        return tasks.find(tx, session, task_id), must_go_on

    def _task_id(self, call_id: str) -> str:
        """Some servers number each response's calls from the start, so the step is part of it."""
        call = f"{self._context.work.turn}\n{self._journal.progress.steps}\n{call_id}"
        return hashlib.sha256(call.encode(errors="replace")).hexdigest()[:16]
