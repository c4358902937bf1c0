"""Redaction of a text that arrives in deltas. A whole text is a stream of one delta.

For any cutting of a text, what is released adds up to the same result, because:

- a view reports a match only once no further text can change it;
- text is released only up to the first position that some view has not decided;
- matches that overlap become one replacement, which waits until nothing more can join it.
"""

from collections.abc import Iterator, Sequence

from hooks.filters.markup import DECODED, READINGS, SOURCE, Reading, syntaxes_in, unpaired_marks
from hooks.filters.rules import Rule, Span
from hooks.filters.view import View

# Square brackets would make a link out of a "(" or ":" that follows.
REDACTED = "‹redacted›"
WITHHELD = "‹withheld: a filter could not finish›"

_SHORT_TAIL = 256
_LOOK_BACK = 200


class FilterStream:
    """Feed it deltas, then finish it once. Each call returns the text that it newly releases."""

    def __init__(self, rules: Sequence[Rule], *, hold: bool) -> None:
        self.kinds: list[str] = []
        self._hold = hold
        self._failed = False
        self._waiting: list[str] = []  # deltas that the views have not seen
        self._waiting_length = 0
        self._held = ""  # source that they have seen, and that is not released
        self._released = 0
        self._before = ""  # the end of the released source
        self._spans: list[Span] = []
        self._literal: set[Span] = set()  # those of them that match with no mark left out
        self._syntaxes = SOURCE
        self._views = {SOURCE: View(rules)}

    def feed(self, delta: str) -> str:
        self._waiting.append(delta)
        self._waiting_length += len(delta)
        # A long tail is scanned again only when it has grown by an eighth: linear work in all.
        if self._hold or self._waiting_length * 8 < len(self._held) - _SHORT_TAIL:
            return ""
        return self._advance(final=False)

    def finish(self) -> str:
        rest = "" if self._failed else self._advance(final=True)
        return WITHHELD if self._failed else rest

    def _advance(self, final: bool) -> str:
        text = "".join(self._waiting)
        self._waiting.clear()
        self._waiting_length = 0
        self._held += text
        if syntaxes := syntaxes_in(text):
            self._fork(self._syntaxes | syntaxes)
        try:
            decided = self._scan(text, final)
        except (TimeoutError, MemoryError):
            self._failed = self._hold = True
            self.kinds.append("timeout")
            return ""
        if self._syntaxes:
            self._rejoin()
        replaced = "".join(self._replace(decided)) if self._spans else ""
        stop = min(decided, self._spans[0].start) if self._spans else decided
        return replaced + self._take(stop)

    def _fork(self, syntaxes: Reading) -> None:
        """Readings share a view until markup turns up on which they differ."""
        if syntaxes != self._syntaxes:
            parents = {reading & syntaxes: reading & self._syntaxes for reading in READINGS}
            self._views = {new: self._views[old].fork(new) for new, old in parents.items()}
            self._syntaxes = syntaxes

    def _rejoin(self) -> None:
        source = self._views[SOURCE]
        if all(view.agrees_with(source) for view in self._views.values()):
            self._syntaxes, self._views = SOURCE, {SOURCE: source}

    def _scan(self, text: str, final: bool) -> int:
        decided = self._released + len(self._held)
        for reading, view in self._views.items():
            if spans := view.feed(text, final):
                self._spans += spans
                if reading in (SOURCE, DECODED & self._syntaxes):
                    self._literal.update(spans)
            decided = min(decided, view.decided)
        return decided

    def _replace(self, decided: int) -> Iterator[str]:
        """Release the text up to the end of the last replacement that is settled."""
        groups = list(_overlapping(self._spans))
        self._spans = [span for end, group in groups if end > decided for span in group]
        source, offset = self._before + self._held, self._released - len(self._before)
        position = self._released
        for end, group in groups:
            if end > decided:
                break
            start = group[0].start
            yield source[position - offset : start - offset]
            before = source[max(0, start - offset - _LOOK_BACK) : start - offset]
            yield self._replacement(group, source[start - offset : end - offset], before)
            position = end
        self._literal.intersection_update(self._spans)
        self._take(position)

    def _replacement(self, group: list[Span], removed: str, before: str) -> str:
        if removed in (REDACTED, WITHHELD):
            return removed
        self.kinds += [
            kind for kind in dict.fromkeys(s.kind for s in group) if kind not in self.kinds
        ]
        if group[0] in self._literal:  # Then any marks in it are part of the secret.
            return REDACTED
        opening, closing = unpaired_marks(removed, before)
        if opening and closing:
            return REDACTED + closing + opening + REDACTED
        return opening + REDACTED + closing

    def _take(self, stop: int) -> str:
        length = stop - self._released
        taken, self._held = self._held[:length], self._held[length:]
        self._released = stop
        self._before = (self._before + taken)[-_LOOK_BACK:]
        return taken


def _overlapping(spans: list[Span]) -> Iterator[tuple[int, list[Span]]]:
    """Each run of overlapping spans, in order, with its end."""
    group: list[Span] = []
    end = 0
    for span in sorted(spans, key=lambda span: (span.start, -span.end, span.kind)):
        if group and span.start >= end:
            yield end, group
            group = []
        group.append(span)
        end = max(end, span.end)
    yield end, group
