"""What goes to a model and what comes back, whatever the protocol."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, TypeVar

import msgspec
from msgspec import Struct

from agent.messages import BYTES_PER_TOKEN, Message, ToolCall, Usage, estimate_tokens
from agent.providers.needs import Need, Needs
from agent.settings import ModelEntry

T = TypeVar("T")
Json = dict[str, Any]
# The last two are for a stream that closed cleanly and gave no reason: "broken" if more was
# plainly due, and "unfinished" if its text only lacks a full stop.
Stop = Literal["done", "length", "filtered", "paused", "broken", "unfinished"]
Phase = Literal["", "commentary", "final_answer"]  # empty where the protocol does not say


class Request(Struct, frozen=True):
    """What a model is asked, in no protocol's form."""

    system: str
    messages: Sequence[Message]
    tools: Sequence[Json] = ()
    catch_calls: bool = False  # take calls that are written as text out of it, even without tools

    @property
    def overhead(self) -> int:
        """The estimated tokens of all but its messages."""
        return len(msgspec.json.encode([self.system, self.tools])) // BYTES_PER_TOKEN


async def off_loop_if_large(request: Request, work: Callable[[], T]) -> T:
    """Do work that grows with a request. For a small one, a thread would cost more than it."""
    messages = request.messages
    is_large = len(messages) > 1000 or any(message.get("images") for message in messages)
    if is_large or estimate_tokens(messages) > 50_000:
        return await asyncio.to_thread(work)
    return work()


class Restart(Struct, frozen=True):
    """Tells a listener to discard the text that has streamed so far."""


class Response(Struct, frozen=True):
    """One whole message from a model."""

    text: str  # without reasoning
    calls: list[ToolCall]
    native: Json
    stop: Stop
    usage: Usage
    model: str
    phase: Phase = ""
    prompt_cut: bool = False  # the server read only a part of the request, and gave no error
    refused: bool = False  # the server marked the text as a refusal


# A listener gets text as it streams. A `Response` is commentary that ended with more to follow.
StreamItem = str | Restart | Response
Listener = Callable[[StreamItem], Awaitable[None]]


async def ignore_stream(_: StreamItem) -> None:
    pass


class PartialCall(Struct):
    """A tool call whose parts are still arriving."""

    id: str = ""
    name: str = ""
    arguments: str = ""
    native: Any = None


class NextMessage(Struct, frozen=True):
    """Marks the end of one message inside a response that goes on with another."""


@dataclass(slots=True)
class ModelExchange(ABC):
    """One request and its streamed response in one protocol. It does no I/O."""

    protocol: ClassVar[str]
    token_cap_keys: ClassVar[tuple[str, ...]]  # by which `extra_body` can name one; the first wins

    entry: ModelEntry
    needs: Needs  # what this server's refusals have taught
    calls: list[PartialCall] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    cache_write_tokens: int = 0  # among those of the input
    reasoned: bool = False  # whether reasoning came in a field of its own
    reasoning_bytes: int = 0  # how much of it has streamed
    refused: bool = False  # whether text came in the field for refusals
    phase: Phase = ""  # of the message under way
    part_open: bool = False  # the server has begun a part of the response, and not yet ended it
    stop: Stop | None = None  # None until the server has said that the response is whole

    @abstractmethod
    def address(self) -> tuple[str, dict[str, str]]:
        """Return the request's URL and headers."""

    @abstractmethod
    def body(self, request: Request) -> Json: ...

    @abstractmethod
    def read(self, event: Json) -> Iterator[str | NextMessage]:
        """Take in one event, and yield the text that it adds."""

    @abstractmethod
    def native(self, text: str) -> Json:
        """Return what the provider wants back, in later requests, with the message `text`."""

    def token_cap(self) -> int | None:
        """The most tokens that the response may have, if the request names a number."""
        chosen = self.extra_token_cap() or self.entry.max_tokens or self.default_token_cap()
        return min(filter(None, (chosen, self.needs.get(Need.TOKEN_CAP))), default=None)

    def extra_token_cap(self) -> int | None:
        """Return the cap that `extra_body` names. Some servers take -1 there for no cap."""
        named = map(self.entry.extra_body.get, self.token_cap_keys)
        return next((it for it in named if isinstance(it, int) and it > 0), None)

    def extra_body(self) -> Json:
        """Return the model's `extra_body`, with its cap lowered if a refusal has asked for that."""
        extra = self.entry.extra_body
        if Need.TOKEN_CAP not in self.needs:
            return extra
        return extra | {key: self.token_cap() for key in self.token_cap_keys if extra.get(key)}

    def default_token_cap(self) -> int | None:
        return None
