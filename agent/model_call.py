"""Makes one model call, streams its preview, and shrinks history until the model takes it."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

import structlog
from msgspec.structs import replace

from agent import context, notices
from agent.call_repair import repair_call
from agent.compaction import Compaction, SummaryFailed
from agent.events import Compacted, EventHandler, Preview, Retracted
from agent.image_window import MAX_IMAGES, count_unseen_images, with_newest_images
from agent.messages import Message, estimate_tokens
from agent.providers import ModelError
from agent.providers.base import Json, Request, Response, Restart, StreamItem
from agent.silence import may_become_silence
from agent.turn import Turn
from hooks.cleared import Cleared

log = structlog.get_logger()

# Shares of the context: where a summary is made, and where a request no longer fits.
SUMMARISE_AT, FULL_AT = 0.8, 0.95
MAX_SHRINKS = 5
# Each turn reads and sends all of a chat's history, so that is summarised at this length too.
SUMMARISE_AT_MESSAGES = 300

# Delivers commentary that ended in mid-response, given whether the chat shows its preview.
CommentaryHandler = Callable[[Response, bool], Awaitable[None]]


@dataclass(slots=True)
class NudgeMessages:
    """A nudged answer and its hint. The model sees them during the turn, but history never does."""

    messages: list[Message] = field(default_factory=list)
    at: int = 0  # their place in history


class ModelCaller:
    """Gets one response from the model, with the retries that a refused history needs.

    A rewritten history is reported only once the model has accepted it, so a failed attempt loses
    nothing.
    """

    def __init__(
        self,
        turn: Turn,
        nudge_messages: NudgeMessages,
        report: EventHandler,
        on_commentary: CommentaryHandler,
        summary_failed: bool = False,
    ) -> None:
        self.streamed = False  # whether the chat shows live text of it
        self.summary_failed = summary_failed  # in this turn, which then asks for no other
        self.dropped_images = False
        self._turn, self._nudge_messages = turn, nudge_messages
        self._report, self._on_commentary = report, on_commentary
        self._history = turn.history
        self._notices: list[str] = []  # of what `_history` lacks, and the turn's history has
        self._shrinks = 0

    async def run(self) -> Response:
        """Return the model's response, with its calls repaired. Raises `ModelError`."""
        turn = self._turn
        tools = await turn.toolbox.schemas(turn.caller, turn.history)
        additions = turn.pipeline.prompt_for(turn.origin), turn.toolbox.prompt_for(turn.caller)
        system = "\n\n".join(filter(None, (turn.system_prompt, *additions)))
        self._overhead = Request(system, (), tools).overhead
        await turn.model.survey()
        await self._fit()
        fallback_histories = context.fallback_histories(self._history)
        fitting_notices = self._notices
        while True:
            try:
                response = await self._request(system, tools)
            except ModelError as error:
                if self.streamed:  # only a chat that cannot take text back still shows any
                    raise
                if error.kind == "rejected" and (fallback := next(fallback_histories, None)):
                    self._history, notice = fallback
                    self._notices = [*fitting_notices, notice]
                elif not (error.kind == "overflow" and await self._shrink_after_overflow()):
                    raise
                continue
            if not (response.prompt_cut and await self._discard_cut_response(response)):
                return replace(
                    response, calls=[repair_call(call, tools) for call in response.calls]
                )

    def _room(self, share: float) -> int:
        """Return the tokens left for history in a request that fills `share` of the context."""
        limit = int(self._turn.model.context_tokens * share)
        return max(limit - self._overhead, limit // 4)

    async def _fit(self) -> None:
        """Prepare a history that should fit, as far as can be told without the server."""
        if (unseen := count_unseen_images(self._history)) > MAX_IMAGES:
            self._notices.append(notices.TOO_MANY_IMAGES.format(MAX_IMAGES, unseen))
        self._history = await with_newest_images(self._history)
        size, room = estimate_tokens(self._history), self._room(SUMMARISE_AT)
        if size > room or self._has_grown_long():
            # A history that fits is halved by count, so a few long messages push out no others.
            keep = None if size > room else SUMMARISE_AT_MESSAGES // 2
            await self._shrink(min(size, room // 2), self._room(FULL_AT), cut_to=room, keep=keep)

    def _has_grown_long(self) -> bool:
        """Tell whether a chat's history has passed a multiple of the limit since the last request.

        So a summary that fails is tried again only at the next. A program keeps its own history.
        """
        before, now = context.after_last_response(self._history) - 1, len(self._history)
        has_passed = max(before, 0) // SUMMARISE_AT_MESSAGES < now // SUMMARISE_AT_MESSAGES
        return has_passed and self._turn.origin.in_chat

    async def _discard_cut_response(self, response: Response) -> bool:
        """Drop a response to a request that the server cut, if a shorter one can be sent."""
        self._turn.model.note_small_context()
        stands = self.streamed and self._turn.origin.live == "append"
        if stands or not await self._shrink_after_overflow():
            return False
        await self._restart()
        return True

    async def _shrink_after_overflow(self) -> bool:
        self._shrinks += 1
        size, room = estimate_tokens(self._history), self._room(SUMMARISE_AT)
        budget, limit = min(size // 3, room // 2), min(size // 2, room)
        return self._shrinks <= MAX_SHRINKS and await self._shrink(budget, limit, limit)

    async def _shrink(
        self, budget: int, cut_above: int, cut_to: int, keep: int | None = None
    ) -> bool:
        """Summarise towards `budget`, and cut if that leaves too much. Tell whether it helped."""
        model, compaction = self._turn.model, Compaction(self._history, budget, keep)
        if keep is None:
            model.note_small_context()
        if not self.summary_failed and compaction.is_worth_a_summary:
            try:
                await compaction.summarise(model)
            except SummaryFailed as why:
                log.warning("the summary failed", reason=str(why))
                self.summary_failed = True
        if estimate_tokens(compaction.messages) > cut_above:
            if self.summary_failed:
                await asyncio.to_thread(compaction.drop_oldest, cut_to)
            await asyncio.to_thread(compaction.clip_longest, cut_to)
        if shrank := estimate_tokens(compaction.messages) < estimate_tokens(self._history):
            self._history, self._notices = compaction.messages, self._notices + compaction.notices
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
        clipped = await asyncio.to_thread(notices.clipped, turn.history, self._history)
        said = " ".join(filter(None, [*self._notices, clipped]))
        notice = await turn.pipeline.clear_notice(said, turn.origin) if said else None
        turn.history, self._nudge_messages.at, self._notices = self._history, len(self._history), []
        await self._report(Compacted(list(turn.history), turn.model.meter.take(), notice))
