"""Cuts a document into chunks that fit, for any platform.

A cut depends only on the text just before it, so the earlier chunks of a growing text stay as they
are, and the cost is linear.
"""

import re
from bisect import bisect_left
from collections.abc import Callable

from adapters.render.document import VISIBLE, Document, Run
from adapters.types import Chunk

_WORD_START = re.compile(r"\S")
_MAX_INDENT = 200

# Where to cut, best first. A match starts at the cut; `(?r)` finds the last.
_SPACE = r"[^\S\xa0\u202f](?![\p{M}\p{Grapheme_Extend}\p{Emoji_Modifier}\u200d])"
_PARAGRAPH = r"(?r)\n\n"
_LINE = r"(?r)\n"
_SENTENCE = rf"(?r)(?<=\D[.!?…][\"'”’)]?){_SPACE}|(?<=[。！？])(?=[\p{{L}}\p{{N}}])"
_WORD = rf"(?r){_SPACE}"


def split(
    document: Document, write: Callable[[list[Run]], Chunk | None], max_length: int
) -> list[Chunk]:
    """Cut a document into chunks, at the best breaks that fit.

    `write` formats runs as a chunk, or returns None if they do not fit one message. It is never
    offered more than `max_length` characters.
    """
    chunks = []
    end = 0
    while (start := _next_start(document, end)) is not None:
        chunk, end = _take(document, start, write, max_length)
        if VISIBLE.search(document.text, start, end):
            chunks.append(chunk)
    return chunks


def _next_start(document: Document, position: int) -> int | None:
    """Skip the white space at a cut, all but the indentation of code."""
    word = _WORD_START.search(document.text, position)
    if not word:
        return None
    start = word.start()
    if not document.in_block(start):
        return start
    return max(position, document.text.rfind("\n", position, start) + 1, start - _MAX_INDENT)


def _take(
    document: Document, start: int, write: Callable[[list[Run]], Chunk | None], max_length: int
) -> tuple[Chunk, int]:
    """Return the chunk that begins at `start`, and where it ends."""

    def up_to(end: int) -> Chunk | None:
        return write(document.runs(start, start + len(document.text[start:end].rstrip())))

    size = len(document.text)
    if size - start <= max_length and (chunk := up_to(size)):
        return chunk, size
    ends = range(start + 1, start + max_length + 1)
    if up_to(ends[-1]):
        reach = ends[-1]
    else:
        reach = start + bisect_left(ends, True, key=lambda end: up_to(end) is None)
    while True:
        end = _cut(document, start, reach)
        if chunk := up_to(end):
            return chunk, end
        reach = end - 1  # less text can need more markup, as when a cut leaves a mark exposed


def _cut(document: Document, start: int, reach: int) -> int:
    """Return the best place after `start`, and no later than `reach`, to end a chunk."""
    import regex  # only a text too long for one message pays for loading it

    room = reach - start
    window = document.text[start : reach + 2]
    first = len(window) - len(window.lstrip()) + 1
    # A better kind of cut is not worth a nearly empty message, but a whole line of code is.
    worthwhile = max(first, room // 4)
    for pattern, earliest in (
        (_PARAGRAPH, worthwhile),
        (_LINE, first if document.in_block(reach) else worthwhile),
        (_SENTENCE, worthwhile),
        (_WORD, first),
    ):
        for match in regex.finditer(pattern, window, pos=earliest):
            if match.start() <= room:
                return start + match.start()
    graphemes = (match.end() for match in regex.finditer(r"\X", window))
    return start + max((end for end in graphemes if end <= room), default=room)
