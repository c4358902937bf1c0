"""Reads the events of one response into its text and its calls."""

import asyncio
import secrets
from contextlib import aclosing

import aiohttp

from agent.messages import (
    BYTES_PER_TOKEN,
    Meter,
    ModelCall,
    ToolCall,
    Usage,
    byte_length,
    estimate_tokens,
    parse_arguments,
)
from agent.providers.adapting import FRESH
from agent.providers.base import (
    Json,
    Listener,
    ModelExchange,
    NextMessage,
    PartialCall,
    Request,
    Response,
    Restart,
    Stop,
)
from agent.providers.errors import BROKE_OFF, ModelError, ModelStalled
from agent.providers.needs import Need
from agent.providers.server import ServerKnowledge
from agent.providers.sse import garbled, post
from agent.providers.text.scanner import TextScanner
from hooks.surrogates import repair_surrogates

SCAN_CHARS = 2048  # at a time, which takes milliseconds even if all of them are brackets


class ResponseReader:
    """Passes text on to a listener in whole characters, and without reasoning or markup."""

    def __init__(
        self,
        exchange: ModelExchange,
        request: Request,
        model: str,
        server: ServerKnowledge,
        listen: Listener,
        embedded: bool,
    ) -> None:
        self.accepted = False  # the server has said something, or ended a response
        self._exchange, self._model, self._server, self._listen = exchange, model, server, listen
        self._embedded = embedded
        self._stated_model = ""
        catches = request.tools or request.catch_calls
        self._tools = {tool["name"] for tool in request.tools} if catches else None
        self._scanner = TextScanner(self._tools, hold=server.begins_inside_reasoning)
        self._deltas = ""  # those that arrive together go on as one, which costs far less
        self._pieces: list[str] = []
        self._text_bytes = 0  # of all that has streamed, with any markup and reasoning in it
        self._written_calls: list[PartialCall] = []

    async def read(
        self, http: aiohttp.ClientSession, request: Request, body: bytes, meter: Meter
    ) -> Response:
        """Post the request's `body` and read its response to the end. Raises `ModelError`.

        However it ends, `meter` gets the call, unless the server never began to work on it.
        """
        exchange = self._exchange
        url, headers = exchange.address()
        events = post(http, url, headers, body, exchange.entry.timeout)
        began = False
        try:
            async with aclosing(events):
                async for event in events:
                    began |= event is not None
                    await (self._flush() if event is None else self._read_event(event))
        except (ModelError, asyncio.CancelledError) as error:
            began |= isinstance(error, ModelStalled | asyncio.CancelledError)
            if exchange.stop is None or not isinstance(error, ModelError):
                raise  # after a stop, only the server's count is lost
        finally:
            usage = self._usage(request) if began else Usage()
            if began:
                paid_at, written = "" if self._embedded else url, exchange.cache_write_tokens
                meter.add(ModelCall(paid_at, self._model, usage, self._stated_model, written))
        text = await self._end_message(cut_off=exchange.stop == "length")
        stop = exchange.stop or self._unstated_stop(text)
        self.accepted = True
        return self._response(text, self._calls(stop), stop, usage)

    def _usage(self, request: Request) -> Usage:
        """Return the server's counts, with an estimate for any that it has not finished giving."""
        exchange, stated = self._exchange, self._exchange.usage
        if exchange.stop and stated.total_tokens:
            return stated
        written = self._text_bytes + exchange.reasoning_bytes
        written += sum(byte_length(call.arguments) for call in exchange.calls)
        return Usage(
            stated.input_tokens or request.overhead + estimate_tokens(request.messages),
            max(stated.output_tokens, written // BYTES_PER_TOKEN),
            stated.cached_tokens,
        )

    async def _read_event(self, event: Json) -> None:
        self._stated_model = self._stated_model or _stated_model(event)
        pieces = self._exchange.read(event)
        while True:
            try:
                piece = next(pieces, None)
            except (AttributeError, LookupError, TypeError, ValueError) as error:
                raise garbled(repr(error)) from error
            if piece is None:
                return
            if isinstance(piece, NextMessage):
                text = await self._end_message()
                await self._listen(self._response(text, [], "done", Usage()))
            elif isinstance(piece, str):
                self._deltas += piece
                self._text_bytes += byte_length(piece)

    async def _flush(self, last: bool = False) -> None:
        delta, self._deltas = self._deltas, ""
        if not last and "\ud800" <= delta[-1:] <= "\udbff":  # half of a surrogate pair
            delta, self._deltas = delta[:-1], delta[-1]
        delta = repair_surrogates(delta)
        for start in range(0, len(delta), SCAN_CHARS):
            if start:  # a whole answer may have come at once, and other chats must go on meanwhile
                await asyncio.sleep(0)
            await self._scan(delta[start : start + SCAN_CHARS])

    async def _scan(self, delta: str) -> None:
        scanner = self._scanner
        knew, text = scanner.began_inside, scanner.feed(delta)
        if scanner.began_inside and not knew:
            self._pieces.clear()
            await self._listen(Restart())
        await self._emit(text)

    async def _emit(self, text: str) -> None:
        if text:
            self.accepted = True
            self._pieces.append(text)
            await self._listen(text)

    async def _end_message(self, cut_off: bool = False) -> str:
        await self._flush(last=True)
        scanner = self._scanner
        await self._emit(scanner.finish(cut_off, self._exchange.reasoned))
        text = "".join(self._pieces)
        if text or scanner.began_inside:  # a response without text shows neither
            self._server.begins_inside_reasoning = scanner.began_inside
        self._written_calls += scanner.calls
        self._scanner, self._pieces = TextScanner(self._tools), []
        return text

    def _unstated_stop(self, text: str) -> Stop:
        """Infer why a stream ended that gave no reason. Raises if nothing of it is usable."""
        exchange = self._exchange
        calls = [*exchange.calls, *self._written_calls]
        if not (text or calls) or any(parse_arguments(it.arguments) is None for it in calls):
            raise ModelError(BROKE_OFF, "transient")
        last = "." if calls else text[-1]
        if exchange.part_open or last in " ,":
            return "broken"
        return "unfinished" if last.isalnum() else "done"

    def _response(self, text: str, calls: list[ToolCall], stop: Stop, usage: Usage) -> Response:
        exchange = self._exchange
        native = repair_surrogates(exchange.native(text))
        if Need.FRESH_REASONING in exchange.needs:
            native[FRESH] = True
        return Response(
            text, calls, native, stop, usage, self._model, exchange.phase, refused=exchange.refused
        )

    def _calls(self, stop: Stop) -> list[ToolCall]:
        made = self._exchange.calls
        # A server that parses a call may leave its markup in the text as well.
        names = {call.name for call in made}
        written = [it for it in self._written_calls if not made or it.name not in {"", *names}]
        calls: dict[str, ToolCall] = {}
        for partial in (*made, *written):
            call_id, name, arguments = repair_surrogates(
                (str(partial.id), str(partial.name), partial.arguments)
            )
            if not call_id or call_id in calls:
                call_id = f"call_{secrets.token_hex(8)}"
            # No arguments means none are needed, unless the token cap got there first.
            arguments = arguments or ("" if stop == "length" else "{}")
            calls[call_id] = ToolCall(call_id, name, arguments)
        return list(calls.values())


def _stated_model(event: Json) -> str:
    """The model's name in an event of any protocol, if it is fit to be kept."""
    holder = event.get("message") or event.get("response") or event
    name = holder.get("model") if isinstance(holder, dict) else None
    return name if isinstance(name, str) and len(name) <= 200 and name.isprintable() else ""
