"""Runs the rules over one reading of a growing text, such as the one without emphasis marks."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Sequence

from hooks.filters.markup import SOURCE, VISIBLE_FORM, Reading, tokens
from hooks.filters.rules import Rule, RuleMatch


class ReadingScanner:
    """Tracks how far each rule has got in one reading.

    It keeps only the text that a rule may still look at, and reports positions in the source, with
    its markup.
    """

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
        # From each anchor on, the reading and the source advance together.
        self._reading_anchors = [0]
        self._source_anchors = [0]

    def fork(self, reading: Reading) -> ReadingScanner:
        """Return a copy that uses another reading from here on."""
        scanner = ReadingScanner(self._rules)
        vars(scanner).update(vars(self))
        scanner._reading = reading
        scanner._reading_anchors = self._reading_anchors.copy()
        scanner._source_anchors = self._source_anchors.copy()
        return scanner

    def agrees_with(self, other: ReadingScanner) -> bool:
        """Whether the two would find the same from here on, given text without markup."""
        return (
            self._text == other._text
            and self._read == other._read
            and self._cursors == other._cursors
            and self.decided == other.decided
        )

    def feed(self, delta: str, final: bool) -> list[RuleMatch]:
        """Take a delta, and return the matches that it makes certain."""
        if self._reading:
            self._read_markup(delta, final)
        else:
            self._text += delta
            self._read += len(delta)
            self._previous = delta[-1:] or self._previous
        found, cursors = [], []
        for rule, cursor in zip(self._rules, self._cursors, strict=True):
            findings, cursor = rule.scan(self._text, cursor, final)
            cursors.append(cursor)
            for start, end, kind in findings:
                found.append(RuleMatch(self._source_start(start), self._source_end(end), kind))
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
            if token.lastgroup not in VISIBLE_FORM:
                stop = start
                break
            shown = VISIBLE_FORM[token.lastgroup](token[0])
            pieces += source[position:start], shown
            length += start - position + len(shown)
            self._reading_anchors += length - len(shown), length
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
        if len(self._reading_anchors) > 1:
            passed = bisect_right(self._source_anchors, self.decided) - 1
            del self._reading_anchors[:passed], self._source_anchors[:passed]
        self._cursors = cursors

    def _source_start(self, position: int) -> int:
        """Where the character at `position` starts, after any markup before it."""
        position += self._dropped
        index = bisect_right(self._reading_anchors, position) - 1
        return self._source_anchors[index] + position - self._reading_anchors[index]

    def _source_end(self, position: int) -> int:
        """Where the character before `position` ends, before any markup after it."""
        absolute = position + self._dropped
        index = bisect_left(self._reading_anchors, absolute)
        if self._reading_anchors[index : index + 1] == [absolute]:
            return self._source_anchors[index]
        return self._source_start(position)
