"""/background and /tasks."""

from msgspec.structs import replace

from gateway.handlers.commands.checked import sent_to_review
from gateway.handlers.commands.errors import CommandError, require_own
from gateway.handlers.delegation import TOO_MANY, has_room, new_task
from gateway.handlers.prompt import quotation
from gateway.store import approvals, inbox, tasks
from gateway.store.database import Tx
from gateway.store.sessions import new_id
from gateway.store.work import Task, Work
from gateway.work.commit import Commit
from gateway.work.context import WorkContext
from hooks.command_names import SLASH

NONE = f"No task is running. {SLASH}background TEXT starts one."


async def background(context: WorkContext, text: str) -> None:
    if not text:
        raise CommandError(f"The task's text is missing: {SLASH}background TEXT")
    if not context.adapter.abilities.delivers_later:
        raise CommandError("This chat ends with its answer, so a task's result could not be sent.")
    if await sent_to_review(context, "background", text):
        return
    # With the message that it replies to, if any.
    creator = replace(context.author, text=text, attachments=(), cursor=None)

    def start(commit: Commit) -> None:
        if not has_room(commit.tx, context):
            too_many = TOO_MANY.format(context.limits.tasks)
            raise CommandError(f"{too_many} Wait for one, or stop one with {SLASH}tasks.")
        task = replace(new_task(commit.tx, context, text), creator=creator)
        tasks.add(commit.tx, commit.session, new_id(), task, commit.now)
        commit.send_notice(
            f"Task {task.number} has started. I will send its result here, and "
            f"{SLASH}tasks stop {task.number} ends it."
        )

    await context.finish(start)


async def manage(context: WorkContext, arguments: str) -> None:
    match arguments.lower().split():
        case [] | ["list"]:
            await _list(context)
        case ["stop" | "cancel", which]:
            await context.finish(lambda commit: _stop(context, commit, which.lstrip("#")))
        case _:
            raise CommandError(f"{SLASH}tasks takes list, stop N or stop all.")


def stop_own(commit: Commit) -> str:
    """Stop the tasks of the work's author. Return the confirmation, or "" if there were none."""
    running, sender = tasks.running(commit.tx, commit.session.id), commit.work.item.author.sender
    return _stop_each(commit.tx, [it for it in running if it[1].creator.sender == sender])


def _stop(context: WorkContext, commit: Commit, which: str) -> None:
    running = tasks.running(commit.tx, commit.session.id)
    if which == "all":
        chosen = [it for it in running if context.may_act_for(it[1].creator.sender)]
    else:
        chosen = [it for it in running if str(it[1].number) == which]
        if not chosen:
            raise CommandError(f"No task of that number is running. {SLASH}tasks lists them.")
        require_own(context, chosen[0][1].creator.sender, "task")
    commit.send_notice(_stop_each(commit.tx, chosen) or "You have no task running here.")


def _stop_each(tx: Tx, chosen: list[tuple[Work, Task]]) -> str:
    for work, _ in chosen:
        inbox.stop(tx, work)
    numbers = ", ".join(str(task.number) for _, task in chosen)
    return numbers and f"Stopped task{'s' * (len(chosen) > 1)} {numbers}."


async def _list(context: WorkContext) -> None:
    def look(tx: Tx) -> list[tuple[Task, str]]:
        running = tasks.running(tx, context.session.id)
        parents = {task.parent for _, task in running}
        return [(task, _state(tx, work, work.turn in parents)) for work, task in running]

    lines = [
        f"- Task {task.number}{await quotation(context, task.text)}: {state}, "
        f"begun {max(context.now - task.began, 0) // 60:,.0f} min ago"
        for task, state in await context.query(look)
    ]
    ending = f"{SLASH}tasks stop N ends one, and {SLASH}tasks stop all ends them all."
    await context.finish_with_notice("\n".join([*lines, "", ending]) if lines else NONE)


def _state(tx: Tx, work: Work, has_tasks: bool) -> str:
    if approvals.of_turn(tx, work):
        return "waiting for approval"
    if work.waiting_since is not None:
        return "waiting for the model"
    if has_tasks:
        return "waiting for its own tasks"
    return "running" if work.started else "queued"
