"""A model with its retries and fallbacks."""

from __future__ import annotations

import asyncio
import copy
import random
import time
from functools import partial
from typing import TYPE_CHECKING, Self

import aiohttp
import structlog
from msgspec.structs import replace

from agent.messages import Message, Meter, Usage, assistant_message, user_message
from agent.providers import local
from agent.providers.base import Listener, Request, Response, Restart, StreamItem, ignore_stream
from agent.providers.endpoint import Endpoint
from agent.providers.errors import BROKE_OFF, ModelError
from agent.settings import ModelSettings
from hooks.filters import Filters

if TYPE_CHECKING:
    from hooks.masking.mask import Mask

log = structlog.get_logger()

FIRST_BACKOFF = 0.5
# Past these many seconds, a fallback or else a notice serves the user better than a retry.
FALLBACK_AFTER, NOTICE_AFTER = 10, 60
MAX_PAUSES = 5
SHORTEST_REPEAT = 6  # characters; a shorter overlap may be chance
CONTINUE = (
    "[Your answer was interrupted. The user has read it so far. "
    "Continue from its very last character, and repeat nothing.]"
)


class Model:
    """The configured endpoints in order. Keep one between turns, since it learns their limits.

    Every request is masked as `filters` say. Unless `masked` has given it a conversation's mask,
    each request has placeholders of its own.
    """

    def __init__(
        self, settings: ModelSettings, http: aiohttp.ClientSession, filters: Filters | None = None
    ) -> None:
        self._endpoints = [Endpoint(entry, http) for entry in (settings, *settings.fallbacks)]
        self.meter = Meter()
        self._filters = filters
        self._mask: Mask | None = None

    def metered(self, meter: Meter) -> Self:
        """Return the same model for one piece of work, whose tokens go to `meter`."""
        model = copy.copy(self)
        model.meter = meter
        return model

    def masked(self, mask: Mask | None) -> Self:
        """Return the same model for one conversation, whose placeholders `mask` keeps."""
        model = copy.copy(self)
        model._mask = mask
        return model

    def through(self, http: aiohttp.ClientSession) -> Self:
        """Return the same model, with all that it has learned, for another HTTP session."""
        model = self.metered(Meter())
        model._endpoints = [Endpoint(it.entry, http, it.server) for it in self._endpoints]
        return model

    @property
    def context_tokens(self) -> int:
        """The context size as far as it is known. `survey` brings that up to date."""
        return self._endpoints[0].server.context_tokens

    async def survey(self) -> None:
        await self._endpoints[0].survey()

    def note_small_context(self) -> None:
        """Keep a note for an owner if a server has a small context. Call it when history is cut."""
        for server in (endpoint.server for endpoint in self._endpoints):
            if advice := server.context_advice():
                server.note(advice)

    def take_notes(self) -> list[str]:
        """What an owner should know of this model's limits. Each note is returned once."""
        return [str(note) for each in self._endpoints for note in each.server.take_notes()]

    @property
    def name(self) -> str:
        return self._endpoints[0].name

    async def prepare(self) -> None:
        """Survey the server, or load the embedded model, ahead of use. Failure is only logged."""
        await self.survey()
        if (entry := self._endpoints[0].entry).provider == "local":
            try:
                await local.served(entry)
            except ModelError as error:
                log.error("the embedded model is unavailable", error=str(error))

    async def complete(self, system: str, prompt: str) -> Response:
        """Ask one question without tools or streaming. Raises `ModelError`."""
        return await self.respond(Request(system, [user_message(prompt)]))

    async def respond(
        self,
        request: Request,
        listen: Listener = ignore_stream,
        *,
        resume: bool = False,
        hurried: bool = False,
    ) -> Response:
        """Get a response, or raise `ModelError`. Each attempt's tokens go to `meter`.

        After a stream that broke, `listen` gets a `Restart`. With `resume` the text stands
        instead, and the next attempt continues it. A caller that is `hurried` has a better way to
        wait out a long delay, and gets the error instead.
        """
        respond = partial(self._respond, resume=resume, hurried=hurried)
        if (mask := self._mask or new_mask(self._filters)) is None:
            return await respond(request, listen)
        from agent.masking import respond_masked

        return await respond_masked(mask, request, listen, respond)

    async def _respond(
        self, request: Request, listen: Listener, *, resume: bool, hurried: bool
    ) -> Response:
        answer = _ResponseBuilder(listen, self.meter)
        errors = []
        endpoints = self._available()
        for endpoint in endpoints:
            patience = NOTICE_AFTER if endpoint is endpoints[-1] and not hurried else FALLBACK_AFTER
            for tries in range(endpoint.entry.retries + 1):
                try:
                    response = await answer.extend(endpoint, request)
                    # When no try is left, half an answer with a notice is better than none.
                    last = endpoint is endpoints[-1] and tries == endpoint.entry.retries
                    if response.stop != "broken" or last:
                        return response
                    failure = ModelError(BROKE_OFF, "transient")
                except ModelError as error:
                    failure = error
                log.warning("a model call failed", model=endpoint.name, error=str(failure))
                log.debug("the provider's error", detail=failure.detail)
                if answer.pieces and not resume:
                    await answer.on_item(Restart())
                if failure.kind == "overflow":
                    raise failure
                if not await _wait_to_retry(endpoint, failure, tries, patience):
                    break
            errors.append(failure)
        raise next((error for error in errors if error.is_outage), errors[0])

    def _available(self) -> list[Endpoint]:
        """Return the endpoints that have asked for no wait, or else the one that is due first."""
        ready = [each for each in self._endpoints if each.server.not_before <= time.monotonic()]
        return ready or [min(self._endpoints, key=lambda each: each.server.not_before)]


def new_mask(filters: Filters | None) -> Mask | None:
    """Return a mask that keeps its values in memory, or None if nothing is to be masked."""
    if not (filters and filters.settings.mask):
        return None
    from hooks.masking.mask import Mask

    return Mask(filters)


async def _wait_to_retry(
    endpoint: Endpoint, error: ModelError, tries: int, patience: float
) -> bool:
    if error.kind != "transient":
        return False
    if tries == endpoint.entry.retries or error.retry_after > patience:
        endpoint.server.not_before = time.monotonic() + min(error.retry_after, 3600)
        return False
    backoff = min(FIRST_BACKOFF * 2**tries, 8) * random.uniform(0.75, 1)
    await asyncio.sleep(error.retry_after or backoff)
    return True


class _ResponseBuilder:
    """Collects the text of one response, which may take several attempts."""

    def __init__(self, listen: Listener, meter: Meter) -> None:
        self.pieces: list[str] = []
        self._listen, self._meter = listen, meter
        self._usage = Usage()
        self._commentary: list[Message] = []  # whole messages, which a later attempt follows
        self._before = ""  # the text that this attempt continues, until it has said something new
        self._held = ""

    async def extend(self, endpoint: Endpoint, request: Request) -> Response:
        for _ in range(MAX_PAUSES):
            self._before, self._held = "".join(self.pieces), ""
            messages = [*request.messages, *self._commentary]
            if self._before:
                messages = [*messages, assistant_message(self._before), user_message(CONTINUE)]
            response = await endpoint.attempt(
                replace(request, messages=messages), self.on_item, self._meter
            )
            await self._release()
            self._usage += response.usage
            if response.stop != "paused" or response.calls:
                break
        return replace(response, text="".join(self.pieces), usage=self._usage)

    async def on_item(self, item: StreamItem) -> None:
        if isinstance(item, Response):
            await self._release()
            item = replace(item, text="".join(self.pieces))
            self._commentary.append(assistant_message(item.text, native=item.native))
        if not isinstance(item, str):
            self.pieces, self._before, self._held = [], "", ""
            await self._listen(item)
            return
        self._held += item
        if self._held not in self._before:
            await self._release()

    async def _release(self) -> None:
        text = _without_overlap(self._held, self._before) if self._before else self._held
        self._before = self._held = ""
        if text:
            self.pieces.append(text)
            await self._listen(text)


def _without_overlap(text: str, before: str) -> str:
    """Drop what `text` repeats of `before`. Asked to continue, models often back up first."""
    if len(text) >= SHORTEST_REPEAT and before.startswith(text):
        return ""
    lengths = range(min(len(before), len(text)), min(SHORTEST_REPEAT, len(before)) - 1, -1)
    return text[next((n for n in lengths if before.endswith(text[:n])), 0) :]
