"""The chat API as a platform: each request is a chat of its own, until it is answered."""

import asyncio
import hashlib
import hmac
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from aiohttp import web

from adapters.api import Settings
from adapters.api.completion import MODEL, Completion
from adapters.api.wire import ApiError, parse
from adapters.base import Intake
from adapters.errors import PlatformError, Unreachable
from adapters.local import APPENDING, LocalAdapter
from adapters.types import Attachment, Place, Role, SendRequest, TurnEnd

BODY_BYTES = 16 * 2**20
OPEN_REQUESTS = 1024


class ApiAdapter(LocalAdapter):
    """Serves `/v1`, and passes what the gateway sends to the request that it belongs to."""

    abilities = replace(APPENDING, download_bytes=BODY_BYTES)

    def __init__(self, settings: Settings) -> None:
        self._keys = settings.keys
        self._open: dict[str, Completion] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def reconfigure(self, settings: Settings) -> None:
        self._keys = settings.keys

    def routes(self, intake: Intake) -> Sequence[web.RouteDef]:
        return [web.route("*", "/v1/{path:.*}", partial(self._serve, intake))]

    async def _serve(self, intake: Intake, request: web.Request) -> web.StreamResponse:
        try:
            who = self._authenticate(request)
            model = {"id": MODEL, "object": "model", "created": 0, "owned_by": "sluice"}
            match request.method, request.match_info["path"].rstrip("/").split("/"):
                case "POST", ["chat", "completions"]:
                    # In a thread, since the images of a full body take a tenth of a second.
                    chat_request = await asyncio.to_thread(parse, await _read(request))
                    return await self._answer(request, Completion(intake, chat_request, *who))
                case "GET", ["models"]:
                    return web.json_response({"object": "list", "data": [model]})
                case "GET", ["models", name] if name == MODEL:
                    return web.json_response(model)
            raise ApiError(404, "not_found", "Try POST /v1/chat/completions or GET /v1/models.")
        except ApiError as error:
            return error.response()
        except ConnectionError:
            return web.Response(status=499)  # nobody is left to read it

    def _authenticate(self, request: web.Request) -> tuple[str, Role]:
        """Return the sender's id and role. The id is a digest, so that no key is stored."""
        scheme, _, key = request.headers.get("Authorization", "").partition(" ")
        given = _digest(key.strip())
        for entry in self._keys if scheme.lower() == "bearer" else ():
            if entry.key and hmac.compare_digest(_digest(entry.key), given):
                return f"key-{given[:12]}", entry.role
        raise ApiError(401, "invalid_api_key", "Send a valid key as a Bearer token.")

    async def _answer(self, request: web.Request, completion: Completion) -> web.StreamResponse:
        if len(self._open) >= OPEN_REQUESTS:
            raise ApiError(503, "overloaded", "Too many requests are open. Try again shortly.")
        self._open[completion.place.chat] = completion
        try:
            await asyncio.shield(self._track(completion.start()))
            return await (
                completion.stream(request)
                if completion.chat_request.stream
                else completion.respond()
            )
        finally:
            del self._open[completion.place.chat]
            if completion.pending:
                self._track(completion.command("/stop"))

    def _track(self, task: asyncio.Task[None]) -> asyncio.Task[None]:
        """Keep a reference to a task that may outlive its request, so that `close` can wait."""
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def _completion(self, chat: str) -> Completion:
        if chat not in self._open:
            raise Unreachable("the request has ended")
        return self._open[chat]

    async def listen(self, intake: Intake) -> None:
        intake.report_connected()
        await asyncio.Future()  # requests come through `routes`

    async def edit(self, place: Place, message: str, request: SendRequest) -> None:
        completion = self._completion(place.chat)
        if request.buttons:  # the protocol has no way to ask, and the last button is the refusal
            self._track(completion.command(request.buttons[-1].command))
        else:
            completion.show(message, request)

    async def delete(self, place: Place, message: str) -> None:
        """Do nothing, since what has been streamed cannot be taken back."""

    async def download(self, attachment: Attachment, limit: int) -> bytes:
        chat, _, number = attachment.ref.partition("/")
        _, data = self._completion(chat).chat_request.images[int(number)]
        if len(data) > limit:
            raise PlatformError(f"the image is larger than {limit} bytes")
        return data

    async def end_turn(self, place: Place, end: TurnEnd) -> None:
        if completion := self._open.get(place.chat):
            completion.end(end)

    async def close(self) -> None:
        for completion in self._open.values():
            completion.fail(ApiError(502, "turn_failed", "Sluice stopped before the turn ended."))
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
