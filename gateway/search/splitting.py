"""Cuts text into passages, which are what a search ranks and returns."""

import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import PurePath

from agent.documents.parts import Part
from hooks.word_breaks import between_words

PASSAGE_CHARS = 700
HEADER_CHARS = 1000
KEY_CHARS = 4000
# Where a passage may end, from the best place to the worst.
_BREAKS = [re.compile(it) for it in (r"\n\s*\n", r"\n", r"[.!?]\s|[。！？]")]
_KEY_BLOCK = re.compile(
    rf"-----BEGIN [A-Z0-9 ]+-----.{{1,{KEY_CHARS}}}?-----END [A-Z0-9 ]+-----", re.S
)
_HEADING = re.compile(r"#{1,6} \S")
_TABLE_ENDINGS = (".csv", ".tsv", ".tab")

_Section = tuple[tuple[str, ...], str]  # what it stands under, and its text


@dataclass(frozen=True, slots=True)
class Piece:
    """A passage of a file."""

    label: str  # its page, slide or sheet
    header: str  # the heading and the table's header above it, unless it has them itself
    text: str


def spans(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each passage. Together they are the whole text.

    None ends inside a key, a card number or the like, since masking knows no half of one.
    """
    start = 0
    while start < len(text):
        end = _end_of_passage(text, start)
        begins = text.rfind("-----BEGIN ", start, end + len("-----BEGIN"))
        if begins >= 0 and (key := _KEY_BLOCK.match(text, begins)):
            end = max(end, key.end())
        yield start, end
        start = end


def _end_of_passage(text: str, start: int) -> int:
    limit = start + PASSAGE_CHARS
    if limit >= len(text):
        return len(text)
    for pattern in _BREAKS:
        if ends := [it.end() for it in pattern.finditer(text, start + PASSAGE_CHARS // 3, limit)]:
            return ends[-1]
    return between_words(text, limit)


def pieces(parts: Iterable[Part], name: str) -> Iterator[Piece]:
    """Yield a file's passages. None spans two pages, sections or tables."""
    sections = _rows if PurePath(name).suffix.lower() in _TABLE_ENDINGS else _sections
    for label, same in itertools.groupby(parts, lambda part: part.label):
        for headings, section in sections(_blocks(part.text for part in same)):
            for start, end in spans(section):
                if (text := section[start:end]).strip():
                    above = "\n".join(it for it in headings if it and it not in text)
                    yield Piece(label, above[: between_words(above, HEADER_CHARS)], text)


def _blocks(texts: Iterable[str]) -> Iterator[str]:
    """Join texts only as far as it takes to end with a line and outside a key, to save memory."""
    held: list[str] = []
    for text in texts:
        held.append(text)
        tail = text[-KEY_CHARS:]
        if text.endswith("\n") and tail.rfind("-----BEGIN ") <= tail.rfind("-----END "):
            yield "".join(held)
            held.clear()
    yield "".join(held)


def _rows(blocks: Iterable[str]) -> Iterator[_Section]:
    header = ""
    for text in blocks:
        header = header or text[: 2 * HEADER_CHARS].strip().partition("\n")[0].strip()
        yield (header,), text


def _sections(blocks: Iterable[str]) -> Iterator[_Section]:
    """Cut Markdown at each heading and around each table."""
    heading = header = ""
    for text in blocks:
        start = 0
        for match in re.finditer(r".+", text):
            line = match[0].strip()
            is_row, is_heading = line.startswith("|"), bool(_HEADING.match(line))
            if is_heading or is_row != bool(header):
                yield (heading, header), text[start : match.start()]
                heading, header = line if is_heading else heading, line if is_row else ""
                start = match.start()
            elif is_row and not header.strip("|-: "):  # a converter gave the table an empty header
                header = line
        yield (heading, header), text[start:]
