"""Replaces the spans that a `Matcher` finds, in a whole text or in one that arrives in deltas.

For any cutting of a text, what is released adds up to the same result, because:

- a finder reports a match only once no further text can change it;
- text is released only up to the first position that some finder has not decided;
- matches that overlap become one replacement, which waits until nothing more can join it.
"""

from collections.abc import Sequence

from hooks.filters.markup import unpaired_marks
from hooks.filters.matcher import Matcher, Span
from hooks.filters.rules import Rule

# Square brackets would make a link out of a "(" or ":" that follows.
REDACTED = "‹redacted›"
WITHHELD = "‹withheld: a filter could not finish›"

_LOOK_BACK = 200


def redact_whole(matcher: Matcher, text: str, continues: bool) -> tuple[str, list[str]]:
    """Return the redacted text and the kinds found. A text with no match is not copied."""
    kinds: list[str] = []
    # CPython extends a string in place, whereas joining pieces would hold the result twice.
    redacted, position = "", 0
    try:
        for spans in matcher.search(text, continues):
            if spans:
                redacted += _replace(text, 0, position, spans, kinds)
                position = spans[-1].end
    except (TimeoutError, MemoryError):
        return WITHHELD, [*kinds, "timeout"]
    redacted += text[position:]
    return redacted, kinds


class FilterStream:
    """Redacts one text. Feed it deltas, then finish it once.

    With `hold`, nothing is released before the end. `kinds` lists what has been found.
    """

    def __init__(self, rules: Sequence[Rule], *, hold: bool, after: str = "") -> None:
        self.kinds: list[str] = []
        self._matcher = Matcher(rules, after)
        self._hold = hold
        self._failed = False
        self._held: list[str] = []  # source that is not released
        self._released = 0
        self._before = ""  # the end of the released source

    def feed(self, delta: str) -> str:
        """Take a delta, and return the redacted text that is now safe to show."""
        self._held.append(delta)
        return "" if self._hold or self._failed else self._advance(delta, final=False)

    def finish(self) -> str:
        """Return the rest of the redacted text, or `WITHHELD` if a rule ran out of time."""
        unseen = "".join(self._held) if self._hold else ""
        rest = "" if self._failed else self._advance(unseen, final=True)
        return WITHHELD if self._failed else rest

    def _advance(self, delta: str, final: bool) -> str:
        try:
            spans = self._matcher.feed(delta, final)
        except (TimeoutError, MemoryError):
            self._failed = True
            self.kinds.append("timeout")
            return ""
        settled = self._matcher.settled
        if settled == self._released:
            return ""
        source, offset = self._before + "".join(self._held), self._released - len(self._before)
        replaced = _replace(source, offset, self._released, spans, self.kinds) if spans else ""
        rest, stop = (spans[-1].end if spans else self._released) - offset, settled - offset
        self._before, self._held = source[max(0, stop - _LOOK_BACK) : stop], [source[stop:]]
        self._released = settled
        return replaced + source[rest:stop]


def _replace(source: str, offset: int, position: int, spans: list[Span], kinds: list[str]) -> str:
    """Return the redacted text from `position` to the end of the last span, and add to `kinds`.

    `source` is the part of the text that begins at `offset`.
    """
    pieces = []
    position -= offset
    for span in spans:
        start, end = span.start - offset, span.end - offset
        pieces.append(source[position:start])
        removed, position = source[start:end], end
        if removed in (REDACTED, WITHHELD):
            pieces.append(removed)
            continue
        kinds += [kind for kind in span.kinds if kind not in kinds]
        before = source[max(0, start - _LOOK_BACK) : start]
        pieces.append(_with_marks(removed, before) if span.marked else REDACTED)
    return "".join(pieces)


def _with_marks(removed: str, before: str) -> str:
    """Return a replacement that keeps the marks whose partners lie outside the removed text."""
    opening, closing = unpaired_marks(removed, before)
    if opening and closing:
        return REDACTED + closing + opening + REDACTED
    return opening + REDACTED + closing
