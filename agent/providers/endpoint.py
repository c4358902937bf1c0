"""One model at one address, and one attempt at a response from it."""

from __future__ import annotations

import secrets
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, aclosing
from dataclasses import replace

import aiohttp
import msgspec

from agent.messages import ToolCall, Usage, estimate_tokens, mend
from agent.providers import local
from agent.providers.anthropic import AnthropicExchange
from agent.providers.base import Exchange, Json, Request, Response, Restart
from agent.providers.errors import ModelError
from agent.providers.history import sendable
from agent.providers.openai import OpenAIExchange
from agent.providers.reasoning import ReasoningFilter
from agent.providers.sse import encode, garbled, post
from agent.settings import ModelEntry

Item = str | Restart | Response


class Endpoint:
    def __init__(self, entry: ModelEntry, http: aiohttp.ClientSession) -> None:
        self.entry = local.sized(entry) if entry.provider == "local" else entry
        self.not_before = 0.0  # on the monotonic clock, as its last `retry-after` asked
        self._http = http
        self._quirks: set[str] = set()
        self._begins_inside = False  # its chat template opens the reasoning tag for it

    @property
    def name(self) -> str:
        if self.entry.provider == "local":
            return local.name_in_use(self.entry.name)
        return self.entry.name

    async def attempt(self, request: Request) -> AsyncGenerator[Item, None]:
        """Yield text and then the response, or raise `ModelError`."""
        request = replace(request, messages=sendable(request.messages))
        protocol: type[Exchange] = OpenAIExchange
        quirks = self._quirks
        if self.entry.provider == "anthropic":  # what it refuses is one history, not a field
            protocol, quirks = AnthropicExchange, set()
        async with AsyncExitStack() as stack:
            entry, http = self.entry, self._http
            if entry.provider == "local":
                entry = await local.served(entry)
                http = await stack.enter_async_context(aiohttp.ClientSession())  # never a proxy
            while True:
                # A copy, since another turn may learn the same quirk meanwhile.
                exchange, begun = protocol(entry, set(quirks)), False
                try:
                    async with aclosing(self._respond(http, exchange, request)) as items:
                        async for item in items:
                            begun = True
                            yield item
                    return
                except ModelError as error:
                    quirk = exchange.quirk(error.detail) if error.kind == "rejected" else None
                    if begun or quirk is None or quirk in exchange.quirks:
                        raise
                    quirks.add(quirk)

    async def _respond(
        self, http: aiohttp.ClientSession, exchange: Exchange, request: Request
    ) -> AsyncGenerator[Item, None]:
        reasoning = ReasoningFilter(hold=self._begins_inside)
        said: list[str] = []
        restarted = False
        async with aclosing(_deltas(http, exchange, request)) as deltas:
            async for delta in deltas:
                text = reasoning.feed(delta)
                if reasoning.began_inside and not restarted:
                    said, restarted = [], True
                    yield Restart()
                if text:
                    said.append(text)
                    yield text
        if exchange.stop is None:
            raise ModelError("The model's answer broke off before its end.", "transient")
        if text := reasoning.finish(cut_off=exchange.stop == "length"):
            said.append(text)
            yield text
        self._begins_inside = reasoning.began_inside
        text = "".join(said)
        # Limits on tokens must hold for a server that reports none.
        usage = exchange.usage
        if not usage.total_tokens:
            usage = Usage(estimate_tokens(request.messages), len(text) // 3)
        native = msgspec.json.decode(encode(exchange.native()))
        yield Response(text, _calls(exchange), native, exchange.stop, usage, self.name)


async def _deltas(
    http: aiohttp.ClientSession, exchange: Exchange, request: Request
) -> AsyncGenerator[str, None]:
    half = ""  # of a surrogate pair
    events = post(http, *exchange.address(), exchange.body(request), exchange.entry.timeout)
    try:
        async with aclosing(events):
            async for event in events:
                delta, half = half + _read(exchange, event), ""
                if "\ud800" <= delta[-1:] <= "\udbff":
                    delta, half = delta[:-1], delta[-1]
                if delta:
                    yield mend(delta)
    except ModelError:
        if exchange.stop is None:  # otherwise only the usage is lost
            raise


def _read(exchange: Exchange, event: Json) -> str:
    try:
        return exchange.read(event)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise garbled(repr(error)) from error


def _calls(exchange: Exchange) -> list[ToolCall]:
    calls: dict[str, ToolCall] = {}
    for draft in exchange.calls:
        call_id = mend(str(draft.id))
        if not call_id or call_id in calls:
            call_id = f"call_{secrets.token_hex(8)}"
        # No arguments means none are needed, unless the token cap got there first.
        arguments = draft.arguments or ("" if exchange.stop == "length" else "{}")
        calls[call_id] = ToolCall(call_id, mend(str(draft.name)), mend(arguments))
    return list(calls.values())
