"""The chat API as a platform: each request is a chat of its own, until it is answered."""

import asyncio
import hashlib
import hmac
from collections.abc import Sequence
from functools import partial

from aiohttp import web

from adapters.api import Settings
from adapters.api.exchange import MODEL, Exchange
from adapters.api.wire import ApiError, parse
from adapters.base import Abilities, Intake
from adapters.errors import PlatformError, Unreachable
from adapters.transcript import Local
from adapters.types import Attachment, Place, Role, SendRequest, TurnEnd

BODY_BYTES = 16 * 2**20
OPEN_REQUESTS = 1024


class Api(Local):
    abilities = Abilities(
        local=True, live="append", delivers_later=False, download_bytes=BODY_BYTES
    )

    def __init__(self, settings: Settings) -> None:
        self._keys = settings.keys
        self._open: dict[str, Exchange] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def reconfigure(self, settings: Settings) -> None:
        self._keys = settings.keys

    def routes(self, intake: Intake) -> Sequence[web.RouteDef]:
        return [web.route("*", "/v1/{path:.*}", partial(self._serve, intake))]

    async def _serve(self, intake: Intake, request: web.Request) -> web.StreamResponse:
        try:
            who = self._identify(request)
            model = {"id": MODEL, "object": "model", "created": 0, "owned_by": "sluice"}
            match request.method, request.match_info["path"].rstrip("/").split("/"):
                case "POST", ["chat", "completions"]:
                    question = parse(await _read(request))
                    return await self._answer(request, Exchange(intake, question, *who))
                case "GET", ["models"]:
                    return web.json_response({"object": "list", "data": [model]})
                case "GET", ["models", name] if name == MODEL:
                    return web.json_response(model)
            raise ApiError(404, "not_found", "Try POST /v1/chat/completions or GET /v1/models.")
        except ApiError as error:
            return error.response()
        except ConnectionError:
            return web.Response(status=499)  # nobody is left to read it

    def _identify(self, request: web.Request) -> tuple[str, Role]:
        scheme, _, key = request.headers.get("Authorization", "").partition(" ")
        given = _digest(key.strip())
        for entry in self._keys if scheme.lower() == "bearer" else ():
            if entry.key and hmac.compare_digest(_digest(entry.key), given):
                return f"key-{given[:12]}", entry.role
        raise ApiError(401, "invalid_api_key", "Send a valid key as a Bearer token.")

    async def _answer(self, request: web.Request, exchange: Exchange) -> web.StreamResponse:
        if len(self._open) >= OPEN_REQUESTS:
            raise ApiError(503, "overloaded", "Too many requests are open. Try again shortly.")
        self._open[exchange.place.chat] = exchange
        try:
            await asyncio.shield(self._keep(exchange.ask()))
            return await (
                exchange.stream(request) if exchange.question.stream else exchange.whole()
            )
        finally:
            del self._open[exchange.place.chat]
            if exchange.waiting:
                self._keep(exchange.command("/stop"))

    def _keep(self, task: asyncio.Task[None]) -> asyncio.Task[None]:
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def _exchange(self, chat: str) -> Exchange:
        if chat not in self._open:
            raise Unreachable("the request has ended")
        return self._open[chat]

    async def listen(self, intake: Intake) -> None:
        intake.heard()
        await asyncio.Future()  # requests come through `routes`

    async def edit(self, place: Place, message: str, parcel: SendRequest) -> None:
        exchange = self._exchange(place.chat)
        if parcel.buttons:  # the protocol has no way to ask, and the last button is the refusal
            self._keep(exchange.command(parcel.buttons[-1].command))
        else:
            exchange.show(message, parcel)

    async def delete(self, place: Place, message: str) -> None:
        """What has been streamed stays."""

    async def download(self, attachment: Attachment, limit: int) -> bytes:
        chat, _, number = attachment.ref.partition("/")
        _, data = self._exchange(chat).question.images[int(number)]
        if len(data) > limit:
            raise PlatformError(f"the image is larger than {limit} bytes")
        return data

    async def end_turn(self, place: Place, end: TurnEnd) -> None:
        if exchange := self._open.get(place.chat):
            exchange.end(end)

    async def close(self) -> None:
        for exchange in self._open.values():
            exchange.fail(ApiError(502, "turn_failed", "Sluice stopped before the turn ended."))
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=1)


def _digest(key: str) -> str:
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()


async def _read(request: web.Request) -> bytes:
    try:
        return await request.clone(client_max_size=BODY_BYTES).read()
    except web.HTTPRequestEntityTooLarge:
        raise ApiError(413, "too_large", f"The body is over {BODY_BYTES >> 20} MiB.") from None
    except web.RequestPayloadError:
        raise ApiError(400, "invalid_request", "The body's encoding is broken.") from None
