"""Makes one model call, streams its preview, and shrinks history until the model takes it."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

import msgspec
from msgspec.structs import replace

from agent import context
from agent.call_repair import repair_call
from agent.events import Compacted, EventHandler, Preview, Retracted
from agent.messages import BYTES_PER_TOKEN, Message, Usage, estimate_tokens
from agent.providers import ModelError
from agent.providers.base import Json, Request, Response, Restart, StreamItem
from agent.silence import may_become_silence
from agent.turn import Turn
from hooks.cleared import Cleared

COMPACT_AT = 0.8  # of the context
MAX_SHRINKS = 5

# Delivers commentary that ended in mid-response, given whether the chat shows its preview.
CommentaryHandler = Callable[[Response, bool], Awaitable[None]]


@dataclass(slots=True)
class NudgeMessages:
    """A nudged answer and its hint. The model sees them during the turn, but history never does."""

    messages: list[Message] = field(default_factory=list)
    at: int = 0  # their place in history


class ModelCall:
    """One model call, with the retries that a refused history needs.

    A rewritten history is reported only once the model has accepted it, so a failed attempt loses
    nothing.
    """

    def __init__(
        self,
        turn: Turn,
        nudge_messages: NudgeMessages,
        report: EventHandler,
        on_commentary: CommentaryHandler,
    ) -> None:
        self.streamed = False  # whether the chat shows live text of it
        self.unreported = Usage()  # spent on summaries, and on responses that were set aside
        self.dropped_images = False
        self._turn, self._nudge_messages = turn, nudge_messages
        self._report, self._on_commentary = report, on_commentary
        self._history = turn.history
        self._shrinks = 0

    async def run(self) -> Response:
        """Return the model's response, with its calls repaired. Raises `ModelError`."""
        turn = self._turn
        tools = await turn.toolbox.schemas(turn.caller, turn.history)
        additions = turn.pipeline.prompt_for(turn.origin), turn.toolbox.prompt_for(turn.caller)
        system = "\n\n".join(filter(None, (turn.system_prompt, *additions)))
        self._overhead = len(msgspec.json.encode([system, tools])) // BYTES_PER_TOKEN
        await turn.model.survey()
        if estimate_tokens(turn.history) > self._history_budget:
            await self._shrink(self._history_budget // 2)
        fallback_histories = context.fallback_histories(turn.history)
        while True:
            try:
                response = await self._request(system, tools)
            except ModelError as error:
                if self.streamed:  # only a chat that cannot take text back still shows any
                    raise
                if error.kind == "rejected" and (fallback := next(fallback_histories, None)):
                    self._history = fallback
                elif not (error.kind == "overflow" and await self._shrink_after_overflow()):
                    raise
                continue
            if not (response.prompt_cut and await self._discard_cut_response(response)):
                return replace(
                    response, calls=[repair_call(call, tools) for call in response.calls]
                )

    @property
    def _history_budget(self) -> int:
        """The tokens that history may have."""
        limit = int(self._turn.model.context_tokens * COMPACT_AT)
        return max(limit - self._overhead, limit // 4)

    async def _discard_cut_response(self, response: Response) -> bool:
        """Drop a response to a request that the server cut, if a shorter one can be sent."""
        self._turn.model.note_small_context()
        stands = self.streamed and self._turn.origin.live == "append"
        if stands or not await self._shrink_after_overflow():
            return False
        self.unreported += response.usage
        await self._restart()
        return True

    async def _shrink_after_overflow(self) -> bool:
        self._shrinks += 1
        budget = min(estimate_tokens(self._history) // 3, self._history_budget // 2)
        return self._shrinks <= MAX_SHRINKS and await self._shrink(budget)

    async def _shrink(self, budget: int) -> bool:
        self._turn.model.note_small_context()
        before = estimate_tokens(self._history)
        smaller, usage = await context.compact(self._turn.model, self._history, budget)
        self.unreported += usage
        if shrank := estimate_tokens(smaller) < before:
            self._history = smaller
        return shrank

    async def _request(self, system: str, tools: Sequence[Json]) -> Response:
        turn, history = self._turn, self._history
        at = self._nudge_messages.at if history is turn.history else len(history)
        messages = [*history[:at], *self._nudge_messages.messages, *history[at:]]
        # A program that offers no tools may have a form of call of its own, and reads it itself.
        request = Request(system, messages, tools, catch_calls=turn.origin.in_chat)
        resume = turn.origin.live == "append" and not turn.pipeline.stream_blockers(turn.origin)
        self._begin_segment()
        response = await turn.model.respond(
            request, self._on_streamed, resume=resume, hurried=turn.can_wait
        )
        if history is not turn.history:
            await self._commit_history()
        return response

    def _begin_segment(self) -> None:
        turn = self._turn
        self._live, self.streamed = turn.pipeline.stream(turn.origin), False
        self._opening = "" if turn.origin.in_chat else None  # held while it may be a silence word

    async def _on_streamed(self, item: StreamItem) -> None:
        if self._history is not self._turn.history:
            await self._commit_history()
        if isinstance(item, Restart):
            await self._restart()
        elif isinstance(item, Response):
            await self._on_commentary(item, self.streamed)
            self._begin_segment()
        else:
            await self._preview(item)

    async def _preview(self, text: str) -> None:
        if self._opening is not None:
            text = self._opening = self._opening + text
            if may_become_silence(text):
                return
            self._opening = None
        if (piece := await self._live.feed(text)) is not None:
            await self._report(Preview(piece) if isinstance(piece, Cleared) else Retracted())
        self.streamed = self._live.streamed

    async def _restart(self) -> None:
        if self.streamed:
            await self._report(Retracted())
        self._begin_segment()

    async def _commit_history(self) -> None:
        """Make the rewritten history the turn's own, and report it."""
        turn = self._turn
        self.dropped_images |= context.drops_new_images(turn.history, self._history)
        turn.history, self._nudge_messages.at = self._history, len(self._history)
        usage, self.unreported = self.unreported, Usage()
        await self._report(Compacted(list(turn.history), usage))
