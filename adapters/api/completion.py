"""Collects what the gateway sends for one request, and writes it as OpenAI's response."""

import asyncio
import secrets
import time
from collections import Counter
from collections.abc import AsyncIterator
from typing import Any

import msgspec
from aiohttp import web

from adapters.api.wire import ApiError, ChatRequest, refusal
from adapters.base import Intake, IntakeError
from adapters.local import PendingTurns, Transcript
from adapters.types import Attachment, Inbound, Place, Role, SendRequest, TurnEnd

MODEL = "sluice"
KEEP_ALIVE_SECONDS = 10.0
_INTERNAL_REF = "unasked"  # the `ref` of a command that the client did not send
_STREAM_HEADERS = {
    "Content-Type": "text/event-stream",
    "Cache-Control": "no-cache",
    "X-Accel-Buffering": "no",
}


class Completion:
    """One open request, from its message to the end of the last turn that it causes."""

    def __init__(self, intake: Intake, chat_request: ChatRequest, sender: str, role: Role) -> None:
        self.place = Place(secrets.token_hex(12))
        self.chat_request = chat_request
        self.pending = PendingTurns()
        self._intake, self._sender, self._role = intake, sender, role
        self._created = int(time.time())
        self._in_order = asyncio.Lock()
        self._changed = asyncio.Event()
        self._transcript = Transcript()
        self._unsent = ""
        self._segments: list[Any] = []
        self._usage: Counter[str] = Counter()
        self._error: ApiError | None = None
        self._refused = False

    def start(self) -> asyncio.Task[None]:
        """Submit the request's message to the gateway."""
        attachments = tuple(
            Attachment("image", f"{self.place.chat}/{number}", mime=mime, size=len(data))
            for number, (mime, data) in enumerate(self.chat_request.images)
        )
        return self._submit(
            self.chat_request.text, attachments=attachments, history=self.chat_request.history
        )

    def command(self, text: str) -> asyncio.Task[None]:
        """Submit a command in the client's name. The reply to it is left out of the response."""
        return self._submit(text, ref=_INTERNAL_REF)

    def _submit(self, text: str, **extras: Any) -> asyncio.Task[None]:
        """Hand a message in from a task of its own, which a client that leaves cannot cancel."""
        self.pending.message_sent()
        inbound = Inbound(
            id=secrets.token_hex(12),
            place=self.place,
            sender=self._sender,
            role=self._role,
            text=text,
            at=time.time(),
            **extras,
        )
        return asyncio.create_task(self._accept(inbound))

    async def _accept(self, inbound: Inbound) -> None:
        try:
            async with self._in_order:
                await self._intake.accept([inbound])
        except IntakeError:
            self.fail(ApiError(503, "unavailable", "Sluice cannot store messages right now."))

    def fail(self, error: ApiError) -> None:
        self._error, self.pending = error, PendingTurns()
        self._changed.set()

    def show(self, message: str, request: SendRequest) -> None:
        """Add a message to the response. Progress lines are left out."""
        if request.surface != "progress" and request.reply_to != _INTERNAL_REF:
            self._unsent += self._transcript.add(message, request)
            self._changed.set()

    def end(self, end: TurnEnd) -> None:
        """Take in a turn's result, usage and error."""
        self._unsent += self._transcript.release(end.error)
        if end.result:
            self._segments += end.result["content_segments"]
            self._usage.update(end.result["usage"])
            self._error, self._refused = None, False  # the latest turn decides
        if end.error:
            failure = ApiError(502, "turn_failed", end.error)
            self._error = failure if end.result else refusal(end)
            # If it was our /deny that a limit refused, the turn would wait in vain.
            self._refused = not end.result
        self.pending.turn_ended(end)
        self._changed.set()

    async def _pieces(self) -> AsyncIterator[str]:
        """Yield the text as it comes, and "" after each silence. A failure raises `ApiError`."""
        while self._unsent or (self.pending and not self._refused):
            if self._unsent:
                piece, self._unsent = self._unsent, ""
                yield piece
                continue
            self._changed.clear()
            try:
                async with asyncio.timeout(KEEP_ALIVE_SECONDS):
                    await self._changed.wait()
            except TimeoutError:
                yield ""
        if self._error:
            if self._segments:  # what was said before the failure is not lost with it
                self._error.body["content_segments"] = self._segments
            raise self._error

    async def respond(self) -> web.Response:
        """Wait for all of the answer, and return it as one JSON body."""
        text = "".join([piece async for piece in self._pieces()])
        choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        body = self._body("chat.completion", choice) | self._usage_body()
        return web.json_response(body | {"content_segments": self._segments})

    async def stream(self, request: web.Request) -> web.StreamResponse:
        """Write the answer as server-sent events."""
        response = web.StreamResponse(headers=_STREAM_HEADERS)

        async def write(data: bytes) -> None:
            if not response.prepared:  # late, so that an early error gets its own status
                await response.prepare(request)
                await response.write(_event(self._chunk({"role": "assistant", "content": ""})))
            await response.write(data)

        try:
            async for piece in self._pieces():
                await write(_event(self._chunk({"content": piece})) if piece else b": waiting\n\n")
        except ApiError as error:
            if not response.prepared:
                raise
            await write(_event(error.body))
            return response
        await write(_event(self._chunk({}, "stop") | {"content_segments": self._segments}))
        if self.chat_request.include_usage:
            await write(_event(self._chunk({}) | {"choices": []} | self._usage_body()))
        await write(b"data: [DONE]\n\n")
        return response

    def _chunk(self, delta: dict[str, str], finish: str | None = None) -> dict[str, Any]:
        return self._body("chat.completion.chunk", {"delta": delta, "finish_reason": finish})

    def _body(self, kind: str, choice: dict[str, Any]) -> dict[str, Any]:
        return {
            "id": f"chatcmpl-{self.place.chat}",
            "object": kind,
            "created": self._created,
            "model": MODEL,
            "choices": [{"index": 0, **choice}],
        }

    def _usage_body(self) -> dict[str, Any]:
        read, written = self._usage["input_tokens"], self._usage["output_tokens"]
        usage = {
            "prompt_tokens": read,
            "completion_tokens": written,
            "total_tokens": read + written,
            "prompt_tokens_details": {"cached_tokens": self._usage["cached_tokens"]},
        }
        return {"usage": usage}


def _event(body: object) -> bytes:
    return b"data: " + msgspec.json.encode(body) + b"\n\n"
