"""Reads a growing text in one way, such as without emphasis marks, and maps positions back."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from copy import copy
from itertools import accumulate

from hooks.filters.markup import SOURCE, Reading, tokens, visible_forms


class Reader:
    """Turns deltas of a source into deltas of one reading of it."""

    def __init__(self, reading: Reading = SOURCE) -> None:
        self.length = 0
        """How many characters of the reading have been returned."""
        self.unread = ""
        """The end of the source, if it may be the beginning of a token."""
        self._reading = reading
        self._source_length = 0  # without `unread`
        self._previous = "\n"  # the source's character before `unread`
        # From each anchor on, the reading and the source advance together.
        self._reading_anchors = [0]
        self._source_anchors = [0]

    def fork(self, reading: Reading) -> Reader:
        """Return a copy that uses another reading from here on."""
        reader = copy(self)
        reader._reading = reading
        reader._reading_anchors = self._reading_anchors.copy()
        reader._source_anchors = self._source_anchors.copy()
        return reader

    def read(self, delta: str, final: bool) -> str:
        """Take a delta of the source, and return as much of the reading as is now certain."""
        source = self.unread + delta
        shown = self._without_markup(source, final) if self._reading else source
        if taken := len(source) - len(self.unread):
            self._source_length += taken
            self._previous = source[taken - 1]
        self.length += len(shown)
        return shown

    def _without_markup(self, source: str, final: bool) -> str:
        # A token may look at the character before it, for which this stands in.
        stand_in = "a" if self._previous.isalnum() else "\n" if self._previous == "\n" else " "
        parts = tokens(self._reading, final).split(stand_in + source)
        parts[0], self.unread = parts[0][1:], ""
        if len(parts) > 1 and parts[-3]:
            self.unread = parts[-3]
            del parts[-3:]
        del parts[1::3]  # Text and tokens now alternate.
        if len(parts) == 1:
            return parts[0]
        in_source = list(accumulate(map(len, parts), initial=self._source_length))[1:-1]
        parts[1::2] = visible_forms(parts[1::2])
        in_reading = list(accumulate(map(len, parts), initial=self.length))[1:-1]
        if in_reading[0] == in_reading[-1]:  # Any amount of bare markup needs only two anchors.
            del in_source[1:-1], in_reading[1:-1]
        self._source_anchors += in_source
        self._reading_anchors += in_reading
        return "".join(parts)

    def source_start(self, position: int) -> int:
        """Return where the character at `position` starts, after any markup before it."""
        index = bisect_right(self._reading_anchors, position) - 1
        return self._source_anchors[index] + position - self._reading_anchors[index]

    def source_end(self, position: int) -> int:
        """Return where the character before `position` ends, before any markup after it."""
        index = bisect_left(self._reading_anchors, position)
        if self._reading_anchors[index : index + 1] == [position]:
            return self._source_anchors[index]
        return self.source_start(position)

    def forget_before(self, position: int) -> None:
        """Free what is needed only to map the characters before `position`."""
        if passed := bisect_right(self._reading_anchors, position) - 1:
            del self._reading_anchors[:passed], self._source_anchors[:passed]
