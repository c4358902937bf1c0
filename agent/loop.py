"""The conversation loop."""

from dataclasses import replace
from functools import partial

import msgspec

from agent import notices
from agent.calls import finished, progress_line, run_calls
from agent.context import last_user, open_calls
from agent.events import (
    Discarded,
    Ending,
    EventHandler,
    Finished,
    Responded,
    Retracted,
    Steered,
    ToolFinished,
)
from agent.image_window import with_scaled_images
from agent.messages import (
    OUTCOME_UNKNOWN,
    ContentSegment,
    Message,
    assistant_message,
    calls_of,
    user_message,
)
from agent.model_call import ModelCaller, NudgeMessages
from agent.providers import ModelError
from agent.providers.base import Response
from agent.silence import NO_REPLY, is_silence
from agent.tools.caller import ToolResult
from agent.turn import Turn
from hooks.cleared import Cleared
from hooks.clipping import is_clipped
from hooks.outcome import Outcome
from hooks.settings import Surface

EMPTY_RETRIES = 2


class ModelUnavailable(Exception):
    """The model may answer later."""

    def __init__(self, error: ModelError) -> None:
        self.error = error


async def run_turn(turn: Turn, report: EventHandler) -> None:
    """Report a turn as events, of which the last is `Finished`. `turn` is left as it was.

    A turn that has to wait raises `CallDeferred` or `ModelUnavailable` in place of that event. It
    goes on when it is run again, with the history that its events have made. Tokens that no
    event has reported when it raises, or is cancelled, are left on the model's meter.
    """
    await report(await _TurnRunner(turn, report).run())


def _is_clipped_result(message: Message) -> bool:
    return message["role"] == "tool" and is_clipped(message["content"])


class _TurnRunner:
    """The state of one turn while it runs."""

    def __init__(self, turn: Turn, report: EventHandler) -> None:
        self.turn = replace(turn, history=[*turn.history])
        self._report = report
        self._nudge_messages = NudgeMessages()
        self._meter = turn.model.meter
        self._notices: list[str] = []
        # The turn's tool results that were clipped as they came. A resumed turn may have some.
        self._clipped = [*filter(_is_clipped_result, turn.history[last_user(turn.history) :])]
        self._summary_failed = False
        self._without_answer = 0  # responses that had neither an answer nor a call

    async def run(self) -> Finished:
        turn, report = self.turn, self._report
        await self._answer_open_calls()
        if turn.nudge is not None:
            self._use_nudge("", turn.nudge)

        while turn.steps < turn.max_steps + (turn.nudge is not None):
            if turn.steps and (messages := await turn.steer()):
                turn.history += messages
                await report(Steered(messages))

            turn.steps += 1
            step = ModelCaller(
                turn,
                self._nudge_messages,
                report,
                partial(self._report_commentary, more_follows=True),
                self._summary_failed,
            )
            try:
                response = await step.run()
            except ModelError as error:
                return await self._fail(error)
            self._summary_failed = step.summary_failed
            self._notices += [notices.NO_IMAGES] * step.dropped_images
            self._notices += [notices.READ_IN_PART] * response.prompt_cut
            turn.origin = replace(turn.origin, model=response.model)
            if ending := await self._act_on(response, step.streamed):
                return ending

        return await self._finish_without_answer(
            "step_limit", notices.STEP_LIMIT.format(turn.max_steps)
        )

    async def _answer_open_calls(self) -> None:
        """Run the calls that waited for approval. Others were cut off, and may have run already."""
        turn, calls = self.turn, open_calls(self.turn.history)
        for call in (call for call in calls if call.id not in turn.held_calls):
            await self._add_result(finished(call, ToolResult(OUTCOME_UNKNOWN, "unknown", 0.0)))
        if held := [call for call in calls if call.id in turn.held_calls]:
            await run_calls(turn, held, self._add_result)

    async def _act_on(self, response: Response, streamed: bool) -> Finished | None:
        """Handle a response. Return how the turn ends, or None to ask the model again."""
        if response.calls:
            await self._report_commentary(response, streamed)
            await run_calls(self.turn, response.calls, self._add_result, response.stop == "length")
            return None
        if response.text.strip() and response.phase != "commentary":
            return await self._answer(response, streamed)
        if response.text.strip():  # the model says that its answer is yet to come
            await self._report_commentary(response, streamed)
        elif said := self._answer_beside_calls():
            return await self._finish_with_commentary(said, response)
        elif self.turn.blank_is_silence and response.stop == "done":
            # Providers refuse a history with an empty message.
            return await self._finish("silent", response, assistant_message(NO_REPLY))
        else:
            await self._report(Discarded(self._meter.take()))
        self._without_answer += 1
        # What a cap or a filter has ended would end the same way again, and be billed again.
        if self._without_answer > EMPTY_RETRIES or response.stop in notices.NO_ANSWER:
            why = notices.NO_ANSWER.get(response.stop, notices.EMPTY)
            return await self._finish_without_answer("empty", why)
        return None

    async def _report_commentary(
        self, response: Response, streamed: bool, *, more_follows: bool = False
    ) -> None:
        turn, outcome, segment = self.turn, Outcome(None, ""), None
        if self._is_silence(response.text):
            outcome = Outcome(None, response.text)
        elif response.text.strip():
            surface: Surface = "status" if turn.origin.live == "none" else "commentary"
            surface = "final" if response.phase == "final_answer" else surface
            outcome = await self._clear(response.text, surface, streamed)
        progress = await progress_line(turn, response.calls)
        if shown := outcome.shown:
            names = [call.name for call in response.calls]
            segment = ContentSegment(shown.text, bool(names), len(names), names)
            segments = (*turn.origin.segments, shown.text)
            turn.origin = replace(
                turn.origin, segments=segments, preceding=turn.origin.preceding + response.text
            )
        elif streamed:
            await self._report(Retracted())
        message = assistant_message(outcome.history, response.calls, response.native)
        turn.history.append(message)
        usage, model = self._meter.take(), response.model
        await self._report(Responded(message, shown, segment, progress, usage, model, more_follows))

    async def _add_result(self, event: ToolFinished) -> None:
        turn = self.turn
        event = msgspec.structs.replace(event, message=await with_scaled_images(event.message))
        self._clipped += filter(_is_clipped_result, [event.message])
        turn.history.append(event.message)
        turn.origin = replace(turn.origin, tool_calls=(*turn.origin.tool_calls, event.evidence))
        await self._report(event)

    async def _answer(self, response: Response, streamed: bool) -> Finished | None:
        turn = self.turn
        if self._is_silence(response.text):
            message = assistant_message(response.text, native=response.native)
            return await self._finish("silent", response, message)
        outcome = await self._clear(response.text, "final", streamed, may_nudge=turn.nudge is None)
        if outcome.nudge is not None:
            self._use_nudge(response.text, outcome.nudge)
            await self._report(Discarded(self._meter.take(), outcome.nudge))
            return None
        self._notices += filter(None, [notices.STOPPED_SHORT.get(response.stop)])
        message = assistant_message(outcome.history, native=response.native)
        return await self._finish("answered", response, message, outcome.shown)

    async def _clear(
        self, text: str, surface: Surface, streamed: bool, *, may_nudge: bool = False
    ) -> Outcome:
        turn, hold = self.turn, self.turn.hold
        outcome = await turn.pipeline.clear(
            text,
            surface,
            turn.origin,
            may_nudge=may_nudge,
            may_review=hold is not None,
            streamed=streamed,
        )
        return await hold(outcome) if hold and outcome.held else outcome

    def _answer_beside_calls(self) -> Message | None:
        """Return the last message if it was a whole answer, and its calls need no report."""
        results: list[Message] = []
        for message in reversed(self.turn.history):
            if message["role"] != "tool":
                break
            results.append(message)
        if not results or any(result.get("native", {}).get("is_error") for result in results):
            return None
        final = message.get("native", {}).get("phase") == "final_answer"
        whole = final or all(map(self.turn.only_records, calls_of(message)))
        return message if whole and message["content"].strip() else None

    async def _finish_with_commentary(self, said: Message, empty: Response) -> Finished | None:
        """End with what was said beside the calls. A chat that hides commentary gets it now."""
        shown = self.turn.shows_commentary or said.get("native", {}).get("phase") == "final_answer"
        if shown and not self._is_silence(said["content"]):
            return await self._finish("answered", empty)
        answer = msgspec.structs.replace(empty, text=said["content"], stop="done")
        return await self._answer(answer, streamed=False)

    def _is_silence(self, text: str) -> bool:
        return self.turn.origin.in_chat and is_silence(text)

    def _use_nudge(self, draft: str, hint: str) -> None:
        turn = self.turn
        turn.nudge, turn.origin = hint, replace(turn.origin, attempt=2)
        self._nudge_messages = NudgeMessages(
            [assistant_message(draft), user_message(hint)], len(turn.history)
        )

    async def _finish(
        self,
        reason: Ending,
        response: Response,
        message: Message | None = None,
        shown: Cleared | None = None,
    ) -> Finished:
        segment = ContentSegment(shown.text, False) if shown else None
        clipped = "" if reason == "silent" else self._clipped_results_notice()
        notice = await self._notice(*filter(None, [clipped, *self._notices]))
        usage = self._meter.take()
        return Finished(reason, message, shown, segment, usage, response.model, notice)

    def _clipped_results_notice(self) -> str:
        """Word the notice for this turn's clipped results.

        It leaves out any that were clipped again since, as that had a notice with newer counts.
        """
        present = {it.get("tool_call_id"): it["content"] for it in self.turn.history}
        untold = [
            it for it in self._clipped if present.get(it["tool_call_id"]) in (None, it["content"])
        ]
        return notices.clipped((), untold)

    async def _fail(self, error: ModelError) -> Finished:
        turn = self.turn
        if error.is_outage and turn.can_wait:
            raise ModelUnavailable(error)
        why = await notices.failure(error, turn.pipeline, turn.origin, for_owner=turn.caller.owner)
        cause = notices.failure_cause(error, turn.pipeline)
        return await self._finish_without_answer("failed", why, cause)

    async def _finish_without_answer(self, reason: Ending, why: str, cause: str = "") -> Finished:
        notice, model = await self._notice(why), self.turn.origin.model
        return Finished(reason, None, notice, None, self._meter.take(), model, cause=cause)

    async def _notice(self, *sentences: str) -> Cleared | None:
        """Clear the sentences as one notice. An owner also gets any new notes on the model."""
        turn = self.turn
        notes = turn.model.take_notes() if turn.caller.owner else []
        text = "\n\n".join(filter(None, [" ".join(dict.fromkeys(sentences)), *notes]))
        return await turn.pipeline.clear_notice(text, turn.origin) if text else None
