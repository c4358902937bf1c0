"""One model call: streamed through the pipeline, with a history that the model will take."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing

from agent import context
from agent.events import Compacted, Preview, Retracted
from agent.messages import Message, Usage, estimate_tokens
from agent.providers import ModelError
from agent.providers.base import Request, Response, Restart
from agent.providers.sse import encode
from agent.turn import Turn
from hooks.cleared import Cleared

COMPACT_AT = 0.8  # of the context
MAX_SHRINKS = 5


class Step:
    """A rewritten history is reported only once the model takes it, so a vain try loses nothing."""

    response: Response  # once `run` has ended without a `ModelError`

    def __init__(self, turn: Turn, aside: Sequence[Message], aside_at: int) -> None:
        """`aside` goes to the model at `aside_at` in history, without becoming part of it."""
        self.streamed = False
        self.unreported = Usage()  # spent on summaries
        self.dropped_images = False
        self._turn = turn
        self._history = turn.history
        self._aside, self._aside_at = aside, aside_at

    async def run(self) -> AsyncGenerator[Preview | Retracted | Compacted, None]:
        turn = self._turn
        tools = await turn.toolbox.schemas(turn.caller, turn.history)
        additions = turn.pipeline.prompt_for(turn.origin), turn.toolbox.prompt_for(turn.caller)
        system = "\n\n".join(filter(None, (turn.system_prompt, *additions)))
        limit = int(turn.model.context_tokens * COMPACT_AT)
        room = max(limit - len(encode([system, tools])) // 3, limit // 4)
        if estimate_tokens(turn.history) > room:
            await self._shrink(room // 2)
        remedies, shrinks = _remedies(turn.history), 0
        while True:
            at = self._aside_at if self._history is turn.history else len(self._history)
            messages = [*self._history[:at], *self._aside, *self._history[at:]]
            try:
                async with aclosing(self._stream(Request(system, messages, tools))) as events:
                    async for event in events:
                        yield event
                return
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

    async def _stream(
        self, request: Request
    ) -> AsyncGenerator[Preview | Retracted | Compacted, None]:
        turn = self._turn
        live = turn.pipeline.stream(turn.origin)
        resume = turn.origin.live == "append" and not turn.pipeline.holders(turn.origin)
        async with aclosing(turn.model.stream(request, resume=resume)) as items:
            async for item in items:
                if self._history is not turn.history:
                    yield self._adopt()
                if isinstance(item, Response):
                    self.response = item
                elif isinstance(item, Restart):
                    if live.streamed:
                        yield Retracted()
                    live = turn.pipeline.stream(turn.origin)
                elif (piece := await live.feed(item)) is not None:
                    yield Preview(piece) if isinstance(piece, Cleared) else Retracted()
                self.streamed = live.streamed

    def _adopt(self) -> Compacted:
        turn = self._turn
        newest = context.newest_turn(turn.history), self._history
        had, has = (any(message.get("images") for message in each) for each in newest)
        self.dropped_images = had and not has
        turn.history = self._history
        usage, self.unreported = self.unreported, Usage()
        return Compacted(list(turn.history), usage)


def _remedies(history: list[Message]) -> Iterator[list[Message]]:
    """Histories to try, mildest first, when a provider refuses one without a known reason."""
    if any(message.get("images") for message in history):
        history = context.without_images(history)
        yield history
    # If the turn before also went unanswered, the session may never recover as it stands.
    answered = context.without_failed_turns(history)
    if len(answered) < len(history):
        yield answered
        if (newest := context.newest_turn(answered)) != answered:
            yield newest
