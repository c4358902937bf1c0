"""A model with its retries and fallbacks."""

from __future__ import annotations

import asyncio
import random
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace

import aiohttp
import structlog

from agent.messages import Usage, assistant_message, user_message
from agent.providers import local
from agent.providers.base import Request, Response, Restart
from agent.providers.endpoint import Endpoint, Item
from agent.providers.errors import ModelError
from agent.settings import ModelSettings

log = structlog.get_logger()

FIRST_BACKOFF = 0.5
LONGEST_WAIT = 60  # seconds; past this a fallback or a notice serves the user better
CONTINUE = (
    "[Your answer was interrupted. The user has read it so far. "
    "Continue from its very last character, and repeat nothing.]"
)


class Model:
    def __init__(self, settings: ModelSettings, http: aiohttp.ClientSession) -> None:
        self._endpoints = [Endpoint(entry, http) for entry in (settings, *settings.fallbacks)]
        self.context_tokens = self._endpoints[0].entry.context_tokens

    @property
    def name(self) -> str:
        return self._endpoints[0].name

    async def prepare(self) -> None:
        """Download and load the embedded model ahead of its first use. Failure is only logged."""
        if (entry := self._endpoints[0].entry).provider == "local":
            try:
                await local.served(entry)
            except ModelError as error:
                log.error("the embedded model is unavailable", error=str(error))

    async def complete(self, system: str, prompt: str) -> tuple[str, Usage]:
        items = [item async for item in self.stream(Request(system, [user_message(prompt)]))]
        response = items[-1]
        assert isinstance(response, Response)
        return response.text, response.usage

    async def stream(self, request: Request, *, resume: bool = False) -> AsyncGenerator[Item, None]:
        """Yield text and then the response, or raise `ModelError`.

        After a stream that broke comes a `Restart`. With `resume` the text stands instead, and
        the next attempt continues it.
        """
        answer = _Answer()
        errors = []
        for endpoint in self._available():
            for tries in range(endpoint.entry.retries + 1):
                try:
                    async with aclosing(answer.extend(endpoint, request)) as items:
                        async for item in items:
                            yield item
                    return
                except ModelError as error:
                    failure = error
                log.warning("a model call failed", model=endpoint.name, error=str(failure))
                log.debug("the provider's error", detail=failure.detail)
                if answer.pieces and not resume:
                    answer.pieces.clear()
                    yield Restart()
                if failure.kind == "overflow":
                    raise failure
                if not await _wait_to_retry(endpoint, failure, tries):
                    break
            errors.append(failure)
        raise errors[0]

    def _available(self) -> list[Endpoint]:
        """Those that have not asked to be left alone, or else the one whose wait ends first."""
        ready = [each for each in self._endpoints if each.not_before <= time.monotonic()]
        return ready or [min(self._endpoints, key=lambda each: each.not_before)]


async def _wait_to_retry(endpoint: Endpoint, error: ModelError, tries: int) -> bool:
    if error.kind != "transient":
        return False
    if tries == endpoint.entry.retries or error.retry_after > LONGEST_WAIT:
        endpoint.not_before = time.monotonic() + min(error.retry_after, 3600)
        return False
    backoff = min(FIRST_BACKOFF * 2**tries, 8) * random.uniform(0.75, 1)
    await asyncio.sleep(error.retry_after or backoff)
    return True


class _Answer:
    """The text of one response, which may take several attempts."""

    MAX_PAUSES = 5

    def __init__(self) -> None:
        self.pieces: list[str] = []
        self._usage = Usage()

    async def extend(self, endpoint: Endpoint, request: Request) -> AsyncGenerator[Item, None]:
        for _ in range(self.MAX_PAUSES):
            said = "".join(self.pieces)
            messages = request.messages
            if said:
                messages = [*messages, assistant_message(said), user_message(CONTINUE)]
            seam = _Seam(said)
            async with aclosing(endpoint.attempt(replace(request, messages=messages))) as items:
                async for item in items:
                    if isinstance(item, Response):
                        response = item
                    elif isinstance(item, Restart):
                        self.pieces.clear()
                        seam = _Seam("")
                        yield item
                    elif text := seam.feed(item):
                        self.pieces.append(text)
                        yield text
            if text := seam.finish():
                self.pieces.append(text)
                yield text
            self._usage += response.usage
            if response.stop != "paused" or response.calls:
                break
        yield replace(response, text="".join(self.pieces), usage=self._usage)


class _Seam:
    """Drops what a continuation repeats, since models often start again or back up a little."""

    SHORTEST_REPEAT = 6  # a shorter overlap may be chance

    def __init__(self, said: str) -> None:
        self._said = said
        self._held = ""

    def feed(self, delta: str) -> str:
        if not self._said:
            return delta
        self._held += delta
        return "" if self._held in self._said else self.finish()

    def finish(self) -> str:
        said, held = self._said, self._held
        self._said = self._held = ""
        if len(held) >= self.SHORTEST_REPEAT and said.startswith(held):
            return ""
        shortest = min(self.SHORTEST_REPEAT, len(said))
        lengths = range(min(len(said), len(held)), shortest - 1, -1)
        return held[next((n for n in lengths if said.endswith(held[:n])), 0) :]
