"""The conversation loop."""

from __future__ import annotations

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from typing import Literal

from agent.calls import finished, progress_line, run_calls
from agent.context import open_calls
from agent.events import (
    Compacted,
    Discarded,
    Event,
    Finished,
    Responded,
    Retracted,
    Steered,
    ToolFinished,
)
from agent.messages import (
    OUTCOME_UNKNOWN,
    ContentSegment,
    Message,
    Usage,
    assistant_message,
    user_message,
)
from agent.providers import ModelError
from agent.providers.base import Response
from agent.step import Step
from agent.tools.caller import ToolResult
from agent.turn import Turn, close_turn, open_turn
from hooks.outcome import Outcome
from hooks.settings import Surface

__all__ = ["Turn", "close_turn", "open_turn", "run_turn"]

EMPTY_RETRIES = 2
EMPTY = "The model gave an empty answer, so please try again."
STEP_LIMIT = (
    "I stopped at the limit of {} steps for one turn. Tell me to continue if you want more."
)
NO_IMAGES = "The model could not take the image, so it answered without seeing it."
STOPPED_SHORT = {
    "length": "The model reached its token limit before it had finished.",
    "filtered": "The model provider's content filter stopped the answer.",
}


async def run_turn(turn: Turn) -> AsyncGenerator[Event, None]:
    """Report a turn as events, of which the last is `Finished`. `turn` is left as it was."""
    run = _Run(turn)
    async with aclosing(run.events()) as events:
        async for event in events:
            run.absorb(event)
            yield event


class _Run:
    def __init__(self, turn: Turn) -> None:
        self.turn = replace(turn, history=[*turn.history], tools_so_far=[*turn.tools_so_far])
        # A nudge's draft and hint: the model sees them for the rest of the turn, history never.
        self._aside: list[Message] = []
        self._aside_at = 0
        self._empties = 0
        self._notices: list[str] = []
        if turn.nudge is not None:
            self._spend_nudge("", turn.nudge)

    async def events(self) -> AsyncGenerator[Event, None]:
        turn = self.turn
        for call in open_calls(turn.history):  # left by a crash, and they may have run
            yield finished(call, ToolResult(OUTCOME_UNKNOWN, "unknown", 0.0))

        while turn.steps < turn.max_steps + (turn.nudge is not None):
            if turn.steps and (messages := await turn.steer()):
                yield Steered(messages)

            step = Step(turn, self._aside, self._aside_at)
            turn.steps += 1
            try:
                async with aclosing(step.run()) as live:
                    async for event in live:
                        yield event
            except ModelError as error:
                yield await self._give_up("failed", str(error), step.unreported)
                return
            if step.dropped_images:
                self._notices.append(NO_IMAGES)
            turn.origin = replace(turn.origin, model=step.response.model)

            async with aclosing(self._act_on(step.response, step.streamed)) as results:
                async for result in results:
                    yield result
                    if isinstance(result, Finished):
                        return

        yield await self._give_up("step_limit", STEP_LIMIT.format(turn.max_steps), Usage())

    async def _act_on(self, response: Response, streamed: bool) -> AsyncGenerator[Event, None]:
        if response.calls:
            responded = await self._respond(response, streamed)
            if streamed and responded.shown is None:
                yield Retracted()
            yield responded
            async with aclosing(run_calls(self.turn, response)) as results:
                async for result in results:
                    yield result
        elif response.text.strip():
            yield await self._answer(response, streamed)
        else:
            yield Discarded(response.usage)
            self._empties += 1
            if self._empties > EMPTY_RETRIES or response.stop == "filtered":
                yield await self._give_up("empty", STOPPED_SHORT.get(response.stop, EMPTY), Usage())

    def absorb(self, event: Event) -> None:
        """Keep the turn in step with what its consumer has been told."""
        turn = self.turn
        match event:
            case Compacted():
                self._aside_at = len(turn.history)
            case Steered():
                turn.history += event.messages
            case ToolFinished():
                turn.history.append(event.message)
                turn.tools_so_far.append(event.record.name)
            case Responded():
                turn.history.append(event.message)
                if event.segment:
                    segments = (*turn.origin.segments, event.segment.content)
                    turn.origin = replace(turn.origin, segments=segments)

    async def _respond(self, response: Response, streamed: bool) -> Responded:
        turn, outcome = self.turn, Outcome(None, "")
        if response.text.strip():
            surface: Surface = "status" if turn.origin.live == "none" else "commentary"
            outcome = await turn.pipeline.clear(
                response.text, surface, turn.origin, streamed=streamed
            )
        shown, names = outcome.shown, [call.name for call in response.calls]
        return Responded(
            message=assistant_message(outcome.history, response.calls, response.native),
            shown=shown,
            segment=ContentSegment(shown.text, True, len(names), names) if shown else None,
            progress=await progress_line(turn, response.calls),
            usage=response.usage,
            model=response.model,
        )

    async def _answer(self, response: Response, streamed: bool) -> Finished | Discarded:
        turn = self.turn
        outcome = await turn.pipeline.clear(
            response.text, "final", turn.origin, may_nudge=turn.nudge is None, streamed=streamed
        )
        if outcome.nudge is not None:
            self._spend_nudge(response.text, outcome.nudge)
            return Discarded(response.usage, outcome.nudge)
        notice = " ".join(filter(None, [*self._notices, STOPPED_SHORT.get(response.stop)]))
        return Finished(
            reason="answered",
            message=assistant_message(outcome.history, native=response.native),
            shown=outcome.shown,
            segment=ContentSegment(outcome.shown.text, False) if outcome.shown else None,
            usage=response.usage,
            model=response.model,
            notice=await turn.pipeline.notice(notice, turn.origin) if notice else None,
        )

    def _spend_nudge(self, draft: str, hint: str) -> None:
        turn = self.turn
        turn.nudge, turn.origin = hint, replace(turn.origin, attempt=2)
        self._aside = [assistant_message(draft), user_message(hint)]
        # On resuming, the results of open calls are still to come, and must follow their calls.
        self._aside_at = len(turn.history) + len(open_calls(turn.history))

    async def _give_up(
        self, reason: Literal["empty", "step_limit", "failed"], sentence: str, usage: Usage
    ) -> Finished:
        origin = self.turn.origin
        notice = await self.turn.pipeline.notice(sentence, origin)
        return Finished(reason, None, notice, None, usage, origin.model)
