"""The conversation loop."""

from dataclasses import replace
from typing import Literal

from agent.calls import finished, progress_line, run_calls
from agent.context import open_calls
from agent.events import (
    Discarded,
    Finished,
    Report,
    Responded,
    Retracted,
    Steered,
    ToolFinished,
)
from agent.messages import (
    OUTCOME_UNKNOWN,
    ContentSegment,
    Usage,
    assistant_message,
    user_message,
)
from agent.providers import ModelError
from agent.providers.base import Response
from agent.step import Aside, Step
from agent.tools.caller import ToolResult
from agent.turn import Turn
from hooks.outcome import Outcome
from hooks.settings import Surface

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


async def run_turn(turn: Turn, report: Report) -> None:
    """Report a turn as events, of which the last is `Finished`. `turn` is left as it was."""
    await report(await _Run(turn, report).run())


class _Run:
    def __init__(self, turn: Turn, report: Report) -> None:
        self.turn = replace(turn, history=[*turn.history], tools_so_far=[*turn.tools_so_far])
        self._report = report
        self._aside = Aside()
        self._notices: list[str] = []

    async def run(self) -> Finished:
        turn, report, empties = self.turn, self._report, 0
        for call in open_calls(turn.history):  # left by a crash, and they may have run
            await self._add_result(finished(call, ToolResult(OUTCOME_UNKNOWN, "unknown", 0.0)))
        if turn.nudge is not None:
            self._spend_nudge("", turn.nudge)

        while turn.steps < turn.max_steps + (turn.nudge is not None):
            if turn.steps and (messages := await turn.steer()):
                turn.history += messages
                await report(Steered(messages))

            turn.steps += 1
            step = Step(turn, self._aside, report)
            try:
                response = await step.run()
            except ModelError as error:
                return await self._give_up("failed", str(error), step.unreported)
            if step.dropped_images:
                self._notices.append(NO_IMAGES)
            turn.origin = replace(turn.origin, model=response.model)

            if response.calls:
                await self._comment(response, step.streamed)
                await run_calls(turn, response, self._add_result)
            elif response.text.strip():
                verdict = await self._answer(response, step.streamed)
                if isinstance(verdict, Finished):
                    return verdict
                await report(verdict)
            else:
                await report(Discarded(response.usage))
                empties += 1
                if empties > EMPTY_RETRIES or response.stop == "filtered":
                    why = STOPPED_SHORT.get(response.stop, EMPTY)
                    return await self._give_up("empty", why, Usage())

        return await self._give_up("step_limit", STEP_LIMIT.format(turn.max_steps), Usage())

    async def _comment(self, response: Response, streamed: bool) -> None:
        turn, outcome, segment = self.turn, Outcome(None, ""), None
        if response.text.strip():
            surface: Surface = "status" if turn.origin.live == "none" else "commentary"
            outcome = await turn.pipeline.clear(
                response.text, surface, turn.origin, streamed=streamed
            )
        progress = await progress_line(turn, response.calls)
        if shown := outcome.shown:
            names = [call.name for call in response.calls]
            segment = ContentSegment(shown.text, True, len(names), names)
            turn.origin = replace(turn.origin, segments=(*turn.origin.segments, shown.text))
        elif streamed:
            await self._report(Retracted())
        message = assistant_message(outcome.history, response.calls, response.native)
        turn.history.append(message)
        await self._report(
            Responded(message, shown, segment, progress, response.usage, response.model)
        )

    async def _add_result(self, event: ToolFinished) -> None:
        self.turn.history.append(event.message)
        self.turn.tools_so_far.append(event.record.name)
        await self._report(event)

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
        self._aside = Aside([assistant_message(draft), user_message(hint)], len(turn.history))

    async def _give_up(
        self, reason: Literal["empty", "step_limit", "failed"], sentence: str, usage: Usage
    ) -> Finished:
        origin = self.turn.origin
        notice = await self.turn.pipeline.notice(sentence, origin)
        return Finished(reason, None, notice, None, usage, origin.model)
