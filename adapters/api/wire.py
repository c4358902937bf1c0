"""OpenAI's request and error formats."""

import base64
import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import msgspec
from aiohttp import web
from msgspec import Meta, Struct

from adapters.types import TurnEnd

_DATA_URL = re.compile(r"data:(image/[\w.+-]+);base64,")
_CLIENT_PROMPT = "The user's chat application adds these preferences:\n\n"
_TYPES = {401: "authentication_error", 429: "rate_limit_error"}
_LIMITS = {"messages": "rate_limit_exceeded", "tokens": "insufficient_quota"}


class ApiError(Exception):
    """An error response in OpenAI's format."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        kind = _TYPES.get(status, "server_error" if status >= 500 else "invalid_request_error")
        error = {"message": message, "type": kind, "param": None, "code": code}
        self.body: dict[str, object] = {"error": error}

    def response(self) -> web.Response:
        # OpenAI's clients repeat a request after a 429 or 5xx, which could run its tools again.
        headers = {"x-should-retry": "true" if self.status == 503 else "false"}
        if self.status == 401:
            headers["WWW-Authenticate"] = "Bearer"
        return web.json_response(self.body, status=self.status, headers=headers)


def refusal(end: TurnEnd) -> ApiError:
    """Return the error for a message that the gateway refused before any model ran."""
    code = _LIMITS.get(end.limit)
    return ApiError(429, code, end.error) if code else ApiError(400, "message_refused", end.error)


class _ImageUrl(Struct):
    url: str


class _Part(Struct):
    type: Literal["text", "image_url"]
    text: str = ""
    image_url: _ImageUrl | str = ""


class _ChatMessage(Struct):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[_Part] | None = None

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "\n".join(part.text for part in self.content if part.type == "text")
        return self.content or ""

    @property
    def images(self) -> list[str]:
        parts = self.content if isinstance(self.content, list) else []
        images = (part.image_url for part in parts if part.type == "image_url")
        return [image if isinstance(image, str) else image.url for image in images]


class _StreamOptions(Struct):
    include_usage: bool | None = None


class _Body(Struct):
    """Other fields are ignored: the operator chooses the model, its options and its tools."""

    messages: Annotated[list[_ChatMessage], Meta(min_length=1, max_length=10_000)]
    stream: bool | None = None
    stream_options: _StreamOptions | None = None
    n: Annotated[int, Meta(ge=1, le=1)] | None = None


@dataclass(frozen=True, slots=True)
class ChatRequest:
    """A request body's last user message, with the messages before it as history."""

    text: str
    images: list[tuple[str, bytes]]  # MIME type and content
    history: tuple[dict[str, Any], ...]
    stream: bool
    include_usage: bool


def parse(data: bytes) -> ChatRequest:
    """Read a request body, or raise an `ApiError` that says what is wrong with it."""
    try:
        body = msgspec.json.decode(data.decode("utf-8-sig"), type=_Body)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise _invalid(f"The body is not a valid chat request: {error}") from None
    spoken = [message for message in body.messages if message.role not in ("system", "developer")]
    if any(message.role in ("tool", "function") for message in spoken):
        raise _invalid("Tools run on the server, so `messages` cannot have tool results.")
    last = spoken[-1] if spoken else None
    if last is None or last.role != "user" or not (last.text.strip() or last.images):
        raise _invalid("`messages` must end with a user message that has text or an image.")
    earlier = (_history_message(message) for message in body.messages if message is not last)
    return ChatRequest(
        text=last.text,
        images=[_image(url) for url in last.images],
        history=tuple(each for each in earlier if each["content"].strip() or "images" in each),
        stream=bool(body.stream),
        include_usage=bool(body.stream_options and body.stream_options.include_usage),
    )


def _history_message(message: _ChatMessage) -> dict[str, Any]:
    if message.role == "assistant":
        return {"role": "assistant", "content": message.text}
    if message.role != "user":  # a client speaks with a user's authority, not the operator's
        return {"role": "user", "content": message.text and _CLIENT_PROMPT + message.text}
    for url in message.images:
        _image(url)
    images = {"images": message.images} if message.images else {}
    return {"role": "user", "content": message.text, **images}


def _image(url: str) -> tuple[str, bytes]:
    if not (head := _DATA_URL.match(url)):
        raise _invalid("An image must be inline, as data:image/...;base64,... No URL is fetched.")
    try:
        return head[1], base64.b64decode(url[head.end() :], validate=True)
    except ValueError:
        raise _invalid("An image's data is not valid base64.") from None


def _invalid(message: str) -> ApiError:
    return ApiError(400, "invalid_request", message)
