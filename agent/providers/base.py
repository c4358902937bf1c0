"""What goes to a model and what comes back, whatever the protocol."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from msgspec import Struct

from agent.messages import Message, ToolCall, Usage
from agent.settings import ModelEntry

Json = dict[str, Any]
Stop = Literal["done", "length", "filtered", "paused"]


class Request(Struct, frozen=True):
    system: str
    messages: Sequence[Message]
    tools: Sequence[Json] = ()


class Restart(Struct, frozen=True):
    """The text streamed so far is void."""


Listener = Callable[[str | Restart], Awaitable[None]]  # hears a response's text as it streams


async def unheard(_: str | Restart) -> None:
    pass


class Response(Struct, frozen=True):
    text: str  # without reasoning
    calls: list[ToolCall]
    native: Json
    stop: Stop
    usage: Usage
    model: str


class CallDraft(Struct):
    id: str = ""
    name: str = ""
    arguments: str = ""
    native: Any = None


@dataclass(slots=True)
class Exchange(ABC):
    """One request and its streamed response in one protocol. It does no I/O."""

    entry: ModelEntry
    quirks: set[str]  # what this server's refusals have taught
    calls: list[CallDraft] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    reasoned: bool = False  # whether reasoning came in a field of its own
    stop: Stop | None = None  # None until the server has said that the response is whole

    @abstractmethod
    def address(self) -> tuple[str, dict[str, str]]:
        """The URL and headers."""

    @abstractmethod
    def body(self, request: Request) -> Json: ...

    @abstractmethod
    def read(self, event: Json) -> str:
        """Take in one event, and return the text that it adds."""

    @abstractmethod
    def native(self) -> Json:
        """What the provider wants back with this response in later requests."""

    @abstractmethod
    def quirk(self, refusal: str) -> str | None:
        """The change to the request that this refusal asks for, if it is a known one."""
