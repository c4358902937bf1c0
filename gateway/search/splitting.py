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
# Where a passage may end, from the best place to the worst.
_BREAKS = [re.compile(it) for it in (r"\n\s*\n", r"\n", r"[.!?]\s|[。！？]")]
_KEY_BLOCK = re.compile(r"-----BEGIN [^\n]{1,60}?-----.{1,4000}?-----END [^\n]{1,60}?-----", re.S)
_HEADING = re.compile(r"#{1,6} \S")
_TABLE_ENDINGS = (".csv", ".tsv", ".tab")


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
    is_table = PurePath(name).suffix.lower() in _TABLE_ENDINGS
    for label, same in itertools.groupby(parts, lambda part: part.label):
        for header, own, section in _sections("".join(part.text for part in same), is_table):
            for start, end in spans(section):
                if section[start:end].strip():
                    above = "\n".join(filter(None, (header, own if start else "")))
                    yield Piece(
                        label, above[: between_words(above, HEADER_CHARS)], section[start:end]
                    )


def _sections(text: str, is_table: bool) -> Iterator[tuple[str, str, str]]:
    """Yield each section or table with the heading above it, and its own heading or header."""
    if is_table:
        yield "", text.lstrip()[: 2 * HEADER_CHARS].partition("\n")[0].strip(), text
        return
    heading, above, own, start, at, in_table = "", "", "", 0, 0, False
    for match in re.finditer(r".+\n*", text):
        line, at = match[0].strip(), match.start()
        is_row, is_heading = line.startswith("|"), bool(_HEADING.match(line))
        if is_heading or is_row != in_table:
            yield above, own, text[start:at]
            heading = line if is_heading else heading
            above, own = "" if is_heading else heading, line if is_heading or is_row else ""
            start, in_table = at, is_row
        elif is_row and not own.strip("|-: "):  # a converter gave the table an empty header
            own = line
    yield above, own, text[start:]
