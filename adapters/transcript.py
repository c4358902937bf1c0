"""What local adapters share: a text that only grows, and knowing when an answer is complete."""

import time
import uuid

from adapters.base import Adapter
from adapters.types import Chunk, Place, SendRequest, TurnEnd

_REMEMBERED = 64  # messages; only the latest few are ever edited


class Local(Adapter):
    """Its reader takes Markdown of any length, and a new message is just its first edit."""

    def render(self, markdown: str) -> list[Chunk]:
        return [Chunk(markdown)] if markdown.strip() else []

    async def send(self, place: Place, parcel: SendRequest) -> str:
        await self.edit(place, message := uuid.uuid4().hex, parcel)
        return message


class Waiting:
    """True until every message has had its turn end, and the latest end promises no more."""

    def __init__(self) -> None:
        self._owed = 0
        self._more = False
        self._began = time.time()

    def __bool__(self) -> bool:
        return self._more or self._owed > 0

    def asked(self) -> None:
        self._owed += 1

    def ended(self, end: TurnEnd) -> None:
        if end.at < self._began:  # an earlier process left it behind
            return
        # Goals and reminders end turns that nobody asked for.
        self._owed, self._more = max(0, self._owed - 1), end.more


class Transcript:
    """Folds sends and edits into pieces to append. A blank line parts two messages."""

    def __init__(self) -> None:
        self._shown: dict[str, str] = {}
        self._notices: dict[str, str] = {}
        self._last = ""
        self._gap = ""

    def add(self, message: str, parcel: SendRequest) -> str:
        """A notice waits for what follows it, which tells whether it reports an error."""
        if parcel.surface == "notice":
            self._notices[message] = parcel.chunk.text
            return ""
        return self.release() + self.grow(message, parcel.chunk.text)

    def release(self, error: str = "") -> str:
        """The waiting notices, less the one that `error` repeats."""
        notices, self._notices = self._notices, {}
        kept = ((key, text) for key, text in notices.items() if text.strip() != error.strip())
        return "".join(self.grow(key, text) for key, text in kept)

    def grow(self, message: str, text: str) -> str:
        """`text` is all of the message so far."""
        shown, whole = self._shown.get(message, ""), text.strip()
        if shown.startswith(whole):
            return ""
        self._shown[message] = whole
        if len(self._shown) > _REMEMBERED:
            del self._shown[next(iter(self._shown))]
        grown = shown and whole.startswith(shown)
        piece = whole[len(shown) :] if grown else text.rstrip()
        if not (grown and message == self._last):
            piece = self._gap + piece.lstrip("\n")
        self._last, self._gap = message, "\n\n"
        return piece

    def end_line(self) -> str:
        if self._gap != "\n\n":
            return ""
        self._gap = "\n"
        return "\n"
