"""What a reader gives: a document's parts, or the reason why it has none."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

TOO_LARGE = "it holds too much data"
DAMAGED = "it is damaged"
LOCKED = "it is protected by a password"
UNSUPPORTED = "it holds binary data, and is not a PDF or an office document"


class Unreadable(Exception):
    """The file gives no text. The message is a clause that names the cause, such as `LOCKED`."""


class Part(NamedTuple):
    """A stretch of text. A long one comes as several parts in a row with the same label."""

    label: str  # such as "page 3", "slide 2" or "sheet Costs"; empty where there is no such unit
    text: str  # empty for a page or slide that has none, such as a scan


class Excerpt(Struct, frozen=True):
    """Some of a document's text, and what is known of the whole."""

    text: str
    total_chars: int
    without_text: list[str]  # the labels of the parts that have no text


class DocumentText(Struct, frozen=True):
    """A file's text. `parts` can be read once, and may raise `Unreadable` on the way."""

    parts: Iterable[Part]
    code_page: str = ""  # the encoding, if the file is not Unicode and it had to be guessed

    def excerpt(self, start: int, length: int) -> Excerpt:
        """Cut from the whole text, in which each label has a line. Only the cut is held at once."""
        kept: list[str] = []
        without_text: list[str] = []
        total, previous = 0, ""
        for label, text in self.parts:
            if label and not text:
                without_text.append(label)
                text = "[No text]"
            if label != previous:
                text = "\n\n" * bool(total) + f"[{label}]\n{text}"
            kept.append(text[max(start - total, 0) : max(start + length - total, 0)])
            total, previous = total + len(text), label
        return Excerpt("".join(kept), total, without_text)
