"""One model at one address, and one attempt at a response from it."""

from __future__ import annotations

import re
import secrets
from contextlib import aclosing

import aiohttp
import msgspec
from msgspec.structs import replace

from agent.messages import ToolCall, Usage, estimate_tokens, mend
from agent.providers import local
from agent.providers.anthropic import AnthropicExchange
from agent.providers.base import Exchange, Json, Listener, Request, Response, Restart, unheard
from agent.providers.errors import ModelError
from agent.providers.history import sendable
from agent.providers.openai import OpenAIExchange
from agent.providers.sse import encode, garbled, post
from agent.providers.text.scanner import TextScanner
from agent.settings import ModelEntry


class Endpoint:
    def __init__(self, entry: ModelEntry, http: aiohttp.ClientSession) -> None:
        self.entry = local.sized(entry) if entry.provider == "local" else entry
        self.not_before = 0.0  # on the monotonic clock, as its last `retry-after` asked
        self._http = http
        self._quirks: set[str] = set()
        # Whether its chat template opens the reasoning tag for it; responses correct the guess.
        self._begins_inside = bool(re.search(r"\br1\b|qwq|thinking", entry.name, re.I))

    @property
    def name(self) -> str:
        if self.entry.provider == "local":
            return local.name_in_use(self.entry.name)
        return self.entry.name

    async def attempt(self, request: Request, listen: Listener = unheard) -> Response:
        """Raises `ModelError`."""
        request = replace(request, messages=sendable(request.messages))
        if self.entry.provider != "local":
            return await self._negotiate(self._http, self.entry, request, listen)
        entry = await local.served(self.entry)
        async with aiohttp.ClientSession() as direct:  # never through a proxy
            return await self._negotiate(direct, entry, request, listen)

    async def _negotiate(
        self, http: aiohttp.ClientSession, entry: ModelEntry, request: Request, listen: Listener
    ) -> Response:
        """Ask again for as long as a refusal names a new change to the request."""
        protocol: type[Exchange] = OpenAIExchange
        quirks = self._quirks
        if entry.provider == "anthropic":  # what it refuses is one history, not a field
            protocol, quirks = AnthropicExchange, set()
        while True:
            exchange = protocol(entry, set(quirks))  # a copy, as other turns learn quirks too
            text = _Text(listen, [it["name"] for it in request.tools] or None, self._begins_inside)
            try:
                await _receive(http, exchange, request, text)
                return await self._response(exchange, request, text)
            except ModelError as error:
                quirk = exchange.quirk(error.detail) if error.kind == "rejected" else None
                if text.pieces or quirk is None or quirk in exchange.quirks:
                    raise
                quirks.add(quirk)

    async def _response(self, exchange: Exchange, request: Request, text: _Text) -> Response:
        if exchange.stop is None:
            raise ModelError("The model's answer broke off before its end.", "transient")
        said = await text.finish(exchange.stop == "length", exchange.reasoned)
        exchange.calls += [] if exchange.calls else text.reasoning.calls
        if said or text.reasoning.began_inside:  # a response without text shows neither
            self._begins_inside = text.reasoning.began_inside
        usage = exchange.usage
        if not usage.total_tokens:  # limits on tokens must hold for a server that reports none
            usage = Usage(estimate_tokens(request.messages), len(said) // 3)
        native = msgspec.json.decode(encode(exchange.native()))
        return Response(said, _calls(exchange), native, exchange.stop, usage, self.name)


class _Text:
    """Passes deltas on in whole characters and without reasoning."""

    def __init__(self, listen: Listener, tools: list[str] | None, hold: bool) -> None:
        self.pieces: list[str] = []
        self.reasoning = TextScanner(tools, hold)
        self._listen = listen
        self._half = ""  # of a surrogate pair

    async def feed(self, delta: str) -> None:
        delta, self._half = self._half + delta, ""
        if "\ud800" <= delta[-1:] <= "\udbff":
            delta, self._half = delta[:-1], delta[-1]
        knew, text = self.reasoning.began_inside, self.reasoning.feed(mend(delta))
        if self.reasoning.began_inside and not knew:
            self.pieces.clear()
            await self._listen(Restart())
        await self._say(text)

    async def finish(self, cut_off: bool, reasoned: bool) -> str:
        await self._say(self.reasoning.finish(cut_off, reasoned))
        return "".join(self.pieces)

    async def _say(self, text: str) -> None:
        if text:
            self.pieces.append(text)
            await self._listen(text)


async def _receive(
    http: aiohttp.ClientSession, exchange: Exchange, request: Request, text: _Text
) -> None:
    events = post(http, *exchange.address(), exchange.body(request), exchange.entry.timeout)
    deltas = ""  # those that arrive together go on as one, which costs far less
    try:
        async with aclosing(events):
            async for event in events:
                if event is not None:
                    deltas += _read(exchange, event)
                elif deltas:
                    await text.feed(deltas)
                    deltas = ""
    except ModelError:
        if exchange.stop is None:  # otherwise only the usage is lost
            raise
    await text.feed(deltas)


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
