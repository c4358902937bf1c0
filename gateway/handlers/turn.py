"""Runs the agent's loop for a claim, and says what each event means for history and the chat."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import msgspec

from agent import events, goals
from agent.context import unanswered
from agent.loop import run_turn
from agent.messages import (
    Message,
    Usage,
    assistant_message,
    calls_of,
    estimate_tokens,
    user_message,
)
from agent.result import ConversationResult
from agent.tools.caller import Caller
from agent.turn import Turn, close_turn, open_turn
from gateway.handlers import approvals, prompt
from gateway.handlers.journal import Journal
from gateway.handlers.tools import memory
from gateway.store import goals as standing
from gateway.store import history, inbox
from gateway.store.database import Tx
from gateway.store.history import Entry
from gateway.work.claim import Claim
from gateway.work.live import LiveText
from hooks.cleared import Cleared

TURN_KINDS = ("message", "goal", "job", "reminder")


class TurnRun:
    def __init__(self, claim: Claim) -> None:
        self._claim, self._work = claim, claim.work
        self._journal, self._live = Journal(claim), LiveText(claim)
        self._result = ConversationResult()

    @property
    def opened(self) -> bool:
        """Whether its message has been read, attachments and all."""
        return bool(self._result.messages)

    async def run(self) -> None:
        claim, journal = self._claim, self._journal
        await claim.announce(journal.bubble)
        past, done, notes = await claim.look(self._load)
        if self._work.progress:
            journal.note(partial(approvals.withdraw_all, claim=claim))
            await journal.commit()
        elif opening := await self._open(past):
            past += opening
        else:
            return
        self._result.messages = list(past)
        if claim.terms.busy == "interrupt":
            claim.poke()  # the next message may be here already
        await run_turn(self._turn(past, done, notes), self._handle)
        await self._tell_plugins(interrupted=False)

    async def _handle(self, event: events.Event) -> None:
        if isinstance(event, events.Preview):
            self._live.add(self._journal.bubble, event.piece)
            return
        self._live.take()
        self._result.record(event)
        if isinstance(event, events.Finished):
            await self._finish(event)
        else:
            await self._step(event)

    async def remind(self) -> None:
        """A job that needs no model, and so waits for no turn."""
        claim, journal = self._claim, self._journal
        text = f"⏰ {self._work.inbound.text}{prompt.lateness(claim)}"
        outcome = await claim.pipeline.clear(text, "final", claim.origin)
        due = user_message("[A scheduled reminder is due.]")

        def remember(tx: Tx) -> None:
            """So that the user can answer it. Never into the middle of another turn."""
            if not any(it.fence for it in inbox.lane(tx, claim.session.id, limit=1)):
                said = [Entry(due), Entry(assistant_message(outcome.history))]
                history.append(tx, self._work, said, claim.now)

        journal.note(remember)
        journal.post(outcome.shown)
        await journal.end_turn("answered", self._result)

    async def drop(self) -> None:
        """End a step of a goal or job that has gone. A restart may have left its preview."""
        self._journal.close_bubble(None)
        await self._claim.finish(self._journal.take())

    async def cut_short(self, outcome: str, why: str) -> None:
        """End any kind of work early. What the user has seen of a stopped answer stays."""
        claim, work, journal = self._claim, self._work, self._journal
        stopped, released = outcome == "stopped", self._live.take()
        seen = released if stopped else None
        notice = await claim.notice(why) if why else None
        error = notice.text if notice and not stopped else ""
        if stopped and why and claim.owns_session:
            await claim.loadout.toolbox.stop(claim.origin.session_id)
        if stopped and self.opened and not unanswered(asked := self._result.messages):
            # A call that is cut off reports no usage, and is paid for all the same.
            journal.spend(Usage(estimate_tokens(asked), len(seen.text) // 3 if seen else 0))
        if work.progress:
            journal.note(self._answer_open_calls)
        elif stopped and journal.blank and work.kind == "message" and work.inbound.text:
            journal.remember(Entry(user_message(prompt.words(work.inbound))))
        if seen:
            journal.remember(Entry(assistant_message(seen.text)))
        journal.note(partial(approvals.withdraw_all, claim=claim))
        journal.close_bubble(seen)
        journal.post(notice)
        if work.kind in ("goal", "judge") and not stopped:
            reason = "its next step could not run"
            journal.note(lambda tx: standing.pause_goal(tx, claim.session, reason, claim.now))
        if work.kind in TURN_KINDS:
            await journal.end_turn(outcome, self._result, error)
        else:
            await claim.finish(journal.take(), error=error)
        if self.opened:
            await self._tell_plugins(interrupted=stopped)

    def _load(self, tx: Tx) -> tuple[list[Message], list[Entry], str]:
        """The session's history, this turn's part of it, and what is remembered of the user."""
        work = self._work
        done = history.of_turn(tx, work.turn) if work.progress else []
        return history.live(tx, work.session), done, memory.prompt(tx, self._claim)

    async def _open(self, past: Sequence[Message]) -> list[Message]:
        """The messages that begin the turn. With none, the work has been finished."""
        claim, work, journal = self._claim, self._work, self._journal
        if work.kind == "goal":
            if claim.session.goal is None or not journal.progress.goal:  # it ended meanwhile
                await self.drop()
                return []
            text = goals.user_message(claim.session.goal, work.about)
            work.inbound = msgspec.structs.replace(work.inbound, text=text)
            claim.origin = replace(claim.origin, user_message=text)
        asked = await prompt.compose(claim)
        if not asked.text and not asked.images:
            await self.cut_short("refused", asked.notice or "That message is empty.")
            return []
        message = await open_turn(
            claim.pipeline,
            claim.origin,
            asked.text,
            past,
            images=asked.images,
            sender=work.inbound.sender,
        )
        if told := work.inbound.history:  # a client's account, which is no part of the record
            journal.note(lambda tx: history.replace(tx, work, told, claim.now))
        journal.remember(Entry(message))  # the inbox has it until the first commit
        if asked.notice:
            journal.post(await claim.notice(asked.notice))
            await journal.commit()
        return [*told, message]

    def _turn(self, messages: list[Message], done: list[Entry], notes: str) -> Turn:
        claim, terms, progress = self._claim, self._claim.terms, self._journal.progress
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
            history=messages,
            max_steps=claim.loadout.settings.agent.max_steps,
            steps=progress.steps,
            nudge=progress.nudge,
            progress=terms.progress,
            tools_so_far=called[: sum(it.message["role"] == "tool" for it in done)],
            steer=self._steer,
            shows_commentary=terms.commentary,
            only_records=memory.only_records,
        )

    async def _steer(self) -> list[Message]:
        """The sender's next plain messages, which move from the inbox into history."""
        claim, work = self._claim, self._work
        if claim.terms.busy != "steer":
            return []
        messages = []
        for it in await claim.look(lambda tx: inbox.lane(tx, work.session)[1:]):
            asked = it.inbound
            plain = it.kind == "message" and not (asked.attachments or asked.more_follows)
            if not plain or asked.sender != work.inbound.sender:
                break
            messages.append(user_message(prompt.words(asked)))
            self._journal.note(partial(inbox.remove, work=it, now=claim.now))
        return messages

    async def _step(self, event: events.Event) -> None:
        claim, work, journal = self._claim, self._work, self._journal
        match event:
            case events.Discarded():
                journal.progress.steps += 1
                if event.nudge is not None:
                    journal.progress.nudge = event.nudge
                journal.spend(event.usage)
            case events.Compacted(messages):
                journal.note(lambda tx: history.replace(tx, work, messages, claim.now))
                journal.spend(event.usage)
            case events.Steered():
                journal.remember(*map(Entry, event.messages))
            case events.Responded():
                wanted = claim.terms.commentary or (event.shown and event.shown.surface == "final")
                await self._show(event.shown if wanted else None)
                journal.post(event.progress, f"{work.turn}-progress", revisable=True)
                journal.progress.steps += not event.more_follows
                journal.remember(Entry(event.message))
                journal.spend(event.usage)
            case events.ToolFinished():
                journal.remember(Entry(event.message, event.record.outcome, event.record.duration))
                for file in event.files:
                    journal.post(file.name, file=file.data)
        await journal.commit()
        if isinstance(event, events.Retracted | events.Discarded | events.Responded):
            await claim.announce(journal.bubble)  # the live text so far is done with

    async def _finish(self, event: events.Finished) -> None:
        journal = self._journal
        await self._show(event.shown)
        journal.post(event.notice)
        if event.message:
            journal.remember(Entry(event.message))
        journal.spend(event.usage)
        error = "" if event.went_well else self._result.notice
        await journal.end_turn(event.reason, self._result, error)

    async def _show(self, text: Cleared | None) -> None:
        claim = self._claim
        limit = claim.adapter.abilities.upload_bytes and claim.terms.file_over
        if text and limit and len(text.text) > limit:
            name = await claim.notice("answer.md")
            self._journal.close_bubble(None)
            self._journal.post(name, file=text.text.encode())
        else:
            self._journal.close_bubble(text)

    def _answer_open_calls(self, tx: Tx) -> None:
        missing = unanswered(history.live(tx, self._work.session))
        history.append(tx, self._work, [Entry(it, "unknown") for it in missing], self._claim.now)

    async def _tell_plugins(self, *, interrupted: bool) -> None:
        claim, result = self._claim, self._result
        await close_turn(
            claim.pipeline,
            claim.origin,
            result.messages,
            result.content_segments,
            answer=result.final_response,
            completed=result.stop_reason in ("answered", "silent"),
            interrupted=interrupted,
        )
