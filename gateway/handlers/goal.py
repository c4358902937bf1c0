"""A goal's side of a turn: whether the turn counts, and the judge's verdict on it."""

import hashlib

from msgspec.structs import replace

from agent import goals
from agent.judge import Call, judge
from agent.messages import calls_of
from gateway.store import goals as standing
from gateway.store import history, sessions
from gateway.store.database import Tx, dump
from gateway.store.inbox import Progress
from gateway.work.claim import Claim

_EXPLAINED = ("done", "wait")
_ANSWERED = ("answered", "silent", "step_limit")


def counts_towards(claim: Claim) -> str:
    """The id of the goal that a turn which begins now belongs to, if any."""
    goal, work = claim.session.goal, claim.work
    if goal is None or goal.status != "active":
        return ""
    # A step left by an earlier goal has that creator's rights, and must not take up another's.
    own = work.inbound.sender == standing.creator_of(goal).sender
    joins = work.kind == "message" and goal.opened and goal.waits_until <= claim.now
    return goal.id if own and (work.kind == "goal" or joins) else ""


def after_turn(tx: Tx, claim: Claim, progress: Progress, outcome: str) -> None:
    # Read again, since this very commit may have paused it.
    goal, turn = sessions.lock(tx, claim.session.id).goal, claim.work.turn
    if goal is None or goal.id != progress.goal:
        return
    segments, calls = _evidence(tx, turn)
    whole = dump([segments, calls]).encode(errors="replace")
    reply = hashlib.sha256(whole).hexdigest()[:16] if outcome in _ANSWERED else ""
    goal = replace(goal, acted=turn) if calls else goal
    tokens = progress.usage.total_tokens
    if outcome == "stopped":
        move = goals.after_interruption(goal, tokens)
    else:
        move = goals.after_turn(goal, turn, reply, tokens)
    if move:
        standing.apply(tx, claim.session, move, claim.now)


async def judge_turn(claim: Claim) -> None:
    goal, turn = claim.session.goal, claim.work.about
    if goal is None:
        await claim.finish()
        return
    # The calls may be an earlier turn's, or a false claim would only have to be made twice.
    segments, _ = await claim.look(lambda tx: _evidence(tx, turn))
    _, calls = await claim.look(lambda tx: _evidence(tx, goal.acted))
    model = claim.model(claim.loadout.settings.goals.judge)
    verdict, usage = await judge(model, goal, segments, calls, claim.now)
    reason = None
    explained = verdict.kind in _EXPLAINED and claim.terms.progress != "off"
    if verdict.reason and (explained or verdict.kind == "blocked"):
        labelled = f"Judge: {verdict.reason}"  # or it would read as a second answer
        reason = (await claim.pipeline.clear(labelled, "progress", claim.origin)).shown

    def decide(tx: Tx) -> None:
        claim.spend(tx, usage)
        present, seen = claim.session.goal, goal.subgoals
        move = present and goals.after_verdict(present, turn, verdict, seen, usage.total_tokens)
        if move:
            if reason and move.notice:
                claim.post(tx, reason)
            standing.apply(tx, claim.session, move, claim.now)

    await claim.finish(decide)


def _evidence(tx: Tx, turn: str) -> tuple[list[str], list[Call]]:
    entries = history.of_turn(tx, turn)
    said = (it.message["content"] for it in entries if it.message["role"] == "assistant")
    asked = (call for it in entries for call in calls_of(it.message))
    results = (it for it in entries if it.message["role"] == "tool")
    return list(filter(None, said)), [
        Call(call.name, call.arguments, result.outcome or "", result.message["content"])
        for call, result in zip(asked, results, strict=False)
    ]
