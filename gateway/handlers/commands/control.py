"""Commands on what is running: stopping it, approving it, scheduling it and looking at it."""

from typing import cast

from agent import goals
from agent.tools.results import ToolError
from gateway.handlers.commands.checked import finish_with_list
from gateway.handlers.commands.errors import CommandError
from gateway.handlers.commands.tasks import stop_own
from gateway.handlers.tools import scheduling
from gateway.store import approvals, inbox, posts, tasks
from gateway.store.approvals import ApprovalAnswer
from gateway.store.goals import creator_of, pause_goal
from gateway.store.signals import Reloaded
from gateway.store.work import GoalStep
from gateway.work import stopping
from gateway.work.commit import Commit
from gateway.work.context import WorkContext
from hooks.command_names import SLASH

_ANSWERED = {
    "once": "Approved.",
    "session": "Approved for this conversation.",
    "always": f"Approved from now on. {SLASH}approve reset takes that back.",
    "deny": "Denied.",
}


async def stop(context: WorkContext, _: str) -> None:
    def halt(commit: Commit) -> None:
        tx, session, goal = commit.tx, commit.session, commit.session.goal
        own_goal = goal is not None and context.may_act_for(creator_of(goal).sender)
        # A message that was sent after /stop is not what it meant.
        earlier = (it for it in inbox.lane(tx, session.id) if it.started or it.id < context.work.id)
        running = next(earlier, None)
        paused = own_goal and pause_goal(tx, session, "user-interrupted", context.now)
        answers = stopping.long_answers(commit, context.adapter.abilities)
        own_answers = [it for it in answers if context.may_act_for(it.sender or session.member)]
        unsent = stopping.end_answers(commit, own_answers)
        if running and context.may_act_for(running.item.author.sender):
            inbox.stop(tx, running)  # which confirms once it has stopped, unless the pause took it
            if unsent:
                commit.send_notice(unsent)
        elif unsent:
            commit.send_notice(f"Stopped. {unsent}")
        elif not paused:
            theirs = "Only an owner can stop someone else's turn."
            otherwise = theirs if running or answers else "Nothing is running."
            stopped = stop_own(commit)
            if not stopped and context.role == "owner" and (post := posts.under_way(tx, session)):
                inbox.stop(tx, post)
            else:
                commit.send_notice(stopped or otherwise)
        stopping.go_ahead(commit)

    await context.finish(halt)
    if context.may_act_for(context.session.member):
        await context.config.toolbox.stop(context.origin.session_id)


async def approve(context: WorkContext, arguments: str) -> None:
    scope, *rest = arguments.lower().split() or ["once"]
    if scope == "reset":
        await context.finish(
            lambda commit: commit.send_notice(
                f"Approvals taken back: {approvals.revoke_all(commit.tx)}."
            )
        )
    elif scope in ("once", "session", "always"):
        await context.finish(lambda commit: _answer(commit, cast(ApprovalAnswer, scope), rest))
    else:
        raise CommandError(f"{SLASH}approve takes once, session, always or reset.")


async def deny(context: WorkContext, arguments: str) -> None:
    await context.finish(lambda commit: _answer(commit, "deny", arguments.split()))


def _answer(commit: Commit, answer: ApprovalAnswer, named: list[str]) -> None:
    waiting = approvals.answerable(commit.tx, commit.session, commit.work, " ".join(named))
    if len(waiting) > 1:
        raise CommandError("Several calls are waiting here. Use the buttons to say which one.")
    if not waiting or not approvals.answer(commit.tx, waiting[0], answer):
        raise CommandError("No call is waiting for that answer, so nothing was run.")
    commit.send_notice(_ANSWERED[answer])


async def cron(context: WorkContext, arguments: str) -> None:
    match arguments.lower().split():
        case [] | ["list"]:
            await _list_jobs(context)
        case ["pause" | "resume" | "remove" as action, number]:
            try:
                await context.finish(
                    lambda commit: commit.send_notice(
                        scheduling.change(commit.tx, context, action, number)
                    )
                )
            except ToolError as error:
                raise CommandError(str(error)) from None
        case _:
            raise CommandError(f"{SLASH}cron takes list, pause N, resume N or remove N.")


async def _list_jobs(context: WorkContext) -> None:
    jobs = await context.query(lambda tx: scheduling.own_jobs(tx, context))
    if not jobs:
        await context.finish_with_notice("You have no jobs. Ask me for a reminder to make one.")
        return
    whole = "\n".join(f"- {scheduling.timing(job)}. {job.inbound.text}" for job in jobs)
    await finish_with_list(context, whole, "\n".join(f"- {scheduling.timing(it)}." for it in jobs))


async def reload(context: WorkContext, _: str) -> None:
    report = await context.services.node.reload()

    def tell(commit: Commit) -> None:
        commit.tx.signal(Reloaded(context.services.node.name))
        commit.send_notice(report)

    await context.finish(tell)


async def status(context: WorkContext, _: str) -> None:
    session = context.session
    lane = await context.query(lambda tx: inbox.lane(tx, session.id, limit=1000))
    turns = [work for work in lane if work.started or not isinstance(work.item, GoalStep)]
    in_background = len(await context.query(lambda tx: tasks.running(tx, session.id)))
    running = bool(turns and turns[0].started)
    state = "working" if running else "idle"
    if any(work.waiting_since is not None for work in turns):
        state = "waiting for the model"
    lines = [
        f"Model: `{context.origin.model}`",
        f"Session: {state}, {len(turns) - running} queued",
        f"You are {'an owner' if context.role == 'owner' else 'a guest'}",
        *([f"Tasks: {in_background} running"] if in_background else []),
        *([goals.status_line(session.goal)] if session.goal else []),
    ]
    if context.role == "owner":
        lines += await _for_owners(context)
    await context.finish_with_notice("\n".join(lines))


async def _for_owners(context: WorkContext) -> list[str]:
    pipeline = context.config.pipeline
    holders = ", ".join(pipeline.stream_blockers(context.origin))
    preview = f"held by {holders}" if holders else "on"
    ready = [f"{hook.name}{' ⚠' if hook.fault else ''}" for hook in pipeline.hooks]
    return [
        f"Live preview: {'off' if context.origin.live == 'none' else preview}",
        f"Hooks: {', '.join(ready) or 'none'}",
        *(f"⚠ {problem}" for problem in context.config.problems(SLASH)),
        *await context.services.node.describe_health(),
    ]
