import itertools

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from msgspec import json
from msgspec.structs import replace

from agent import goals
from agent.goals import Goal, JudgeVerdict, NextJudging, NextTurn
from hooks.command_names import spell_commands

KINDS = ["continue", "unreadable", "failed", "wait", "blocked", "done"]
BUDGETS = {"turns": st.sampled_from([30, 30, 3, 1]), "tokens": st.sampled_from([None, None, 200])}
TOKENS = st.integers(0, 40)


def new(**fields):
    return Goal(**{"id": "1", "text": "tidy", "creator": "", "began": 0, "max_turns": 20} | fields)


class Pursuit(RuleBasedStateMachine):
    """Plays the gateway, and keeps its own record of what happened since the last resume."""

    def __init__(self):
        super().__init__()
        self.ids = map(str, itertools.count())
        self.stale = []  # turns whose verdict is no longer wanted

    @initialize(**BUDGETS)
    def first(self, turns, tokens):
        self.step = None
        self.set_goal(turns, tokens)

    def afresh(self, move):
        self.replies, self.troubles, self.silences, self.turns, self.tokens = [], [], 0, 0, 0
        self.take(move)

    def take(self, move):
        if isinstance(self.step, NextJudging):
            self.stale.append(self.step.turn)
        self.goal, self.step = json.decode(json.encode(move.goal), type=Goal), move.step
        if self.goal.status == "paused":
            assert move.notice.startswith("⏸ Goal paused — ")

    def goes_on_unless_it_must_not(self, move):
        limit = self.goal.max_turns
        if self.turns == limit:
            assert spell_commands(move.notice) == (
                f"⏸ Goal paused — {limit}/{limit} turns used. "
                "Use /goal resume to keep going, or /goal clear to stop."
            )
        stuck = (
            self.turns == limit
            or self.tokens >= (self.goal.max_tokens or float("inf"))
            or 3 in (self.silences, *map(self.troubles.count, ("unreadable", "failed")))
            or self.replies[-3:] in (["a"] * 3, ["b"] * 3)
        )
        assert self.goal.status == ("paused" if stuck else "active")

    # Users seldom step in, so that runs of trouble have the time to build up.
    @precondition(lambda self: self.goal.status == "done" or self.turns == 6)
    @rule(**BUDGETS)
    def set_goal(self, turns, tokens):
        self.afresh(goals.start(new(id=next(self.ids), max_turns=turns, max_tokens=tokens)))

    @precondition(lambda self: isinstance(self.step, NextTurn))
    @rule(reply=st.sampled_from(["a", "a", "b", ""]), tokens=TOKENS)
    def turn(self, reply, tokens):
        turn = next(self.ids)
        self.take(move := goals.after_turn(self.goal, turn, reply, tokens))
        self.turns, self.tokens = self.turns + 1, self.tokens + tokens
        self.silences = 0 if reply else self.silences + 1
        assert (self.step == NextJudging(turn)) == bool(reply)
        if reply:
            self.replies.append(reply)
        else:
            self.goes_on_unless_it_must_not(move)

    @precondition(lambda self: isinstance(self.step, NextJudging))
    @rule(kind=st.sampled_from(KINDS), tokens=TOKENS, saw_all=st.booleans())
    def verdict(self, kind, tokens, saw_all):
        seen = self.goal.subgoals if saw_all else ()
        verdict = JudgeVerdict(kind, "why", 99 if kind == "wait" else 0)
        self.take(move := goals.after_verdict(self.goal, self.step.turn, verdict, seen, tokens))
        self.tokens += tokens
        self.troubles = [*self.troubles, kind] if kind in ("unreadable", "failed") else []
        self.replies = [] if kind == "wait" else self.replies
        if kind == "done" and seen == self.goal.subgoals:
            assert self.goal.status == "done"
        elif kind == "blocked":
            assert (self.goal.status, self.goal.reason) == ("paused", "blocked")
        else:
            self.goes_on_unless_it_must_not(move)
            assert self.step is None or self.step.due == verdict.until

    @precondition(lambda self: isinstance(self.step, NextTurn))
    @rule(kinds=st.lists(st.sampled_from(KINDS[:3]), min_size=4, max_size=8))
    def new_replies_before_a_shaky_judge(self, kinds):
        for kind in kinds:
            if self.step:
                self.turn(next(self.ids), 0)
                self.verdict(kind, 0, saw_all=True)

    @precondition(lambda self: self.goal.status == "active" and (self.turns == 8 or not self.stale))
    @rule()
    def pause(self):
        self.take(goals.pause(self.goal, "user-paused"))

    @precondition(lambda self: self.goal.status == "paused")
    @rule()
    def resume(self):
        before = self.goal
        self.afresh(goals.resume(before))
        assert self.step == NextTurn()
        assert all(it in goals.user_message(self.goal, "") for it in ("tidy", *before.subgoals))

    @precondition(lambda self: not self.goal.subgoals)
    @rule()
    def add_subgoal(self):
        self.goal = replace(self.goal, subgoals=("and dust",))

    @invariant()
    def only_an_active_goal_has_a_next_step(self):
        assert (self.step is not None) == (self.goal.status == "active")

    @invariant()
    def each_turn_counts_once_and_within_the_budget(self):
        assert (self.goal.turns, self.goal.tokens) == (self.turns, self.tokens)
        assert self.turns + isinstance(self.step, NextTurn) <= self.goal.max_turns

    @invariant()
    def what_comes_late_changes_nothing(self):
        for turn in self.stale[-3:]:
            assert goals.after_verdict(self.goal, turn, JudgeVerdict("done"), (), 1) is None
        if self.goal.status != "active":
            assert goals.after_turn(self.goal, "late", "a", 1) is None


TestPursuit = Pursuit.TestCase
TestPursuit.settings = settings(
    max_examples=50, stateful_step_count=60, derandomize=True, deadline=None, database=None
)


def test_the_status_lines_are_exact():
    lines = [
        goals.status_line(goal)
        for goal in (
            new(turns=3),
            goals.pause(new(turns=5), "user-paused").goal,
            new(turns=12, status="done"),
            new(turns=1, waits_until=60),
        )
    ]
    assert lines == [
        "⊙ Goal (active, 3/20 turns): tidy",
        "⏸ Goal (paused, 5/20 turns — user-paused): tidy",
        "✓ Goal done (12/20 turns): tidy",
        "⊙ Goal (active, 1/20 turns): tidy\n⏳ Goal waiting until 1970-01-01 00:01:00 UTC.",
    ]
