"""The contract between a platform and the gateway: `Adapter`, `Abilities` and `Intake`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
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

CallKind = Literal["send", "edit", "delete", "draft", "typing", "react"]  # an upload is a send


@dataclass(frozen=True, slots=True)
class Rate:
    """A token bucket, which holds `burst` calls and refills at `per_second`."""

    per_second: float
    burst: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Abilities:
    """What a platform can do and within which limits. The gateway asks for nothing else."""

    # What it can do besides `send`. Each of these needs the method that is named beside it.
    edits: bool = False  # `edit`; without it, a message stays as it was first sent
    deletes: bool = False  # `delete`; without it, a message that is withdrawn stays
    drafts: bool = False  # `draft` and `withdraw_draft`, for previews in private chats
    typing_seconds: float | None = None  # `typing`, and how often to renew the indicator
    reactions: bool = False  # `react`; without it, a message that has to wait is not acknowledged
    upload_bytes: int = 0  # `send_file`
    download_bytes: int = 0  # `download`
    opens_threads: bool = False  # `open_thread`, to which a conversation in a group then moves
    finds_sent: bool = False  # `find_sent`, which is asked before a doubtful send is repeated
    local: bool = False  # `end_turn`; the reader is attached to this process

    # Whether answers are previewed, and if so whether shown text can be corrected or only extended.
    live: Literal["none", "edit", "append"] = "none"
    marks_previews: bool = False  # a preview looks unfinished, so even a complete one is edited
    idempotent: bool = False  # a repeated `SendRequest.key` sends nothing twice
    read_by_person: bool = True  # False for a program, which gets the model's text as it is
    delivers_later: bool = True  # False where the chat ends with its answer, as a request does
    # What people type before a command's name. Any other than `/` needs `remote.as_command`.
    command_prefix: str = "/"

    length: int | None = None  # characters in one message
    chat_rate: Rate | None = None
    group_rate: Rate | None = None  # on top of `chat_rate`
    bot_rate: Rate | None = None
    # The bot's likely budget, where each server sets its own. All messages spend from it, but only
    # previews wait for it, so a server that allows more delivers finished ones at its own pace.
    assumed_rate: Rate | None = None
    typing_rate: Rate | None = None  # for one chat's typing indicators and drafts together
    bot_rate_counts_typing: bool = False  # the other rates never do
    # A `RateLimited` for one of these holds back only that kind of call in its chat, and drafts
    # with typing. For any other call it holds back the whole chat.
    limited_apart: tuple[CallKind, ...] = ("typing", "react")

    def __post_init__(self) -> None:
        if self.live != "none" and not (self.edits and self.deletes):
            raise ValueError("previews need `edits` to be finished and `deletes` to be withdrawn")


class IntakeError(Exception):
    """Nothing was stored, so nothing may be confirmed to the platform."""


class Intake(Protocol):
    """The gateway, as an adapter sees it."""

    async def accept(self, batch: Sequence[Inbound], cursor: tuple[str, str] | None = None) -> None:
        """Return once the batch is committed, or raise `IntakeError`. Repeats are dropped.

        Where all chats come in one feed, `cursor` is its name and its position after the batch.
        That is part of the same commit, even if the batch is empty or holds nothing for the bot.
        """

    async def cursors(self) -> dict[str, str]:
        """Return the newest stored cursor of each name, or raise `IntakeError`."""

    async def role_of(self, user: str) -> Role | None:
        """Return a user's role in a private chat, or raise `IntakeError`.

        It is None for a stranger, and for someone who is blocked.
        """

    def report_connected(self) -> None:
        """Report that the platform has just shown the connection to work."""

    def report_trouble(self, reason: str) -> None:
        """Report why the connection does not work, for health checks and `/status`."""

    def menu(self) -> Sequence[MenuItem]:
        """Return the commands for the platform's menu. A reload can change them."""


class Adapter(ABC):
    """One platform. Each call makes one attempt, and raises only `adapters.errors`.

    Only `listen`, `render` and `send` are required. The gateway uses the other ways to show
    something where `abilities` promises them.
    """

    abilities: Abilities
    _state_folder: Path

    def keep_state_in(self, folder: Path) -> None:
        """Say where `state_folder` is. Whoever creates the adapter calls this first."""
        self._state_folder = folder

    def state_folder(self) -> Path:
        """Return a private folder for what the adapter must keep itself, such as encryption keys.

        It is made on the first call, which cannot be in `__init__`. A command such as `sluice
        doctor` may use the folder beside a running gateway.
        """
        self._state_folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return self._state_folder

    def clear_caches(self) -> None:  # noqa: B027
        """Forget any names and messages that are kept in memory, since someone was erased."""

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
        """Send one message and return its id.

        A platform without buttons leaves them out, since the text says what to type instead.
        """

    async def find_sent(self, place: Place, key: str, since: float) -> str | None:
        """Return the id of the message that `send` made for this key, or None if it made none.

        It was not sent before `since`, by this machine's clock. Files are not asked about.
        """
        raise Unsupported("finding a sent message")

    async def edit(self, place: Place, message: str, request: SendRequest) -> None:
        """Replace a message's text and buttons. An edit that changes nothing succeeds."""
        raise Unsupported("editing")

    async def delete(self, place: Place, message: str) -> None:
        """Remove a message. Deleting one that is gone succeeds."""
        raise Unsupported("deleting")

    def plain(self, chunk: Chunk) -> Chunk:
        """Return the chunk without formatting, to send after `FormatRejected`."""
        return Chunk(chunk.text)

    async def draft(self, place: Place, request: SendRequest) -> None:
        """Show a preview that is no message, in place of the last one with the same key."""
        raise Unsupported("drafts")

    async def withdraw_draft(self, place: Place, key: str) -> None:
        """Take a draft's text off the screen, when no message is going to replace it."""
        raise Unsupported("drafts")

    async def typing(self, place: Place) -> None:
        """Show the typing indicator, which the gateway renews every `typing_seconds`."""
        raise Unsupported("a typing indicator")

    async def react(self, place: Place, ref: str) -> None:
        """Put 👀 on the message with this `Inbound.ref`, to show that it has arrived and waits.

        Reacting twice succeeds. A failure is not tried again, and holds up nothing.
        """
        raise Unsupported("reactions")

    async def send_file(self, place: Place, name: str, data: bytes, key: str) -> str:
        """Upload a file and return its message's id. `key` is as in `SendRequest`."""
        raise Unsupported("sending files")

    async def download(self, attachment: Attachment, limit: int) -> bytes:
        """Fetch an attachment, or raise `PlatformError` if it is over `limit` bytes.

        Any node may call this, and not only the one that received the message.
        """
        raise Unsupported("attachments")

    async def open_thread(self, inbound: Inbound, name: str) -> Place:
        """Return the thread that starts at this message, creating it if there is none.

        The thread's id is the message's `ref`. This default serves where a thread has no name, and
        exists as soon as someone writes in it.
        """
        return Place(inbound.place.chat, inbound.ref, private=False)

    async def direct_chat(self, user: str) -> Place:
        """Return the private chat with a user, who may never have written to the bot."""
        return Place(user)

    async def is_direct_chat(self, place: Place, user: str) -> bool:
        """Tell whether a private chat in which the user once wrote is still theirs alone."""
        return True

    async def current_role(self, inbound: Inbound) -> Role | None:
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
