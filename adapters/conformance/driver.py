"""What a platform's author supplies: the far side, where a user writes and reads."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, Literal

import aiohttp

from adapters.base import Adapter
from adapters.settings import BotSettings
from adapters.types import Place

Where = Literal["private", "group", "thread"]
Failure = Literal["outage", "rate_limit", "lost_answer", "blocked"]


@dataclass(frozen=True, slots=True, kw_only=True)
class ShownMessage:
    """One of the bot's messages as it stands, with its edits applied."""

    id: str  # as `Adapter.send` returns it
    text: str = ""  # what a reader sees, followed by any address that a link's label hides
    buttons: Sequence[str] = ()  # the labels of those that are on offer
    file: tuple[str, bytes] | None = None  # its name and content
    notifies: bool = False  # its text calls someone's attention, as a mention does


@dataclass(frozen=True, slots=True, kw_only=True)
class Screen:
    """What the user sees of the bot in one chat or thread."""

    messages: Sequence[ShownMessage]  # oldest first, without those that were deleted
    typing: bool = False
    draft: str = ""
    reacted: bool = False  # the bot has put a reaction on a message of the user's


class Driver(ABC):
    """Plays one user, against a real server or a fake of it.

    Wherever the platform or the driver cannot do what is asked, raise `NotImplementedError`.
    """

    settings: BotSettings  # with which the bot connects
    user: str  # the user's id. The suite calls them an owner
    mentions: str = ""  # Markdown that would notify someone, beyond the usual forms
    patience: float = 20  # seconds to wait for anything
    port: int = 0  # where on 127.0.0.1 to serve `Adapter.routes`, if there are any

    @abstractmethod
    def create(self, settings: Any, http: aiohttp.ClientSession) -> Adapter:
        """Call the platform's own `create`. The suite does so again for each restart."""

    @abstractmethod
    async def say(
        self,
        text: str,
        where: Where = "private",
        *,
        mention: bool = False,
        file: tuple[str, bytes] | None = None,
    ) -> None:
        """Write to the bot as the user, and return once the platform has the message.

        Each `where` is the same chat on every call. The bot may be down, except on the first call
        for a chat, which can therefore invite it and wait until it has joined.
        """

    @abstractmethod
    async def look(self, place: Place) -> Screen:
        """Return what the user sees at a place that the adapter has named."""

    async def reply(self, message: str, text: str) -> None:
        """Answer a message in the group, as the user. `message` is a `ref`, or what `send` gave."""
        raise NotImplementedError("replying to a message")

    async def press(self, place: Place, message: str, label: str) -> None:
        """Press a button of one of the bot's messages, as the user."""
        raise NotImplementedError("pressing a button")

    def failing(self, failure: Failure) -> AbstractAsyncContextManager[None]:
        """Make the platform fail for the bot while the context lasts.

        In an `outage` every request fails and has no effect. Under a `rate_limit` each send is
        told to wait. With a `lost_answer` each send takes effect, and its connection is then cut.
        A bot that is `blocked` may not write in the private chat.
        """
        raise NotImplementedError(f"causing the failure {failure}")
