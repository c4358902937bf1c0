"""Cuts the middle or the end out of long texts, and says in them how much is missing."""

import re
from collections.abc import Sequence

from hooks.word_breaks import between_words

_MARKER = re.compile(r"\n\[(\d{1,12}) characters truncated\]\n")
_MARKER_ROOM = 40  # characters


def clip(text: str, limit: int) -> str:
    """Cut the middle out of a text that is over `limit` characters, and mark the cut.

    If the text was clipped before, the new marker counts that cut too.
    """
    if len(text) <= limit:
        return text
    start = max((limit - _MARKER_ROOM) // 2, 1)
    end = len(text) - start
    for marker in _MARKER.finditer(text):  # half a marker would be counted as text
        if marker.start() < end and marker.end() > start:
            start, end = min(start, marker.start()), max(end, marker.end())
    _, missing = kept_and_whole(text[start:end])
    return f"{text[:start]}\n[{missing} characters truncated]\n{text[end:]}"


def cut_end(text: str, limit: int) -> str:
    """Cut a text that is over `limit` characters between two words, and mark the cut."""
    end = between_words(text, limit)
    return f"{text[:end]}\n[{len(text) - end} characters cut]" if end < len(text) else text


def kept_and_whole(text: str) -> tuple[int, int]:
    """Return how many characters of the original a text still has, and how many that had."""
    markers = list(_MARKER.finditer(text))
    kept = len(text) - sum(len(marker[0]) for marker in markers)
    return kept, kept + sum(int(marker[1]) for marker in markers)


def is_clipped(text: str) -> bool:
    return _MARKER.search(text) is not None


def fair_limit(sizes: Sequence[int], room: int) -> int:
    """Return the highest cap on each size that keeps their sum within `room`."""
    for position, size in enumerate(sorted(sizes)):
        if size > (share := room // (len(sizes) - position)):
            return share
        room -= size
    return max(sizes, default=0)
