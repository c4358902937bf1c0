"""The values that a conversation is made of."""

from __future__ import annotations

import secrets
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Literal
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct

# A message in OpenAI's chat format, as plain JSON data. Two keys are Sluice's own and never reach
# a model as they are: `native` holds what only the model may see again (reasoning, signatures,
# plugins' context), and `images` holds data URLs. `content` is always a string.
Message = dict[str, Any]
ToolOutcome = Literal["ok", "error", "denied", "unknown"]

BYTES_PER_TOKEN = 3  # fewer than is usual, so that estimates err on the high side
IMAGE_TOKENS = 1000
OUTCOME_UNKNOWN = (
    '{"error": "outcome unknown: this call was interrupted and may or may not have run. '
    'Check before you repeat it."}'
)


class Keyed:
    """Lets a dataclass's fields be read by key too."""

    __slots__ = ()
    __dataclass_fields__: ClassVar[dict[str, Any]]

    def keys(self) -> list[str]:
        return [each.name for each in fields(self)]

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __getitem__(self, key: str) -> Any:
        if key not in self.keys():
            raise KeyError(key)
        return getattr(self, key)

    def get(self, key: str, default: Any = None) -> Any:
        return getattr(self, key) if key in self.keys() else default


@dataclass(frozen=True, slots=True)
class Usage(Keyed):
    """The tokens that one or more model calls took."""

    input_tokens: int = 0  # cached ones included
    output_tokens: int = 0
    cached_tokens: int = 0

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_tokens + other.cached_tokens,
        )


class ModelCall(Struct, frozen=True):
    """One request that a server began to work on, and what it took."""

    url: str  # empty for the embedded model
    asked: str  # the model's name in the request
    usage: Usage
    stated: str = ""  # its name in the response
    cache_write_tokens: int = 0  # this and `audio_tokens` are among the input tokens
    audio_tokens: int = 0
    seconds: float = 0  # of a recording

    @property
    def model(self) -> str:
        """The name of the model that answered.

        A local server may state a file's path, so there it is the name that was asked for.
        """
        return self.stated if self.stated and self.url.startswith("https://") else self.asked

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""


class Meter:
    """Collects what model calls take, failed and cancelled ones too, until it is accounted for."""

    def __init__(self) -> None:
        self.calls: dict[str, ModelCall] = {}  # by an id, until a ledger has them
        self._usage = Usage()

    def add(self, call: ModelCall) -> None:
        # Ids that grow with time are the cheapest to index.
        self.calls[f"{time.time_ns() // 10**6:x}{secrets.token_hex(8)}"] = call
        self._usage += call.usage

    def take(self) -> Usage:
        """Return the tokens that were added since the last time, for a turn's own count."""
        usage, self._usage = self._usage, Usage()
        return usage


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A model's request to run one tool."""

    id: str
    name: str
    arguments: str  # as the model wrote them, which may not be JSON


@dataclass(frozen=True, slots=True)
class ContentSegment(Keyed):
    """The text of one model response, as cleared."""

    content: str
    had_tool_calls: bool
    tool_call_count: int = 0
    tool_names: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class ToolCallRecord(Keyed):
    """A finished tool call, as a `ConversationResult` lists it."""

    name: str
    arguments: Any  # parsed, or the model's own text if that is not JSON
    outcome: ToolOutcome
    duration: float  # seconds


def calls_of(message: Message) -> list[ToolCall]:
    """Return the tool calls of an assistant's message, and none for any other."""
    return [
        ToolCall(call["id"], call["function"]["name"], call["function"]["arguments"])
        for call in message.get("tool_calls") or ()
    ]


def with_context(message: Message) -> Message:
    """Return a user's message as the model reads it, with what plugins added to it."""
    if context := context_of(message):
        text = "\n\n".join(filter(None, (message["content"], context)))
        return user_message(text, message.get("images", ()))
    return message


def context_of(message: Message) -> str:
    """Return what only the model sees after a user's message: plugins' context and the time."""
    context: str = message.get("native", {}).get("context", "")
    return context


def parse_arguments(arguments: str) -> dict[str, Any] | None:
    """Parse a call's arguments. Return None if the model did not write a JSON object."""
    try:
        return msgspec.json.decode(arguments, type=dict)
    except (ValueError, RecursionError):
        return None


def assistant_message(
    content: str, calls: Sequence[ToolCall] = (), native: dict[str, Any] | None = None
) -> Message:
    message: Message = {"role": "assistant", "content": content}
    if calls:
        message["tool_calls"] = [
            {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}}
            for c in calls
        ]
    if native:
        message["native"] = native
    return message


def user_message(content: str, images: Sequence[str] = ()) -> Message:
    message: Message = {"role": "user", "content": content}
    if images:
        message["images"] = list(images)
    return message


def tool_message(
    call: ToolCall, content: str, outcome: ToolOutcome, images: Sequence[str] = ()
) -> Message:
    message = user_message(content, images) | {"role": "tool", "tool_call_id": call.id}
    if outcome != "ok":
        message["native"] = {"is_error": True}
    return message


def byte_length(text: str) -> int:
    """Return a text's size in UTF-8. A delta may hold half of a surrogate pair."""
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def characters_in(text: str, size: int) -> int:
    """Return about how many characters of a text make up `size` bytes."""
    return size * len(text) // max(byte_length(text), 1)


def estimate_tokens(history: Sequence[Message]) -> int:
    """Estimate a history's size. It errs on the high side."""
    total = 0
    for message in history:
        size = byte_length(message["content"])
        if native := message.get("native"):
            size += byte_length(native.get("context", ""))
        if calls := message.get("tool_calls"):
            size += sum(byte_length(call["function"]["arguments"]) for call in calls)
        if "images" in message:
            total += IMAGE_TOKENS * len(message["images"])
        total += 4 + size // BYTES_PER_TOKEN
    return total
