"""The rules of a standing goal, as pure functions from a goal to a `GoalTransition`.

An active goal always has exactly one next step, and no other goal has any. A transition therefore
replaces whatever step was waiting.
"""

from datetime import datetime
from typing import Literal
from zoneinfo import ZoneInfo

from msgspec import Struct
from msgspec.structs import replace

from hooks.command_names import SLASH

STRIKES = 3
MAX_SUBGOALS = 50
RESUME_HINT = f"Use {SLASH}goal resume to keep going, or {SLASH}goal clear to stop."
OTHER_JUDGE = "; `goals.judge` can name another model"


class Goal(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A session's standing goal and its progress. It is stored as JSON under these names."""

    id: str
    text: str
    creator: str  # opaque here; the gateway looks up their rights for every step
    began: float
    max_turns: int
    max_tokens: int | None = None
    zone: str = "UTC"  # its creator's, in which its times are read and shown
    overtook: tuple[str, ...] = ()  # waiting commands that were sent before it, and so spare it
    subgoals: tuple[str, ...] = ()
    status: Literal["active", "paused", "done"] = "active"
    reason: str = ""  # why it is paused
    opened: bool = False  # its next message is a continuation, and no longer its bare text
    turns: int = 0
    tokens: int = 0
    judging: str = ""  # the turn whose verdict is awaited
    acted: str = ""  # the latest turn that called tools
    waits_until: float = 0
    last_reply: str = ""
    # Each counts a run of the same trouble.
    same_replies: int = 0
    silences: int = 0
    unreadable: int = 0
    judge_failures: int = 0


class JudgeVerdict(Struct, frozen=True):
    """What the judge made of a turn, or why it gave no verdict."""

    kind: Literal["done", "continue", "blocked", "wait", "unreadable", "failed"]
    reason: str = ""  # model-written
    until: float = 0


class NextTurn(Struct, frozen=True):
    """Take a turn, not before `due`. Its message is written when it starts, to be current."""

    missing: str = ""  # what the judge found wanting
    due: float = 0


class NextJudging(Struct, frozen=True):
    """Have the judge assess a turn."""

    turn: str


class GoalTransition(Struct, frozen=True):
    """A goal's new state, its next step if it has one, and what to tell the chat."""

    goal: Goal
    step: NextTurn | NextJudging | None = None
    notice: str = ""


def start(goal: Goal) -> GoalTransition:
    return GoalTransition(goal, NextTurn(), f"⊙ Goal set ({goal.max_turns} turns): {goal.text}")


def pause(goal: Goal, reason: str, explained: str = "") -> GoalTransition:
    paused = replace(goal, status="paused", reason=reason, judging="", waits_until=0)
    return GoalTransition(paused, None, f"⏸ Goal paused — {explained or reason}. {RESUME_HINT}")


def resume(goal: Goal) -> GoalTransition:
    """Make a goal active again, with fresh budgets and failure counts."""
    given = ("id", "text", "creator", "began", "max_turns", "max_tokens", "overtook")
    kept = (*given, "zone", "subgoals", "acted")
    fresh = Goal(**{name: getattr(goal, name) for name in kept}, opened=True)
    return GoalTransition(fresh, NextTurn(), status_line(fresh))


def after_turn(goal: Goal, turn: str, reply: str, tokens: int) -> GoalTransition | None:
    """Count a finished turn, and send it to the judge if it gave an answer.

    `reply` is a digest of all that the turn said and did, or empty if it gave no answer. Returns
    None if the goal is no longer active.
    """
    if goal.status != "active":
        return None
    goal = replace(
        goal, opened=True, turns=goal.turns + 1, tokens=goal.tokens + tokens, waits_until=0
    )
    if reply:
        same = goal.same_replies + 1 if reply == goal.last_reply else 1
        answered = replace(goal, judging=turn, last_reply=reply, same_replies=same, silences=0)
        return GoalTransition(answered, NextJudging(turn))
    return _continue_or_pause(replace(goal, judging="", silences=goal.silences + 1))


def after_interruption(goal: Goal, tokens: int) -> GoalTransition | None:
    """Go on after a turn that gave way to a message. It is no failure, and uses no turn."""
    if goal.status != "active":
        return None
    return _continue_or_pause(replace(goal, opened=True, judging="", tokens=goal.tokens + tokens))


def await_review(goal: Goal, until: float, tokens: int) -> GoalTransition | None:
    """Wait for an owner's decision on a turn, which is judged and counted only after that."""
    if goal.status != "active":
        return None
    waiting = replace(goal, opened=True, judging="", tokens=goal.tokens + tokens, waits_until=until)
    return _continue_or_pause(waiting, notice="⏳ Goal waiting for an owner's decision.")


def after_verdict(
    goal: Goal, turn: str, verdict: JudgeVerdict, criteria: tuple[str, ...], tokens: int
) -> GoalTransition | None:
    """Apply the judge's verdict on `turn`. A late verdict changes nothing, and returns None.

    `criteria` are the subgoals that the judge saw, so one added since keeps the goal open.
    """
    if goal.status != "active" or goal.judging != turn:
        return None
    goal = replace(goal, judging="", tokens=goal.tokens + tokens)
    if verdict.kind == "unreadable":
        return _continue_or_pause(replace(goal, unreadable=goal.unreadable + 1))
    if verdict.kind == "failed":
        return _continue_or_pause(replace(goal, judge_failures=goal.judge_failures + 1))
    goal = replace(goal, unreadable=0, judge_failures=0)
    match verdict.kind:
        case "done" if set(goal.subgoals) <= set(criteria):
            done = replace(goal, status="done")
            return GoalTransition(done, None, status_line(done))
        case "blocked":
            return pause(goal, "blocked", "blocked, and it needs your answer")
        case "wait":
            return _continue_or_pause(replace(goal, waits_until=verdict.until, same_replies=0))
    return _continue_or_pause(goal, verdict.reason if verdict.kind == "continue" else "")


def _continue_or_pause(goal: Goal, missing: str = "", notice: str = "") -> GoalTransition:
    """Grant another turn unless a budget is used up. Every further turn is granted here."""
    if goal.turns >= goal.max_turns:
        return pause(goal, "turn budget used", f"{goal.turns}/{goal.max_turns} turns used")
    if goal.max_tokens and goal.tokens >= goal.max_tokens:
        return pause(goal, "token budget used", f"{goal.tokens}/{goal.max_tokens} tokens used")
    for run, trouble, advice in (
        (goal.unreadable, "the judge's verdict could not be parsed", OTHER_JUDGE),
        (goal.judge_failures, "the judge call failed", OTHER_JUDGE),
        (goal.same_replies, "the same reply was repeated", ""),
        (goal.silences, "the model's answer was empty or failed", ""),
    ):
        if run >= STRIKES:
            reason = f"{trouble} {run} times in a row"
            return pause(goal, reason, reason + advice)
    return GoalTransition(goal, NextTurn(missing, goal.waits_until), notice or _waiting(goal))


def _waiting(goal: Goal) -> str:
    until = timestamp(goal.waits_until, goal.zone)
    return f"⏳ Goal waiting until {until}." if goal.waits_until else ""


def user_message(goal: Goal, missing: str) -> str:
    """Write the message that starts the goal's next turn."""
    if not goal.opened:
        return goal.text
    lines = [f"Keep working toward this goal: {goal.text}"]
    if goal.subgoals:
        lines += ["It must also meet these criteria:", numbered(goal.subgoals)]
    if missing:
        lines.append(f"Not done yet: {missing}")
    lines.append("Take the next step. If you are finished or stuck, say so plainly.")
    return "\n".join(lines)


def numbered(subgoals: tuple[str, ...]) -> str:
    return "\n".join(f"{number}. {text}" for number, text in enumerate(subgoals, 1))


def timestamp(moment: float, zone: str = "UTC") -> str:
    return f"{datetime.fromtimestamp(moment, ZoneInfo(zone)):%Y-%m-%d %H:%M:%S} {zone}"


def status_line(goal: Goal) -> str:
    used = f"{goal.turns}/{goal.max_turns} turns"
    if goal.status == "done":
        return f"✓ Goal done ({used}): {goal.text}"
    if goal.status == "paused":
        return f"⏸ Goal (paused, {used} — {goal.reason}): {goal.text}"
    return f"⊙ Goal (active, {used}): {goal.text}\n{_waiting(goal)}".rstrip()
