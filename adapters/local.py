"""What the terminal and the HTTP API share, whose readers are attached to this process."""

import time

from adapters.base import Abilities, Adapter
from adapters.types import Chunk, Place, SendRequest, TurnEnd

_MAX_MESSAGES = 64  # only the latest few are ever edited
# A reader whose output can only grow, and who leaves with the answer.
APPENDING = Abilities(
    local=True,
    edits=True,
    deletes=True,
    live="append",
    marks_previews=True,
    idempotent=True,
    read_by_person=False,
    delivers_later=False,
)


class LocalAdapter(Adapter):
    """An adapter whose reader takes Markdown of any length. A send is just a first edit."""

    def render(self, markdown: str) -> list[Chunk]:
        return [Chunk(markdown)] if markdown.strip() else []

    async def send(self, place: Place, request: SendRequest) -> str:
        await self.edit(place, request.key, request)  # so a repeated send is only one more edit
        return request.key


class PendingTurns:
    """Tracks whether the reader should wait for more.

    It is true until each message that was sent has had its `TurnEnd`, and the latest of those
    promises no further one.
    """

    def __init__(self) -> None:
        self._unanswered = 0
        self._more = False
        self._began = time.time()

    def __bool__(self) -> bool:
        return self._more or self._unanswered > 0

    def message_sent(self) -> None:
        self._unanswered += 1

    def turn_ended(self, end: TurnEnd) -> None:
        if end.at < self._began:  # an earlier process left it behind
            return
        # Goals and reminders end turns that nobody asked for.
        self._unanswered, self._more = max(0, self._unanswered - 1), end.more


class Transcript:
    """Turns sends and edits into pieces of text, for output that can only be appended to.

    A blank line separates two messages.
    """

    def __init__(self) -> None:
        self._shown: dict[str, str] = {}
        self._notices: dict[str, str] = {}
        self._last = ""
        self._gap = ""

    def add(self, message: str, request: SendRequest) -> str:
        """Return what to append for this version of a message.

        A notice is held back until the next message or `release`, since only the end of the turn
        tells whether it reports an error.
        """
        if request.surface == "notice":
            self._notices[message] = request.chunk.text
            return ""
        return self.release() + self.grow(message, request.chunk.text)

    def release(self, error: str = "") -> str:
        """Return the notices that were held back, except one that only repeats `error`."""
        notices, self._notices = self._notices, {}
        kept = ((key, text) for key, text in notices.items() if text.strip() != error.strip())
        return "".join(self.grow(key, text) for key, text in kept)

    def grow(self, message: str, text: str) -> str:
        """Return the part of a message's `text` that is new, or all of it if it was rewritten."""
        shown, whole = self._shown.get(message, ""), text.strip()
        if shown.startswith(whole):
            return ""
        self._shown[message] = whole
        if len(self._shown) > _MAX_MESSAGES:
            del self._shown[next(iter(self._shown))]
        grown = shown and whole.startswith(shown)
        piece = whole[len(shown) :] if grown else text.rstrip()
        if not (grown and message == self._last):
            piece = self._gap + piece.lstrip("\n")
        self._last, self._gap = message, "\n\n"
        return piece

    def end_line(self) -> str:
        """Return the newline that ends the current message, unless it was given already."""
        if self._gap != "\n\n":
            return ""
        self._gap = "\n"
        return "\n"
