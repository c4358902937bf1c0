"""The neutral values that pass between a platform and the gateway."""

import time
from typing import Any, Literal

from msgspec import Struct, field

Role = Literal["owner", "guest"]
Limit = Literal["", "messages", "tokens"]


class Place(Struct, frozen=True, omit_defaults=True):
    """Where a message is. A thread's `chat` is the channel or group that holds it."""

    chat: str
    thread: str = ""
    private: bool = True


class Attachment(Struct, frozen=True, omit_defaults=True):
    """A file that came with a message. It is downloaded only when a turn needs it."""

    kind: Literal["image", "voice", "file", "other"]
    ref: str  # what the adapter needs to download it, holding no credential
    name: str = ""  # for "other", what it is: "a sticker", "a video"
    mime: str = ""
    size: int = 0  # 0 if unknown


class Forward(Struct, frozen=True, omit_defaults=True):
    """Someone else's message, passed on by the sender."""

    author: str  # a name that the author chose, or empty if the platform does not tell
    text: str
    attachments: tuple[Attachment, ...] = ()
    sender: str = ""  # the author's id, if the platform tells it


class Inbound(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A message, an edit of one, a slash command or a button press.

    Commands arrive as `/name arguments` in `text`, which therefore holds only the sender's own
    words. What others wrote goes in `forwards`, `embeds` and `quote`.
    """

    id: str  # unique on the platform and the same on redelivery
    place: Place
    sender: str
    text: str
    at: float  # when it was written, in seconds since the epoch
    sender_name: str = ""
    ref: str = ""  # comes back as `SendRequest.reply_to`
    addressed: bool = True  # False for group talk that neither mentions nor answers the bot
    attachments: tuple[Attachment, ...] = ()
    forwards: tuple[Forward, ...] = ()
    embeds: str = ""  # cards as text, such as a link's preview, a venue or a contact
    quote: str = ""  # the message that this one answers, or the part of it that the sender marked
    quote_whole: str = ""  # all of that message, if `quote` is only a part
    quote_author: str = ""
    quote_sender: str = ""  # the id of the person who wrote it; none for a bot's, or for a forward
    quote_attachments: tuple[Attachment, ...] = ()
    quote_is_ours: bool = False  # it holds only words of the sender or the bot
    corrects: str = ""  # for an edit, the `id` of its message, which was written `at`
    text_before: str = ""  # what an edit replaces; the gateway fills this in
    more_follows: bool = False  # a forward, a part of an album, or a text that was perhaps split
    parts: tuple["Inbound", ...] = ()  # the messages that the gateway joined into this one
    role: Role | None = None  # when the platform itself vouches for the sender
    cursor: tuple[str, str] | None = None  # stored with the message, for `Intake.cursors`
    history: tuple[dict[str, Any], ...] = ()  # for clients that keep the conversation themselves


class Entity(Struct, frozen=True):
    """A styled range, in UTF-16 units."""

    type: str
    offset: int
    length: int
    url: str | None = None
    language: str | None = None


def utf16_length(text: str) -> int:
    """Return the length in the units that entities and most platforms' limits count."""
    return len(text) if text.isascii() else len(text.encode("utf-16-le", "surrogatepass")) // 2


class Chunk(Struct, frozen=True):
    """As much rendered text as one message holds."""

    text: str
    entities: tuple[Entity, ...] = ()


class Button(Struct, frozen=True):
    """A choice under a message. Pressing it is the same as typing its command."""

    label: str
    command: str  # a press arrives as an `Inbound` with this text; 64 bytes at most


class SendRequest(Struct, frozen=True, kw_only=True):
    """The content of one message, to send it, edit it or show it as a draft."""

    chunk: Chunk
    key: str  # at most 25 characters, and the same on every try of this message
    surface: str = "final"
    finished: bool = True  # False for a preview
    reply_to: str = ""
    buttons: tuple[Button, ...] = ()

    @property
    def is_silent(self) -> bool:
        """Whether it should arrive without a sound, as it only reports progress."""
        return self.surface == "progress" and not self.buttons


class TurnEnd(Struct, frozen=True):
    """Tells a local adapter that one piece of work in its session has been sent whole."""

    more: bool = False  # the session has further work, so another of these will follow
    error: str = ""  # the notice, if the message got one in place of an answer
    limit: Limit = ""  # which one refused it, if any did
    result: dict[str, Any] | None = None  # the filtered `ConversationResult`, if a model ran
    at: float = field(default_factory=time.time)


class MenuItem(Struct, frozen=True):
    """A command in the platform's menu. Its name has no slash."""

    name: str
    summary: str
    arguments: str = ""


class Finding(Struct, frozen=True):
    """One line of `sluice doctor`."""

    level: Literal["ok", "warning", "error"]
    what: str
    fix: str = ""
