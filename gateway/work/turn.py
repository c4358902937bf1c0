"""A turn, made durable: each event of the loop is one commit of history, outbox and progress."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from contextlib import aclosing
from dataclasses import replace
from functools import partial

import msgspec
import structlog

from agent import events, goals
from agent.context import unanswered
from agent.loop import Turn, close_turn, open_turn, run_turn
from agent.messages import Message, Usage, assistant_message, calls_of, user_message
from agent.result import ConversationResult
from agent.tools.caller import Caller
from gateway.store import history, inbox
from gateway.store.database import Tx
from gateway.store.history import Entry
from gateway.store.inbox import Progress, Work
from gateway.toolsets import memory
from gateway.work import approvals, prompt, pursuit, standing
from gateway.work.claim import Claim
from gateway.work.live import LiveText
from hooks.cleared import Cleared

log = structlog.get_logger()


class TurnRun:
    def __init__(self, claim: Claim) -> None:
        self._claim, self._work = claim, claim.work
        self._progress = claim.work.progress or Progress(goal=pursuit.counts_towards(claim))
        self._began = claim.now
        self._live = LiveText(claim)
        self._unsaved: list[Message] = []  # the user's message, until the first commit
        self._preface: Cleared | None = None  # and what of it could not be read
        self._steering: list[Work] = []
        self._result = ConversationResult()
        # Whether a preview may be standing where the next segment goes.
        self._previewed = claim.work.fence > 1

    async def run(self) -> None:
        claim = self._claim
        await claim.announce(self._key)
        if (turn := await self._open()) is None:
            return
        self._result.messages = list(turn.history)
        async with aclosing(run_turn(turn)) as reported:
            async for event in reported:
                if isinstance(event, events.Preview):
                    self._previewed = True
                    self._live.add(self._key, event.piece)
                else:
                    self._live.take()
                    self._result.record(event)
                    await self._record(event)
        await self._tell_plugins(interrupted=False)

    async def remind(self) -> None:
        """A job that needs no model. History gets it too, so that the user can answer it."""
        claim = self._claim
        text = f"⏰ {self._work.inbound.text}{prompt.lateness(claim)}"
        outcome = await claim.pipeline.clear(text, "final", claim.origin)
        self._unsaved = [user_message("[A scheduled reminder is due.]")]
        said = [Entry(assistant_message(outcome.history))]
        await self._end("answered", said, partial(claim.post, text=outcome.shown))

    async def cut_short(self, outcome: str, why: str) -> None:
        """End any kind of work early. What the user has seen of a stopped answer stays."""
        claim, work = self._claim, self._work
        key, stopped, released = self._key, outcome == "stopped", self._live.take()
        seen = released if stopped else None
        notice = await claim.notice(why) if why else None
        if stopped and why:
            await claim.loadout.toolbox.stop(claim.origin.session_id)

        def tidy(tx: Tx) -> None:
            approvals.withdraw_all(tx, claim)
            if seen or self._previewed:
                claim.post(tx, seen, key)
            if notice:
                claim.post(tx, notice)
            if work.kind in ("goal", "judge") and not stopped:
                standing.pause_goal(tx, claim.session, "its next step could not run", claim.now)

        error = "" if stopped or not notice else notice.text
        if work.kind in ("command", "judge", "notice", "refusal"):
            await claim.finish(tidy, error=error)
            return
        if stopped and work.kind == "message" and not (work.progress or self._unsaved):
            self._unsaved = [user_message(prompt.words(work.inbound))]
        missing = await claim.look(lambda tx: unanswered(history.live(tx, work.session)))
        entries = [Entry(message, "unknown") for message in missing if work.progress]
        entries += [Entry(assistant_message(seen.text))] if seen else []
        await self._end(outcome, entries, tidy, error)
        if self._result.messages:
            await self._tell_plugins(interrupted=stopped)

    @property
    def _key(self) -> str:
        return f"{self._work.turn}-{self._progress.bubbles}"

    async def _open(self) -> Turn | None:
        """None if there is nothing to ask the model, and the work has been finished."""
        claim, work, terms = self._claim, self._work, self._claim.terms
        past, done, notes = await claim.look(self._load)
        if work.progress:
            await claim.commit(lambda tx: approvals.withdraw_all(tx, claim))
        elif (message := await self._first_message(past)) is None:
            return None
        else:
            self._unsaved = [*work.inbound.history, message]
        said = [it.message["content"] for it in done if it.message["role"] == "assistant"]
        called = [call.name for it in done for call in calls_of(it.message)]
        owner = claim.role == "owner"
        return Turn(
            model=claim.model(),
            pipeline=claim.pipeline,
            toolbox=claim.loadout.toolbox,
            caller=Caller(
                frozenset(terms.toolsets if owner else terms.guest_toolsets),
                owner,
                hashlib.sha256(claim.person.encode()).hexdigest()[:16],
                approvals.Approver(claim).ask,
            ),
            origin=replace(claim.origin, segments=tuple(filter(None, said))),
            system_prompt=terms.system_prompt + notes,
            history=[*past, *self._unsaved],
            max_steps=claim.loadout.settings.agent.max_steps,
            steps=self._progress.steps,
            nudge=self._progress.nudge,
            progress=terms.progress,
            tools_so_far=called[: sum(it.message["role"] == "tool" for it in done)],
            steer=self._steer,
        )

    def _load(self, tx: Tx) -> tuple[list[Message], list[Entry], str]:
        work = self._work
        done = history.of_turn(tx, work.turn) if work.progress else []
        return history.live(tx, work.session), done, memory.prompt(tx, self._claim)

    async def _first_message(self, past: Sequence[Message]) -> Message | None:
        claim, work, goal = self._claim, self._work, self._claim.session.goal
        if work.kind == "goal":
            if goal is None or not self._progress.goal:  # it ended while this step was parked
                await claim.finish()
                return None
            text = goals.user_message(goal, work.about)
            work.inbound = msgspec.structs.replace(work.inbound, text=text)
            claim.origin = replace(claim.origin, user_message=text)
        asked = await prompt.compose(claim)
        if not asked.text and not asked.images:
            await self.cut_short("refused", asked.notice or "That message is empty.")
            return None
        if asked.notice:
            self._preface = await claim.notice(asked.notice)
        return await open_turn(
            claim.pipeline, claim.origin, asked.text, past, images=asked.images,
            sender=work.inbound.sender,
        )  # fmt: skip

    async def _steer(self) -> list[Message]:
        """The sender's next plain messages, which leave the inbox once they are in history."""
        claim, work = self._claim, self._work
        if claim.terms.busy != "steer":
            return []
        self._steering = []
        for it in await claim.look(lambda tx: inbox.lane(tx, work.session)[1:]):
            asked = it.inbound
            plain = it.kind == "message" and not (asked.attachments or asked.more_follows)
            if not plain or asked.sender != work.inbound.sender:
                break
            self._steering.append(it)
        return [user_message(prompt.words(it.inbound)) for it in self._steering]

    async def _record(self, event: events.Event) -> None:
        claim, work, progress = self._claim, self._work, self._progress
        match event:
            case events.Discarded():
                progress.steps += 1
                progress.nudge = progress.nudge if event.nudge is None else event.nudge
                await self._commit([], usage=event.usage)
            case events.Compacted():
                replacing = partial(
                    history.replace, work=work, messages=event.messages, now=claim.now
                )
                await self._commit([], replacing, event.usage)
            case events.Steered():
                await self._commit([Entry(it) for it in event.messages], self._absorb_steering)
            case events.Responded():
                await self._responded(event)
            case events.ToolFinished():
                entry = Entry(event.message, event.record.outcome, event.record.duration)
                await self._commit([entry], partial(self._send_files, files=event.files))
            case events.Finished():
                await self._finished(event)

    def _absorb_steering(self, tx: Tx) -> None:
        for it in self._steering:
            inbox.remove(tx, it, self._claim.now)

    def _send_files(self, tx: Tx, files: Sequence[events.SentFile]) -> None:
        for file in files:
            self._claim.post(tx, file.name, file=file.data)

    async def _responded(self, event: events.Responded) -> None:
        claim = self._claim
        show = await self._segment(event.shown if claim.terms.commentary else None)
        self._progress.steps += 1

        def post(tx: Tx) -> None:
            show(tx)
            if event.progress:
                claim.post(tx, event.progress, f"{self._work.turn}-progress", revisable=True)

        await self._commit([Entry(event.message)], post, event.usage)
        await claim.announce(self._key)

    async def _finished(self, event: events.Finished) -> None:
        show = await self._segment(event.shown)

        def post(tx: Tx) -> None:
            show(tx)
            if event.notice:
                self._claim.post(tx, event.notice)

        entries = [Entry(event.message)] if event.message else []
        error = event.shown.text if event.shown and event.reason != "answered" else ""
        await self._end(event.reason, entries, post, error, event.usage)

    async def _segment(self, text: Cleared | None) -> Callable[[Tx], None]:
        """Close the present bubble. Return what puts `text` in it, in place of any preview."""
        claim, key, previewed = self._claim, self._key, self._previewed
        limit = claim.adapter.abilities.upload_bytes and claim.terms.file_over
        name = (
            await claim.notice("answer.md") if text and limit and len(text.text) > limit else None
        )
        self._progress.bubbles += 1
        self._previewed = False

        def post(tx: Tx) -> None:
            if previewed or (text and not name):
                claim.post(tx, None if name else text, key)
            if text and name:
                claim.post(tx, name, file=text.text.encode())

        return post

    def _step(
        self, entries: list[Entry], change: Callable[[Tx], object] | None, usage: Usage | None
    ) -> Callable[[Tx], None]:
        """Notes the step in memory at once, since a commit goes through even when cancelled."""
        claim, work = self._claim, self._work
        entries = [*map(Entry, self._unsaved), *entries]
        preface, self._unsaved, self._preface = self._preface, [], None
        self._progress.usage += usage or Usage()
        work.progress = progress = msgspec.structs.replace(self._progress)

        def save(tx: Tx) -> None:
            history.append(tx, work, entries, claim.now)
            inbox.save_progress(tx, work, progress)
            if usage:
                claim.spend(tx, usage)
            if preface:
                claim.post(tx, preface)
            if change:
                change(tx)

        return save

    async def _commit(
        self,
        entries: list[Entry],
        change: Callable[[Tx], object] | None = None,
        usage: Usage | None = None,
    ) -> None:
        await self._claim.commit(self._step(entries, change, usage))

    async def _end(
        self,
        outcome: str,
        entries: list[Entry],
        change: Callable[[Tx], object],
        error: str = "",
        usage: Usage | None = None,
    ) -> None:
        claim, work, progress = self._claim, self._work, self._progress
        save, model = self._step(entries, change, usage), self._result.model_used

        def end(tx: Tx) -> None:
            save(tx)
            session, now = claim.session, claim.now
            history.record_turn(tx, session, work, outcome, model, progress.usage, self._began, now)
            if work.kind in ("job", "reminder"):
                standing.after_job(tx, session, work, bool(error), now)
            elif outcome != "refused":
                pursuit.after_turn(tx, claim, progress, outcome in ("answered", "step_limit"))

        result = None
        if claim.adapter.abilities.local and self._result.messages:
            result = claim.pipeline.filters.redact_data(self._result.as_dict())
        await claim.finish(end, error=error, result=result)
        seconds = claim.now - self._began
        claim.services.metrics.count("turns", claim.session.platform, outcome)
        claim.services.metrics.time_turn(seconds)
        log.info(
            "turn ended",
            outcome=outcome,
            seconds=round(seconds, 3),
            tokens=progress.usage.total_tokens,
        )

    async def _tell_plugins(self, *, interrupted: bool) -> None:
        claim, result = self._claim, self._result
        await close_turn(
            claim.pipeline, claim.origin, result.messages, result.content_segments,
            completed=result.stop_reason == "answered", interrupted=interrupted,
        )  # fmt: skip
