"""Judges the values in a table together with their labels.

Many rules need a label before a value, as in `SSN: 536904399`. A table keeps the two apart, and a
renderer or a reader puts them together. So the rows are written out as `label: value` lines, the
rules run over those, and each match is traced back to the cells that it touches.
"""

import re
import sys
from bisect import bisect_right
from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

from hooks.filters.columns import (
    MarkdownTable,
    Table,
    ends_in_quotes,
    markdown_table,
    separated_tables,
)
from hooks.filters.rules import Finder, Rule, RuleMatch
from hooks.filters.scanner import WINDOW, RuleFinder

_LINE = re.compile(r"([^\r\n]*+)([\r\n])")
_BORDER = re.compile(r"[\s>|:]*+[-=+─├╞═][-=+|:\s─-╿]*+")  # such as that under a header
_MAX_TABLES = 4
_MAX_RECORD = 8192  # for a row of CSV whose quoted cell goes on over several lines
_MAX_KNOWN_LABELS = 4096


class _Value(NamedTuple):
    """Where a cell's value lies in the labelled lines, and how much later in the source."""

    start: int
    end: int
    shift: int


class _LabelledLines:
    """Runs the rules over the rows of one table."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self.decided = sys.maxsize
        """No match in the rows so far that is yet to be returned starts before this position."""
        self._finder = RuleFinder(rules)
        self._unscanned: list[str] = []
        self._length = self._scanned = 0
        self._values: list[_Value] = []  # those that a match may yet touch
        self._found: list[RuleMatch] = []

    def add(self, table: Table, row: str, position: int) -> None:
        """Write out a row that starts at `position` in the source."""
        for label, start, end in table.cells(row):
            line = f"{label}: {row[start:end]}\n" if label else f"{row[start:end]}\n"
            self._unscanned.append(line)
            self._length += len(line)
            if end > start:
                at = self._length - 1 - (end - start)
                self._values.append(_Value(at, self._length - 1, position + start - at))
            if self._length - self._scanned > WINDOW:
                self._scan(final=False)

    def matches(self, final: bool) -> list[RuleMatch]:
        """Return the new matches, at their positions in the source."""
        if self._unscanned or final:
            self._scan(final)
        found, self._found = self._found, []
        return found

    def _scan(self, final: bool) -> None:
        values = self._values
        for match in self._finder.feed("".join(self._unscanned), final):
            index = bisect_right(values, match.start, key=attrgetter("end"))
            while index < len(values) and values[index].start < match.end:
                start, end, shift = values[index]
                start, end = max(start, match.start), min(end, match.end)
                self._found.append(match._replace(start=start + shift, end=end + shift))
                index += 1
        self._unscanned, self._scanned = [], self._length
        del values[: bisect_right(values, self._finder.decided, key=attrgetter("end"))]
        self.decided = min([value.start + value.shift for value in values], default=sys.maxsize)


class TableFinder(Finder):
    """Follows the tables in a text. Inside one, a line is undecided until it has ended."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = rules
        self._cues = [re.compile(rule.cue) for rule in rules if rule.cue]
        self._known_labels: dict[str, bool] = {}
        self._length = 0
        self._partial: list[str] = []  # the line that has not ended
        self._position = 0  # where that line starts
        self._previous = ""  # the last line that has ended
        self._after_return = False  # whether it ended in a carriage return
        self._record = ""  # the lines so far of a row that ends inside quotes
        self._tables: list[Table] = []  # every header that the next line could belong to
        self._lines: _LabelledLines | None = None

    def feed(self, delta: str, final: bool) -> list[RuleMatch]:
        found: list[RuleMatch] = []
        self._length += len(delta)
        if final:
            delta += "\n"
        if cut := max(delta.rfind("\n"), delta.rfind("\r")) + 1:
            found = self._read("".join([*self._partial, delta[:cut]]))
            self._partial.clear()
        self._partial.append(delta[cut:])
        if final:
            found += self._close()
        self.decided = self._length
        if self._lines:
            found += self._lines.matches(final=False)
            self.decided = min(self._position - len(self._record), self._lines.decided)
        return found

    def _read(self, block: str) -> list[RuleMatch]:
        """Take some whole lines."""
        found: list[RuleMatch] = []
        cued = len(block) > 2 * WINDOW or self._is_cued(block)
        if not (self._tables or cued or "|" in block or "|" in self._previous):
            self._position += len(block)
            self._previous, self._after_return = "", block[-1] == "\r"
            return found
        for line, ending in _LINE.findall(block):
            if line or not self._after_return:
                if self._tables:
                    found += self._row(line)
                self._header(line, cued)
                self._previous = line
            if self._record:
                self._record += ending
            self._position += len(line) + 1
            self._after_return = ending == "\r"
        return found

    def _row(self, line: str) -> list[RuleMatch]:
        """Judge a line under each header whose table it continues, and close the others."""
        position, row = self._position - len(self._record), self._record + line
        separated = not self._in_markdown()
        if separated and _BORDER.fullmatch(row):
            return []
        self._record = row if separated and len(row) < _MAX_RECORD and ends_in_quotes(row) else ""
        after_gap = row == line and not self._previous.strip()
        self._tables = [it for it in self._tables if self._record or it.goes_on(row, after_gap)]
        if not (self._tables and self._lines):
            return self._close()
        for table in self._tables:
            # A stray quote must not hide the rows after it, so each line also counts alone.
            self._lines.add(table, line, self._position)
            if row != line and not self._record:
                self._lines.add(table, row, position)
        return []

    def _header(self, line: str, cued: bool) -> None:
        tables: list[Table] = []
        if table := markdown_table(self._previous, line, self._heeds):
            # The header's line was taken for CSV until this one came.
            self._tables = [it for it in self._tables if isinstance(it, MarkdownTable)]
            self._record, tables = "", [table]
        elif cued and not self._in_markdown() and self._is_cued(line):
            tables += separated_tables(line, self._heeds)
        for new in tables:
            if new not in self._tables:
                self._tables[_MAX_TABLES - 1 :] = [new]
                self._lines = self._lines or _LabelledLines(self._rules)

    def _close(self) -> list[RuleMatch]:
        lines, self._lines, self._tables, self._record = self._lines, None, [], ""
        return lines.matches(final=True) if lines else []

    def _in_markdown(self) -> bool:
        return bool(self._tables) and isinstance(self._tables[0], MarkdownTable)

    def _is_cued(self, text: str) -> bool:
        return any(cue.search(text, 0, 2 * WINDOW) for cue in self._cues)

    def _heeds(self, label: str) -> bool:
        if label not in self._known_labels:
            if len(self._known_labels) > _MAX_KNOWN_LABELS:
                self._known_labels.clear()
            self._known_labels[label] = any(rule.heeds(label) for rule in self._rules)
        return self._known_labels[label]
