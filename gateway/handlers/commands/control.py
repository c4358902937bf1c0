"""Commands on what is running: stopping it, approving it, scheduling it and looking at it."""

from typing import cast

from agent import goals
from agent.tools.results import ToolError
from gateway.handlers.commands.rules import CommandError, may_touch
from gateway.handlers.tools import scheduling
from gateway.runtime import health
from gateway.store import approvals, inbox
from gateway.store import goals as standing
from gateway.store.approvals import Answer
from gateway.store.database import Tx
from gateway.store.signals import Reloaded
from gateway.work.claim import Claim

_ANSWERED = {
    "once": "Approved.",
    "session": "Approved for this conversation.",
    "always": "Approved from now on. /approve reset takes that back.",
    "deny": "Denied.",
}


async def stop(claim: Claim, _: str) -> None:
    def halt(tx: Tx) -> None:
        session, goal = claim.session, claim.session.goal
        own_goal = goal is not None and may_touch(claim, standing.creator_of(goal).sender)
        # A message that was sent after /stop is not what it meant.
        earlier = (it for it in inbox.lane(tx, session.id) if it.fence or it.id < claim.work.id)
        running = next(earlier, None)
        paused = own_goal and standing.pause_goal(tx, session, "user-interrupted", claim.now)
        if running and may_touch(claim, running.inbound.sender):
            inbox.stop(tx, running)  # which confirms once it has stopped, unless the pause took it
        elif not paused:
            theirs = "Only an owner can stop someone else's turn."
            claim.notify(tx, theirs if running else "Nothing is running.")

    await claim.finish(halt)
    if claim.owns_session:
        await claim.loadout.toolbox.stop(claim.origin.session_id)


async def approve(claim: Claim, arguments: str) -> None:
    scope, *rest = arguments.lower().split() or ["once"]
    if scope == "reset":
        await claim.finish(
            lambda tx: claim.notify(tx, f"Approvals taken back: {approvals.revoke_all(tx)}.")
        )
    elif scope in ("once", "session", "always"):
        await claim.finish(lambda tx: _answer(tx, claim, cast(Answer, scope), rest))
    else:
        raise CommandError("/approve takes once, session, always or reset.")


async def deny(claim: Claim, arguments: str) -> None:
    await claim.finish(lambda tx: _answer(tx, claim, "deny", arguments.split()))


def _answer(tx: Tx, claim: Claim, answer: Answer, named: list[str]) -> None:
    waiting = approvals.pending(tx, claim.session, claim.work, " ".join(named))
    if len(waiting) > 1:
        raise CommandError("Several calls are waiting here. Use the buttons to say which one.")
    if not waiting or not approvals.answer(tx, waiting[0], answer):
        raise CommandError("No call is waiting for that answer, so nothing was run.")
    claim.notify(tx, _ANSWERED[answer])


async def cron(claim: Claim, arguments: str) -> None:
    match arguments.lower().split():
        case [] | ["list"]:
            await _list_jobs(claim)
        case ["pause" | "resume" | "remove" as action, number]:
            try:
                await claim.finish(
                    lambda tx: claim.notify(tx, scheduling.change(tx, claim, action, number))
                )
            except ToolError as error:
                raise CommandError(str(error)) from None
        case _:
            raise CommandError("/cron takes list, pause N, resume N or remove N.")


async def _list_jobs(claim: Claim) -> None:
    jobs = await claim.look(lambda tx: scheduling.own_jobs(tx, claim))
    if not jobs:
        await claim.reply("You have no jobs. Ask me for a reminder to make one.")
        return
    # The model wrote their texts, so the list is no notice. If it is withheld, the numbers remain.
    whole = "\n".join(f"- {scheduling.timing(job)}. {job.inbound.text}" for job in jobs)
    shown = (await claim.pipeline.clear(whole, "progress", claim.origin)).shown
    shown = shown or await claim.notice("\n".join(f"- {scheduling.timing(it)}." for it in jobs))
    await claim.finish(lambda tx: claim.post(tx, shown))


async def reload(claim: Claim, _: str) -> None:
    report = await claim.services.reload()

    def tell(tx: Tx) -> None:
        tx.signal(Reloaded(claim.services.node))
        claim.notify(tx, report)

    await claim.finish(tell)


async def status(claim: Claim, _: str) -> None:
    session = claim.session
    lane = await claim.look(lambda tx: inbox.lane(tx, session.id, limit=1000))
    turns = [work for work in lane if work.fence or work.kind != "goal"]
    running = bool(turns and turns[0].fence)
    lines = [
        f"Model: `{claim.origin.model}`",
        f"Session: {'working' if running else 'idle'}, {len(turns) - running} queued",
        f"You are {'an owner' if claim.role == 'owner' else 'a guest'}",
        *([goals.status_line(session.goal)] if session.goal else []),
    ]
    if claim.role == "owner":
        lines += await _for_owners(claim)
    await claim.reply("\n".join(lines))


async def _for_owners(claim: Claim) -> list[str]:
    services, pipeline = claim.services, claim.pipeline
    holders = ", ".join(pipeline.holders(claim.origin))
    preview = f"held by {holders}" if holders else "on"
    ready = [f"{hook.name}{' ⚠' if hook.error else ''}" for hook in pipeline.hooks]
    lines = [
        f"Live preview: {'off' if claim.origin.live == 'none' else preview}",
        f"Hooks: {', '.join(ready) or 'none'}",
        *(f"⚠ {problem}" for problem in claim.loadout.problems()),
        *(f"{check.part}: {check.state}" for check in (await health.report(services)).checks),
    ]
    if services.unlike_nodes:
        lines.append(f"⚠ Hooks differ from those of: {', '.join(services.unlike_nodes)}")
    return lines
