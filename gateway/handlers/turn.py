"""The course of a turn, whatever kind of work it is for: opening, resuming, parking and ending.

`turn_input` makes the messages that go to the model, and `turn_events` records what comes back.
"""

import weakref
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from adapters.types import Inbound
from agent.events import WENT_WELL
from agent.loop import ModelUnavailable, run_turn
from agent.messages import Message, ToolCall, assistant_message
from agent.tools.caller import CallDeferred, Caller
from agent.turn import Turn, close_turn
from gateway.handlers.approvals import Approver
from gateway.handlers.delegation import Delegator
from gateway.handlers.guard import MarkKeeper
from gateway.handlers.journal import Journal
from gateway.handlers.local_time import tell_time_again
from gateway.handlers.open_calls import answer_open_calls
from gateway.handlers.prompt import Prompt
from gateway.handlers.review_request import TurnReviews
from gateway.handlers.screening import Screened
from gateway.handlers.tools import memory
from gateway.handlers.turn_events import TurnRecorder
from gateway.handlers.turn_input import TurnInput
from gateway.store import history, inbox, parking, sessions
from gateway.store.database import Tx
from gateway.store.history import Entry
from gateway.store.work import UserMessage
from gateway.work import outage
from gateway.work.commit import Commit
from gateway.work.context import WorkContext
from gateway.work.handler import EarlyEnd, Handler, ItemT
from hooks.outcome import Origin


class TurnHandler(Handler[ItemT]):
    """A subclass says what opens the turn, and what follows from its end."""

    recorder_type: type[TurnRecorder] = TurnRecorder

    def __init__(self, context: WorkContext, item: ItemT) -> None:
        super().__init__(context, item)
        self.journal = Journal(context)
        self._recorder = self.recorder_type(context, self.journal)
        self._mark_keeper = MarkKeeper(context, self.journal)
        self._input = TurnInput(context, self.journal, self._mark_keeper)
        weak = weakref.proxy(self)  # a cycle would keep the turn's history until a collection
        self._reviews = TurnReviews(context, self.journal, lambda: weak.asked)
        self.approver = Approver(context, self.journal, self._reviews)
        self._delegator = Delegator(context, self.journal)
        self._result = self._recorder.result
        self._notes = ""  # what is remembered of the user

    @property
    @abstractmethod
    def asked(self) -> Inbound:
        """What the turn answers, as it is recorded and as /retry would send it again."""

    @abstractmethod
    async def opening(self) -> list[Prompt]:
        """The messages that begin the turn."""

    def after_turn(self, commit: Commit, outcome: str, failed: bool) -> None:
        """What else changes in the commit that ends the turn."""

    def edited_item(self, tx: Tx) -> ItemT:
        """The work as it stands when the turn opens, if its author can still change it."""
        return self.item

    def opening_calls(self) -> list[ToolCall]:
        """The calls that run before the model is first asked."""
        return []

    def opening_if_stopped(self) -> list[Prompt]:
        """What history keeps of a turn that is stopped before its opening has been read."""
        return []

    async def is_wanted(self) -> bool:
        """False if what the turn is for has gone since it was queued or parked."""
        return True

    @property
    def spends_tokens(self) -> bool:
        return True

    @property
    def is_open(self) -> bool:
        """Whether its opening has been read, attachments and all."""
        return bool(self._result.messages) or self.journal.has_committed

    async def run(self) -> None:
        journal, held_calls = self.journal, tuple[str, ...]()
        if not await self.is_wanted():
            await (self.end_early(EarlyEnd("stopped")) if self.is_open else journal.discard_turn())
            return
        if not journal.has_committed:
            await self._recorder.live.begin(journal.segment_key)
            if not await self._open():
                return
            held_calls = await self._commit_opening_calls()
        elif (released := await self.approver.resume()) is None:
            await self._park(self.approver.waits_until)
            return
        else:
            await self._restore()
            held_calls = (*released, *self._delegator.open_calls(self._result.messages))
            await tell_time_again(self.context, journal, self._result.messages)
            await self._recorder.live.begin(journal.segment_key)
        if self.yields_to_follow_up:
            self.context.claim.news.set()  # the next message may be here already
        await self._converse(held_calls)

    async def end_early(self, end: EarlyEnd) -> None:
        """End a turn that cannot go on.

        What the chat has seen of a stopped answer stays, once the pipeline has cleared it.
        """
        context, journal, stopped = self.context, self.journal, end.outcome == "stopped"
        previewed = self._recorder.live.take()
        if journal.has_committed and not self._result.messages:
            await self._restore()
        if stopped and journal.is_blank and (unread := self.opening_if_stopped()):
            past, _ = await context.query(self._load)
            entered, _ = await self._enter(unread, past)
            journal.add_to_history(*map(Entry, entered))
        if stopped and end.notice and context.may_act_for(context.session.member):
            await context.config.toolbox.stop(context.origin.session_id)
        journal.spend(context.meter.take())  # of a call that was cut off
        if journal.has_committed:
            journal.note(partial(answer_open_calls, journal=journal, delegator=self._delegator))
        await self._end_last_segment(previewed.text if previewed and stopped else "")
        journal.note(self.approver.withdraw)
        journal.note(lambda commit: commit.note_failure(end.cause))
        notice = await context.clear_notice(end.notice) if end.notice else None
        journal.send(notice)
        journal.note(lambda commit: self.after_early_end(commit, end))
        await self._finish(end.outcome, notice.text if notice and not stopped else "", end)

    async def _open(self) -> bool:
        """False if there was nothing to answer, and the work has been ended."""
        journal = self.journal
        (past, _), self.item = await self.context.query(
            lambda tx: (self._load(tx), self.edited_item(tx))
        )
        prompts = await self.opening()
        notice = " ".join(filter(None, (it.notice for it in prompts)))
        if not (prompts := [it for it in prompts if it.text or it.images]):
            await self.end_early(EarlyEnd("refused", notice or "That message is empty."))
            return False
        opening, screened = await self._enter(prompts, past)
        journal.note(screened.store_reviews)
        if all(it.sent and it.sent.corrects for it in screened.passed):  # edits ask for no answer
            journal.add_to_history(*map(Entry, opening))
            await self.end_early(EarlyEnd("refused", screened.notice))
            return False
        notice = "\n\n".join(filter(None, (notice, screened.notice)))
        background = await self._input.background(self.asked)
        journal.add_to_history(*map(Entry, opening))  # the inbox has it until the first commit
        self._result.messages = [*past, *background, *opening]
        if notice:
            journal.send(await self.context.clear_notice(notice))
            await journal.commit()
        return True

    async def _commit_opening_calls(self) -> tuple[str, ...]:
        """Return their ids. They are not stored as held, so after a crash they do not run again."""
        if calls := self.opening_calls():
            self._result.messages.append(message := assistant_message("", calls))
            self.journal.add_to_history(Entry(message))
            await self.journal.commit()
        return tuple(call.id for call in calls)

    async def _enter(
        self, prompts: Sequence[Prompt], past: Sequence[Message]
    ) -> tuple[list[Message], Screened]:
        written = self.asked.at if isinstance(self.item, UserMessage) else None
        return await self._input.enter(prompts, past, self._origin, written)

    async def _steer(self) -> list[Message]:
        if self.context.chat.busy != "steer":
            return []
        return await self._input.steering(self._result.messages, self._origin)

    async def _converse(self, held_calls: Sequence[str]) -> None:
        try:
            await run_turn(self._turn(held_calls), self._recorder.record)
        except CallDeferred:
            waiter = self.approver if self.journal.progress.held_calls else self._delegator
            await self._park(waiter.waits_until)
        except ModelUnavailable as unavailable:
            await self._wait_for_model(unavailable)
        else:
            went_well = self._result.stop_reason in WENT_WELL
            await self._finish(self._result.stop_reason, "" if went_well else self._result.notice)

    async def _wait_for_model(self, unavailable: ModelUnavailable) -> None:
        journal, since = self.journal, self._recorder.waiting_since
        journal.spend(self.context.meter.take())
        told = journal.progress.told_of_outage
        if wait := await outage.wait_or_give_up(self, unavailable.error, since, told=told):
            journal.progress.told_of_outage = True
            journal.note(lambda commit: parking.let_commands_overtake(commit.tx, commit.work))
            await self._park(wait.begin)

    async def _park(self, until: Callable[[Commit], float]) -> None:
        """`until` runs in the parking commit, so no news that would end the wait is missed."""
        yields = self.yields_to_follow_up

        def park(commit: Commit) -> None:
            due = until(commit)
            interrupted = yields and inbox.is_followed_up(commit.tx, commit.work)
            parking.park(commit.tx, commit.work, 0 if interrupted else due)

        self.journal.note(park)
        await self.journal.release()

    async def _end_last_segment(self, text: str) -> None:
        pipeline = self.context.config.pipeline
        outcome = await pipeline.clear(text, "final", self._origin, streamed=True)
        if outcome.history:
            self.journal.add_to_history(Entry(assistant_message(outcome.history)))
        self.journal.end_segment(outcome.shown)

    async def _finish(self, outcome: str, error: str, end: EarlyEnd | None = None) -> None:
        result, limit = self._result, end.limit if end else ""
        result.usage += self.journal.progress.task_usage
        self.journal.note(self._delegator.settle)
        self.journal.note(lambda commit: self.after_turn(commit, outcome, bool(error)))
        await self.journal.finish_turn(self.asked, outcome, result, error, limit)
        if result.messages:
            await close_turn(
                self.context.config.pipeline, self._origin, result, interrupted=outcome == "stopped"
            )

    def _load(self, tx: Tx) -> tuple[list[Message], list[Entry]]:
        """The session's history, and this turn's part of it."""
        work, resumed = self.context.work, self.journal.has_committed
        self._notes = memory.prompt(tx, self.context)
        past = history.live(tx, work.session, work.task)
        return past, history.of_turn(tx, work.turn) if resumed else []

    async def _restore(self) -> None:
        self._recorder.restore(*await self.context.query(self._load))

    @property
    def _origin(self) -> Origin:
        said = tuple(segment.content for segment in self.journal.progress.segments)
        return replace(
            self.context.origin,
            user_message=self.asked.text,
            segments=said,
            preceding="".join(said),
            tool_calls=self._recorder.calls,
        )

    def _turn(self, held_calls: Sequence[str]) -> Turn:
        context, chat, progress = self.context, self.context.chat, self.journal.progress
        return Turn(
            model=context.model(),
            pipeline=context.config.pipeline,
            toolbox=context.config.toolbox,
            caller=Caller(
                toolsets=frozenset(context.toolsets),
                owner=context.role == "owner",
                user=sessions.folder_name(context.person),
                session=context.session.id,
                approve=self.approver.approve,
                denial=self.approver.denial,
                take_findings=self.approver.take_findings,
                host=context,
                conversation=self._mark_keeper,
                delegation=self._delegator,
            ),
            origin=self._origin,
            system_prompt=chat.system_prompt + self._notes,
            history=list(self._result.messages),
            max_steps=context.config.settings.agent.max_steps,
            steps=progress.steps,
            nudge=progress.nudge,
            progress=chat.progress,
            held_calls=held_calls,
            steer=self._steer,
            hold=self._reviews.hold_answer if context.adapter.abilities.delivers_later else None,
            shows_commentary=chat.commentary,
            only_records=memory.only_records,
            can_wait=context.adapter.abilities.delivers_later,
        )
