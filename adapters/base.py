"""What a platform implements. Pacing, retries and previews are the gateway's business.

A platform is a package in `adapters/` whose `__init__.py` has a `Settings` struct and
`create(settings, http) -> Adapter`, and leaves importing its client library to `create`.
"""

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
    per_second: float
    burst: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Abilities:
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
        """The newest `Inbound.cursor` of each name. May raise `IntakeError`."""

    def heard(self) -> None:
        """The platform has just shown that it is listening to this bot."""

    def trouble(self, reason: str) -> None:
        """Why it has not, for health checks and `/status`."""

    def menu(self) -> Sequence[MenuItem]:
        """The commands to offer."""


class Adapter(ABC):
    """Each call makes one attempt, and raises only what `adapters.errors` defines."""

    abilities: Abilities

    @abstractmethod
    async def listen(self, intake: Intake) -> None:
        """Receive until cancelled, riding out outages. Raises `Misconfigured` to give up.

        One node listens at a time, and it may be called again after it was cancelled.
        """

    @abstractmethod
    def render(self, markdown: str) -> list[Chunk]:
        """Chunks that the platform will take; none for a blank text."""

    @abstractmethod
    async def send(self, place: Place, parcel: SendRequest) -> str:
        """Return the new message's id."""

    @abstractmethod
    async def edit(self, place: Place, message: str, parcel: SendRequest) -> None:
        """An edit that changes nothing succeeds."""

    @abstractmethod
    async def delete(self, place: Place, message: str) -> None:
        """Deleting a message that is gone succeeds."""

    def plain(self, chunk: Chunk) -> Chunk:
        """The chunk without formatting, for when the platform rejects it."""
        return Chunk(chunk.text)

    async def draft(self, place: Place, parcel: SendRequest) -> None:
        raise Unsupported("drafts")

    async def typing(self, place: Place) -> None:
        raise Unsupported("a typing indicator")

    async def send_file(self, place: Place, name: str, data: bytes, key: str) -> str:
        raise Unsupported("sending files")

    async def download(self, attachment: Attachment, limit: int) -> bytes:
        """Any node may call this. Raises `PlatformError` past `limit` bytes."""
        raise Unsupported("attachments")

    async def open_thread(self, inbound: Inbound, name: str) -> Place:
        """The thread that starts at this message, made now or earlier."""
        raise Unsupported("threads")

    async def vouch(self, inbound: Inbound) -> Role | None:
        """What `inbound.role` would be now, for a goal or job that outlives its message."""
        return inbound.role

    async def end_turn(self, place: Place, end: TurnEnd) -> None:
        raise Unsupported("turn ends")

    def reconfigure(self, settings: Any) -> None:  # noqa: B027 - most settings take a restart
        """Take what can be taken of the platform's `Settings` after a reload."""

    def routes(self, intake: Intake) -> Sequence[web.RouteDef]:
        """What every node serves for this platform on the gateway's HTTP server."""
        return ()

    async def check(self) -> list[Finding]:
        """Try the credentials and the platform's own settings, for `setup` and `doctor`."""
        return []

    async def close(self) -> None:  # noqa: B027 - most adapters hold nothing
        """Release what the adapter holds."""
