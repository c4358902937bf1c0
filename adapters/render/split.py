"""Cuts a text into chunks that fit, for any platform.

A cut depends only on the text before it, so the earlier chunks of a growing text stay as they are,
and the cost is linear.
"""

import re
from collections.abc import Callable
from itertools import groupby

from msgspec.structs import replace

from adapters.render.document import VISIBLE, Document, Run
from adapters.render.markdown import parse
from adapters.types import Chunk

Writer = Callable[[list[Run]], Chunk | None]

_WORD_START = re.compile(r"\S")
_MAX_INDENT = 200
_PRECISION = 16  # a chunk may fall short of the most that would fit by one part in this many

# Where to cut, best first. A match starts at the cut; `(?r)` finds the last.
_SPACE = r"[^\S\xa0\u202f](?![\p{M}\p{Grapheme_Extend}\p{Emoji_Modifier}\u200d])"
_PARAGRAPH = r"(?r)\n\n"
_LINE = r"(?r)\n"
_SENTENCE = rf"(?r)(?<=\D[.!?…][\"'”’)]?){_SPACE}|(?<=[。！？])(?=[\p{{L}}\p{{N}}])"
_WORD = rf"(?r){_SPACE}"


def split_markdown(markdown: str, write: Writer, max_length: int) -> list[Chunk]:
    """Parse Markdown and cut it into chunks, at the best breaks that fit. A blank text gives none.

    `write` formats runs as a chunk, or returns None if they do not fit one message. It is never
    offered more than `max_length` characters. A link whose address leaves no room for its label
    comes as text.
    """
    document, chunks = parse(markdown), []
    end, room = 0, max_length
    while (start := _next_start(document, end)) is not None:
        if taken := _take(document, start, write, room, max_length):
            chunk, end, room = taken
            if VISIBLE.search(document.text, start, end):
                chunks.append(chunk)
        else:
            document, end = _without_long_links(document, start, write), 0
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
    document: Document, start: int, write: Writer, guess: int, max_length: int
) -> tuple[Chunk, int, int] | None:
    """Return the chunk that begins at `start`, where it ends, and how many characters would fit.

    The result is None if not even one does.
    """

    def up_to(end: int) -> Chunk | None:
        return write(document.runs(start, start + len(document.text[start:end].rstrip())))

    size = len(document.text)
    if size - start <= max_length and (chunk := up_to(size)):
        return chunk, size, guess
    room = _room(lambda length: up_to(start + length) is not None, guess, max_length)
    reach = start + room
    while reach > start:
        end = _cut(document, start, reach)
        if chunk := up_to(end):
            return chunk, end, room
        reach = end - 1  # less text can need more markup, as when a cut leaves a mark exposed
    return None


def _room(fits: Callable[[int], bool], guess: int, max_length: int) -> int:
    """Return nearly the greatest length that fits.

    Each try formats a whole chunk. The search goes outwards from `guess`, which is what the last
    chunk had room for, so evenly dense markup takes two tries. Where there is no better guess than
    `max_length`, the result is exact, so that the chunks after it start from a true figure.
    """
    fitting, too_long = 0, max_length + 1
    length, step = guess, max(guess // (_PRECISION + 1), 1)
    while too_long - fitting > (1 if guess == max_length else max(fitting // _PRECISION, 1)):
        if fits(length):
            fitting, length = length, min(length + step, max_length)
        else:
            too_long, length = length, length - step
        step *= 2
        if not fitting < length < too_long:
            length = (fitting + too_long) // 2
    return fitting


def _without_long_links(document: Document, start: int, write: Writer) -> Document:
    """Return the text from `start` on, with each address that fits no message after its label."""
    before, after = document.runs(start, len(document.text)), list[Run]()
    for link, group in groupby(before, key=lambda run: run.style.link):
        label = list(group)
        if link and not all(write([Run(c, style)]) for text, style in label for c in set(text)):
            label = [Run(text, replace(style, link="")) for text, style in label]
            label.append(Run(f" ({link})", label[-1].style))
        after += label
    if after == before:
        raise ValueError("`write` finds no room for a single character")
    return Document(after)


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
