"""A goal's two kinds of work: a turn towards it, and the judge's verdict on that turn."""

import hashlib

from msgspec.structs import replace

from adapters.types import Inbound
from agent import goals
from agent.goals import Goal
from agent.judge import judge
from agent.providers import ModelError
from gateway.handlers.prompt import Prompt
from gateway.handlers.turn import TurnHandler
from gateway.store import history, inbox, reviews, sessions
from gateway.store.database import Tx, dump
from gateway.store.goals import apply_move, creator_of, pause_goal
from gateway.store.work import GoalJudgement, GoalStep, Progress
from gateway.work import outage
from gateway.work.commit import Commit
from gateway.work.context import WorkContext
from gateway.work.handler import EarlyEnd, Handler
from hooks.outcome import CallEvidence

_EXPLAINED = ("done", "wait")
_ANSWERED = ("answered", "silent", "step_limit")


class GoalStepHandler(TurnHandler[GoalStep]):
    @property
    def asked(self) -> Inbound:
        return replace(self.item.creator, text=self.journal.progress.goal_prompt)

    @property
    def yields_to_follow_up(self) -> bool:
        return self.context.chat.busy == "interrupt" and self.is_open

    async def is_wanted(self) -> bool:
        """Tell whether the goal still wants this turn.

        A turn that is under way is left to finish, but not one that waits for the model.
        """
        work, present = self.context.work, own_active_goal(self.context)
        if work.progress:
            return work.waiting_since is None or bool(present and present.id == work.progress.goal)
        return present is not None

    async def opening(self) -> list[Prompt]:
        present, progress = own_active_goal(self.context), self.journal.progress
        assert present is not None  # or it would not be wanted
        progress.goal = present.id
        progress.goal_prompt = goals.user_message(present, self.item.missing)
        return [Prompt(progress.goal_prompt)]

    def after_turn(self, commit: Commit, outcome: str, failed: bool) -> None:
        count_turn(commit, self.journal.progress, outcome)

    def after_early_end(self, commit: Commit, end: EarlyEnd) -> None:
        super().after_early_end(commit, end)
        _pause_unless_stopped(commit, end)

    async def describe(self) -> str:
        return "The goal's next step"


class GoalJudgementHandler(Handler[GoalJudgement]):
    @property
    def spends_tokens(self) -> bool:
        return True

    async def run(self) -> None:
        context, turn, goal = self.context, self.item.turn, self.context.session.goal
        if goal is None:
            await context.finish()
            return
        # The calls may be an earlier turn's, or a false claim would only have to be made twice.
        segments, calls = await context.query(lambda tx: _evidence(tx, turn, goal.acted))
        model = context.model(context.config.settings.goals.judge)
        can_wait = context.adapter.abilities.delivers_later
        try:
            verdict, cut = await judge(model, goal, segments, calls, context.now, can_wait)
        except ModelError as error:
            await self._wait_for_model(error)
            return
        reason = None
        explained = verdict.kind in _EXPLAINED and context.chat.progress != "off"
        if verdict.reason and (explained or verdict.kind == "blocked"):
            labelled = f"Judge: {verdict.reason}"  # or it would read as a second answer
            pipeline = context.config.pipeline
            reason = (await pipeline.clear(labelled, "progress", context.origin)).shown

        usage = context.meter.take()

        def decide(commit: Commit) -> None:
            present, seen = commit.session.goal, goal.subgoals
            move = present and goals.after_verdict(present, turn, verdict, seen, usage.total_tokens)
            if move:
                if reason and move.notice:
                    commit.send(reason)
                if cut:
                    commit.send_notice(cut)
                apply_move(commit.tx, commit.session, move, commit.now)

        await context.finish(decide)

    async def _wait_for_model(self, error: ModelError) -> None:
        """Put the judgement back in the inbox until its model is to be tried again.

        The judge may be a model of its own, so its wait leaves the lane open to messages.
        """
        context = self.context
        if wait := await outage.wait_or_give_up(self, error, context.work.waiting_since):

            def wait_in_the_inbox(commit: Commit) -> None:
                inbox.put_back(commit.tx, commit.work, due=wait.begin(commit))

            await context.release(wait_in_the_inbox)

    def after_early_end(self, commit: Commit, end: EarlyEnd) -> None:
        _pause_unless_stopped(commit, end)

    async def describe(self) -> str:
        return "The judging of the goal"


def own_active_goal(context: WorkContext) -> Goal | None:
    """The session's goal, if it is active and the work's author made it.

    A step that an earlier goal left has that creator's rights, and must not take up another's.
    """
    goal = context.session.goal
    active = goal is not None and goal.status == "active"
    return goal if goal and active and creator_of(goal).sender == context.author.sender else None


def count_turn(commit: Commit, progress: Progress, outcome: str) -> None:
    """Move the goal on after a turn that counted towards it."""
    if not progress.goal or outcome == "refused":
        return
    tx, turn, tokens = commit.tx, commit.work.turn, progress.all_usage.total_tokens
    goal = sessions.lock(tx, commit.session.id).goal  # again, as this commit may have paused it
    if goal is None or goal.id != progress.goal:
        return
    segments, calls = _evidence(tx, turn, turn)
    goal = replace(goal, acted=turn) if calls else goal
    waits = [it.expires for it in reviews.of_session(tx, commit.session.id) if it.goal == goal.id]
    if outcome == "stopped":
        move = goals.after_interruption(goal, tokens)
    elif waits:
        move = goals.await_review(goal, max(waits), tokens)
    else:
        digest = hashlib.sha256(dump([segments, calls]).encode()).hexdigest()[:16]
        move = goals.after_turn(goal, turn, digest if outcome in _ANSWERED else "", tokens)
    if move:
        apply_move(tx, commit.session, move, commit.now)


def _pause_unless_stopped(commit: Commit, end: EarlyEnd) -> None:
    if end.outcome != "stopped":
        pause_goal(commit.tx, commit.session, "its next step could not run", commit.now)


def _evidence(tx: Tx, spoke: str, acted: str) -> tuple[list[str], tuple[CallEvidence, ...]]:
    """What the model said in the turn `spoke`, and the calls of the turn `acted`."""
    entries = history.of_turn(tx, spoke)
    said = [it.message["content"] for it in entries if it.message["role"] == "assistant"]
    calls = history.evidence(entries if acted == spoke else history.of_turn(tx, acted))
    return list(filter(None, said)), calls
