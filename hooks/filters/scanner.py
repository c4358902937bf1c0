"""One reading of a growing source, and how far each rule has got in it."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Sequence

from hooks.filters.markup import SHOWS, SOURCE, Reading, tokens
from hooks.filters.rules import Rule, Span


class View:
    """Keeps only the text that a rule may still look at. It reports positions in the source."""

    def __init__(self, rules: Sequence[Rule], reading: Reading = SOURCE) -> None:
        self.decided = 0
        """No match that is yet to be reported starts before this position."""
        self._rules = rules
        self._reading = reading
        self._context = max([rule.context for rule in rules], default=0)
        self._text = ""
        self._cursors = [0] * len(rules)
        self._dropped = 0  # how much has been cut from the front of `_text`
        self._read = 0  # how much of the source has gone into `_text`
        self._unread = ""  # the rest of the source, which may be the beginning of a token
        self._previous = " "  # the source's character before that
        # From each anchor on, the view and the source advance together.
        self._view_anchors = [0]
        self._source_anchors = [0]

    def fork(self, reading: Reading) -> View:
        """A copy that reads on in another way."""
        view = View(self._rules)
        vars(view).update(vars(self))
        view._reading = reading
        view._view_anchors = self._view_anchors.copy()
        view._source_anchors = self._source_anchors.copy()
        return view

    def agrees_with(self, other: View) -> bool:
        """Whether the two would find the same from here on, given text without markup."""
        return (
            self._text == other._text
            and self._read == other._read
            and self._cursors == other._cursors
            and self.decided == other.decided
        )

    def feed(self, delta: str, final: bool) -> list[Span]:
        """The matches that this delta settles."""
        if self._reading:
            self._read_markup(delta, final)
        else:
            self._text += delta
            self._read += len(delta)
            self._previous = delta[-1:] or self._previous
        found, cursors = [], []
        for rule, cursor in zip(self._rules, self._cursors, strict=True):
            spans, cursor = rule.scan(self._text, cursor, final)
            cursors.append(cursor)
            for start, end, kind in spans:
                found.append(Span(self._source_start(start), self._source_end(end), kind))
        self._advance(cursors)
        return found

    def _read_markup(self, delta: str, final: bool) -> None:
        source = self._previous + self._unread + delta
        offset = self._read - 1
        pieces = [self._text]
        length = self._dropped + len(self._text)
        position, stop = 1, len(source)
        for token in tokens(self._reading, final).finditer(source, position):
            start, end = token.span()
            if token.lastgroup not in SHOWS:
                stop = start
                break
            shown = SHOWS[token.lastgroup](token[0])
            pieces += source[position:start], shown
            length += start - position + len(shown)
            self._view_anchors += length - len(shown), length
            self._source_anchors += offset + start, offset + end
            position = end
        self._text = "".join(pieces) + source[position:stop]
        self._read = offset + stop
        self._previous, self._unread = source[stop - 1], source[stop:]

    def _advance(self, cursors: list[int]) -> None:
        earliest = min(cursors) if cursors else len(self._text)
        self.decided = self._source_start(earliest)
        if (spare := earliest - self._context) > 0:
            self._text = self._text[spare:]
            self._dropped += spare
            cursors = [cursor - spare for cursor in cursors]
        if len(self._view_anchors) > 1:
            passed = bisect_right(self._source_anchors, self.decided) - 1
            del self._view_anchors[:passed], self._source_anchors[:passed]
        self._cursors = cursors

    def _source_start(self, position: int) -> int:
        """Where the character at `position` starts, after any markup before it."""
        position += self._dropped
        index = bisect_right(self._view_anchors, position) - 1
        return self._source_anchors[index] + position - self._view_anchors[index]

    def _source_end(self, position: int) -> int:
        """Where the character before `position` ends, before any markup after it."""
        absolute = position + self._dropped
        index = bisect_left(self._view_anchors, absolute)
        if self._view_anchors[index : index + 1] == [absolute]:
            return self._source_anchors[index]
        return self._source_start(position)
