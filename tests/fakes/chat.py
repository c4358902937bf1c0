"""What both fake platforms offer a test, so that one test runs on either."""

import asyncio
import time
from collections import defaultdict
from dataclasses import dataclass, field


@dataclass
class Request:
    """A call as the platform received it, accepted or not."""

    kind: str  # send, edit, draft, delete, typing, react, file, or the platform's own name for it
    chat: int | None
    params: dict
    raw: str  # path and decoded body, uploads included
    at: float = field(default_factory=time.monotonic)
    status: int = 200


@dataclass
class Fault:
    """An answer in place of the usual one."""

    status: int = 500
    text: str = "Internal Server Error"
    retry_after: float | None = None
    drop: bool = False  # close the socket without answering
    hang: float = 0  # seconds to wait first
    after: bool = False  # do what was asked, and only then fail


@dataclass
class ChatMessage:
    id: int
    text: str  # as a reader sees it
    thread: int | None = None
    buttons: dict = field(default_factory=dict)  # label to data
    file: tuple[str, bytes] | None = None


@dataclass
class Chat:
    messages: dict[int, ChatMessage] = field(default_factory=dict)  # the bot's, as they stand now
    shown: list[str] = field(default_factory=list)  # every accepted send, edit and draft
    drafts: dict[int, str] = field(default_factory=dict)  # the latest text of each, by its id
    reactions: dict[int, str] = field(default_factory=dict)  # the bot's, by the message's id

    @property
    def texts(self):
        return [message.text for message in self.messages.values()]

    @property
    def text(self):
        return "\n".join(self.texts)


class FakePlatform:
    """Subclasses add `name`, `group` (a group's id), `routes()`, `settings(url)`, and

    async say(user, text, *, chat=None, thread=None, mention=False, reply_to=None, file=None)
    async press(user, chat, label)

    A user's private chat has that user's id. `file` is (name, mime, bytes).
    """

    def __init__(self):
        self.chats = defaultdict(Chat)
        self.requests = []
        self.refused = []  # what the real service would refuse, rate limits included
        self.connected = False
        self.enforce_rates = True
        self.fault = lambda request: None


def pauses(first=0.005):
    """Yield the seconds between looks. They grow, since each look takes time from other tests."""
    pause = first
    while True:
        yield pause
        pause = min(pause * 1.2, first * 8)


async def until(condition, seconds=20):
    """Wait for a true value from `condition`, and return it."""
    async with asyncio.timeout(seconds):
        for pause in pauses():
            if value := condition():
                return value
            await asyncio.sleep(pause)
