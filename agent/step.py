"""One model call: streamed through the pipeline, with a history that the model will take."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from agent import context
from agent.events import Compacted, Preview, Report, Retracted
from agent.mending import mended
from agent.messages import Message, Usage, estimate_tokens
from agent.providers import ModelError
from agent.providers.base import Json, Request, Response, Restart
from agent.providers.sse import encode
from agent.turn import Turn
from hooks.cleared import Cleared

COMPACT_AT = 0.8  # of the context
MAX_SHRINKS = 5


@dataclass(slots=True)
class Aside:
    """A nudge's draft and hint: the model sees them for the rest of the turn, history never."""

    messages: list[Message] = field(default_factory=list)
    at: int = 0  # their place in history


class Step:
    """A rewritten history is reported only once the model takes it, so a vain try loses nothing."""

    def __init__(self, turn: Turn, aside: Aside, report: Report) -> None:
        self.streamed = False  # whether the chat shows live text of it
        self.unreported = Usage()  # spent on summaries
        self.dropped_images = False
        self._turn, self._aside, self._report = turn, aside, report
        self._history = turn.history

    async def run(self) -> Response:
        """Raises `ModelError`."""
        turn = self._turn
        tools = await turn.toolbox.schemas(turn.caller, turn.history)
        additions = turn.pipeline.prompt_for(turn.origin), turn.toolbox.prompt_for(turn.caller)
        system = "\n\n".join(filter(None, (turn.system_prompt, *additions)))
        limit = int(turn.model.context_tokens * COMPACT_AT)
        room = max(limit - len(encode([system, tools])) // 3, limit // 4)
        if estimate_tokens(turn.history) > room:
            await self._shrink(room // 2)
        remedies, shrinks = context.remedies(turn.history), 0
        while True:
            try:
                return await self._ask(system, tools)
            except ModelError as error:
                if self.streamed:  # only a chat that cannot take text back still shows any
                    raise
                if error.kind == "overflow" and shrinks < MAX_SHRINKS:
                    shrinks += 1
                    if not await self._shrink(estimate_tokens(self._history) // 3):
                        raise
                elif error.kind == "rejected" and (remedy := next(remedies, None)):
                    self._history = remedy
                else:
                    raise

    async def _shrink(self, budget: int) -> bool:
        before = estimate_tokens(self._history)
        smaller, usage = await context.compact(self._turn.model, self._history, budget)
        self.unreported += usage
        if shrank := estimate_tokens(smaller) < before:
            self._history = smaller
        return shrank

    async def _ask(self, system: str, tools: Sequence[Json]) -> Response:
        turn, history = self._turn, self._history
        at = self._aside.at if history is turn.history else len(history)
        request = Request(system, [*history[:at], *self._aside.messages, *history[at:]], tools)
        resume = turn.origin.live == "append" and not turn.pipeline.holders(turn.origin)
        self._live = turn.pipeline.stream(turn.origin)
        response = await turn.model.respond(request, self._hear, resume=resume)
        if history is not turn.history:
            await self._adopt()
        return replace(response, calls=[mended(call, tools) for call in response.calls])

    async def _hear(self, item: str | Restart) -> None:
        turn = self._turn
        if self._history is not turn.history:
            await self._adopt()
        if isinstance(item, Restart):
            if self.streamed:
                await self._report(Retracted())
            self._live = turn.pipeline.stream(turn.origin)
        elif (piece := await self._live.feed(item)) is not None:
            await self._report(Preview(piece) if isinstance(piece, Cleared) else Retracted())
        self.streamed = self._live.streamed

    async def _adopt(self) -> None:
        turn = self._turn
        self.dropped_images = context.drops_new_images(turn.history, self._history)
        turn.history, self._aside.at = self._history, len(self._history)
        usage, self.unreported = self.unreported, Usage()
        await self._report(Compacted(list(turn.history), usage))
