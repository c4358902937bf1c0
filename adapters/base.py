"""The contract between a platform and the gateway: `Adapter`, `Abilities` and `Intake`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Protocol

from adapters.errors import Unsupported
from adapters.types import (
    Attachment,
    Chunk,
    Finding,
    Inbound,
    MenuItem,
    Place,
    Role,
    SendRequest,
    TurnEnd,
)

if TYPE_CHECKING:
    from aiohttp import web


@dataclass(frozen=True, slots=True)
class Rate:
    """A token bucket, which holds `burst` calls and refills at `per_second`."""

    per_second: float
    burst: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Abilities:
    """What a platform can do and within which limits. The gateway asks for nothing else."""

    length: int | None = None  # characters in one message
    live: Literal["edit", "append"] = "edit"  # whether shown text can be corrected
    drafts: bool = False  # in private chats
    idempotent: bool = False  # a repeated `SendRequest.key` sends nothing twice
    opens_threads: bool = False  # a conversation that starts in a group moves to a thread
    local: bool = False  # the reader is attached to this process, and is told when a turn ends
    read_by_person: bool = False  # and not by a program, which gets the model's text as it is
    delivers_later: bool = True  # False where the chat ends with its answer, as a request does
    typing_seconds: float | None = None  # how often to renew the indicator
    upload_bytes: int = 0
    download_bytes: int = 0
    chat_rate: Rate | None = None
    group_rate: Rate | None = None  # on top of `chat_rate`
    bot_rate: Rate | None = None


class IntakeError(Exception):
    """Nothing was stored, so nothing may be confirmed to the platform."""


class Intake(Protocol):
    """The gateway, as an adapter sees it."""

    async def accept(self, batch: Sequence[Inbound]) -> None:
        """Return once the batch is committed, or raise `IntakeError`. Repeats are dropped."""

    async def cursors(self) -> dict[str, str]:
        """Return the newest stored `Inbound.cursor` of each name, or raise `IntakeError`."""

    def heard(self) -> None:
        """Report that the platform has just shown the connection to work."""

    def trouble(self, reason: str) -> None:
        """Report why the connection does not work, for health checks and `/status`."""

    def menu(self) -> Sequence[MenuItem]:
        """Return the commands for the platform's menu. A reload can change them."""


class Adapter(ABC):
    """One platform. Each call makes one attempt, and raises only `adapters.errors`."""

    abilities: Abilities

    @abstractmethod
    async def listen(self, intake: Intake) -> None:
        """Receive until cancelled, riding out outages. Raises `Misconfigured` to give up.

        One node listens at a time, and it may be called again after it was cancelled.
        """

    @abstractmethod
    def render(self, markdown: str) -> list[Chunk]:
        """Convert Markdown into chunks that each fit one message. A blank text gives none."""

    @abstractmethod
    async def send(self, place: Place, request: SendRequest) -> str:
        """Send one message and return its id."""

    @abstractmethod
    async def edit(self, place: Place, message: str, request: SendRequest) -> None:
        """An edit that changes nothing succeeds."""

    @abstractmethod
    async def delete(self, place: Place, message: str) -> None:
        """Deleting a message that is gone succeeds."""

    def plain(self, chunk: Chunk) -> Chunk:
        """Return the chunk without formatting, to send after `FormatRejected`."""
        return Chunk(chunk.text)

    async def draft(self, place: Place, request: SendRequest) -> None:
        raise Unsupported("drafts")

    async def typing(self, place: Place) -> None:
        """Show the typing indicator, which the gateway renews every `typing_seconds`."""
        raise Unsupported("a typing indicator")

    async def send_file(self, place: Place, name: str, data: bytes, key: str) -> str:
        """Upload a file and return its message's id. `key` is as in `SendRequest`."""
        raise Unsupported("sending files")

    async def download(self, attachment: Attachment, limit: int) -> bytes:
        """Fetch an attachment, or raise `PlatformError` if it is over `limit` bytes.

        Any node may call this, and not only the one that received the message.
        """
        raise Unsupported("attachments")

    async def open_thread(self, inbound: Inbound, name: str) -> Place:
        """Return the thread that starts at this message, creating it if there is none."""
        raise Unsupported("threads")

    async def vouch(self, inbound: Inbound) -> Role | None:
        """Look up what `inbound.role` would be now, for work that outlives its message."""
        return inbound.role

    async def end_turn(self, place: Place, end: TurnEnd) -> None:
        """Tell a local reader that all of one piece of work has been sent."""
        raise Unsupported("turn ends")

    def reconfigure(self, settings: Any) -> None:  # noqa: B027 - most settings take a restart
        """Apply those of the reloaded `Settings` that need no restart."""

    def routes(self, intake: Intake) -> Sequence[web.RouteDef]:
        """Return the routes that every node's HTTP server serves for this platform."""
        return ()

    async def check(self) -> list[Finding]:
        """Try the credentials and the platform's own settings, for `setup` and `doctor`."""
        return []

    async def close(self) -> None:  # noqa: B027 - most adapters hold nothing
        """Release what the adapter holds."""
