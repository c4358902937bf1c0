"""Posts a request and reads the server-sent events that answer it."""

import asyncio
import contextlib
import io
import json
import time
from collections.abc import AsyncGenerator
from functools import partial

import aiohttp
import msgspec

from agent.providers.base import Json
from agent.providers.errors import (
    ModelError,
    ModelStalled,
    ModelUnreachable,
    raise_if_error,
    refusal,
)

DONE = "done"  # the type of the event that stands for `data: [DONE]`
MAX_BYTES = 64 * 2**20
KEEP_ALIVE_PATIENCE = 5  # times the timeout, for a server that sends only signs of life
# A pool may hold several closed sockets. One that fails later than this had taken the request.
STALE_SOCKETS, STALE_SECONDS = 3, 2
_LAST_EVENTS = (DONE, "message_stop", "response.completed", "response.incomplete")
# From so many open streams on, each is read once in so many seconds. A preview needs no more.
BEATS = ((64, 0.5), (32, 0.25), (16, 0.125))

_open: set[aiohttp.ClientResponse] = set()


async def post(
    http: aiohttp.ClientSession, url: str, headers: dict[str, str], body: bytes, timeout: float
) -> AsyncGenerator[Json | None, None]:
    """Yield each event, and None before waiting for more. Every failure is a `ModelError`."""
    try:
        async with contextlib.AsyncExitStack() as stack:
            # `sock_read` does not cover a server that accepts and never reads.
            async with asyncio.timeout(timeout):
                response = await _send(http, url, headers, body, timeout)
            await stack.enter_async_context(response)
            if response.status != 200:
                text = (await _read_start(response)).decode(errors="replace")
                raise refusal(response.status, response.headers, text)
            _open.add(response)
            stack.callback(_open.discard, response)
            async with contextlib.aclosing(_events(response, timeout)) as events:
                async for event in events:
                    yield event
    except aiohttp.ConnectionTimeoutError as error:
        raise ModelUnreachable("The connection to the model provider timed out.") from error
    except TimeoutError as error:
        raise ModelStalled("The model stopped responding.") from error
    except aiohttp.ClientSSLError as error:
        raise ModelError("The model provider's TLS certificate was not accepted.") from error
    except (ValueError, aiohttp.NonHttpUrlClientError) as error:
        raise ModelError("The model's base_url or api_key is malformed.") from error
    except (aiohttp.ClientError, OSError) as error:
        sentence = "The connection to the model provider failed."
        raise ModelUnreachable(sentence, str(error)) from error


async def _send(
    http: aiohttp.ClientSession, url: str, headers: dict[str, str], data: bytes, timeout: float
) -> aiohttp.ClientResponse:
    """Post the request, and repeat it at once if a kept-alive socket turns out to be closed.

    A server may close one just as it is used again, as llama.cpp does, and that is no failure.
    """
    send = partial(
        http.post,
        url,
        headers=headers | {"Content-Type": "application/json"},
        timeout=aiohttp.ClientTimeout(sock_connect=10, sock_read=timeout),
        allow_redirects=False,
    )
    for _ in range(STALE_SOCKETS):
        began = time.monotonic()
        try:
            return await send(data=io.BytesIO(data))  # which aiohttp writes piece by piece
        except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError, ConnectionError) as error:
            never_connected = isinstance(error, aiohttp.ClientConnectorError)
            if never_connected or time.monotonic() - began > STALE_SECONDS:
                raise
    return await send(data=io.BytesIO(data))


def garbled(detail: str) -> ModelError:
    """Make the error for a response that cannot be parsed, which is worth a retry."""
    return ModelError("The model provider's answer could not be read.", "transient", detail)


async def _read_start(response: aiohttp.ClientResponse) -> bytes:
    try:
        return await response.content.readexactly(2**16)
    except asyncio.IncompleteReadError as short:
        return short.partial


async def _events(
    response: aiohttp.ClientResponse, timeout: float
) -> AsyncGenerator[Json | None, None]:
    frames = _Frames(whole=response.content_type == "application/json")
    last_event_at = time.monotonic()
    while True:
        chunk = await response.content.readany()
        for data in frames.feed(chunk):
            event = _decode(data)
            if event.get("type") == "ping":
                continue
            yield event
            last_event_at = time.monotonic()
            if event.get("type") in _LAST_EVENTS:
                # A connection is reused only if read to its end, which some servers never send.
                with contextlib.suppress(TimeoutError, aiohttp.ClientError):
                    async with asyncio.timeout(0.1):
                        await response.content.readany()
                return
        if not chunk:
            return
        if response.content.total_bytes > MAX_BYTES:
            raise ModelError("The model's answer was too large to read.")
        if time.monotonic() - last_event_at > timeout * KEEP_ALIVE_PATIENCE:
            raise TimeoutError
        yield None
        await _throttle(response)


async def _throttle(response: aiohttp.ClientResponse) -> None:
    """Make a busy process read all its streams at the same ticks, since waking is what costs."""
    transport = response.connection and response.connection.transport
    beat = next((seconds for streams, seconds in BEATS if len(_open) >= streams), 0)
    if beat and transport:
        transport.pause_reading()
        try:
            await asyncio.sleep(-time.monotonic() % beat)
        finally:
            transport.resume_reading()


def _decode(data: bytes) -> Json:
    if data == b"[DONE]":
        return {"type": DONE}
    try:
        event = msgspec.json.decode(data)
    except ValueError:
        try:  # msgspec refuses lone surrogates, which a delta that splits an emoji has
            event = json.loads(data.decode(errors="replace"))
        except ValueError as error:
            raise garbled(str(error)) from error
    if isinstance(event, list) and event:
        event = event[0]  # Gemini wraps errors in an array
    if not isinstance(event, dict):
        raise garbled("an event is not a JSON object")
    raise_if_error(event)
    return event


class _Frames:
    """Cuts a body into the data of its events. An empty chunk ends the body."""

    def __init__(self, whole: bool) -> None:
        self._whole = whole  # the server says that it ignored `stream`
        self._rest = bytearray()
        self._data: list[bytes] = []

    def feed(self, chunk: bytes) -> list[bytes]:
        self._rest += chunk
        if self._whole and self._rest.lstrip()[:1] in b"{[":
            return [] if chunk else [bytes(self._rest)]
        if chunk and b"\n" not in chunk:
            return []
        *lines, rest = bytes(self._rest if chunk else self._rest + b"\n\n").split(b"\n")
        self._rest = bytearray(rest)
        frames = []
        for line in lines:
            if line.startswith(b"data:"):
                self._data.append(line[5:].strip())
            elif not line.strip():
                frames.append(b"\n".join(self._data).strip())
                self._data.clear()
        return [frame for frame in frames if frame]
