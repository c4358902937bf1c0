"""Recognises the header of a table, and cuts the rows under it into labelled cells.

A stream cannot run a parser, so this errs towards seeing a table. A label that was wrongly given
to a value costs nothing unless the two together match a rule.
"""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

_MAX_LABEL = 100
_MAX_HEADER = 16_384

_DELIMITER_ROW = re.compile(r"[ \t>]*+[|:]?[ \t:]*+-[ \t|:-]*+")
_MARKDOWN_CELL = re.compile(r"((?:[^|]++|(?<=\\)\|)*+)(?:\||\Z)")
_CONTAINERS = re.compile(r"\A(?:>\s*|(?:[-*+]|\d{1,9}[.)])\s+)*+")
_LAST_COLON = re.compile(r":(?=[*_`]{0,4}\Z)")
_LINK_TARGET = re.compile(r"\]\([^()]*+\)")
# Each separator, with the pattern of a cell and what ends it. Two spaces part aligned columns.
_SEPARATED_CELL = {
    **{
        separator: re.compile(rf'( *+"(?:[^"]++|"")*+" *+|[^{separator}]*+)(?:[{separator}]|\Z)')
        for separator in ",;\t|│"
    },
    "  ": re.compile(r"((?:[^ ]++| (?! ))*+)(?: ++|\Z)"),
}
_OPEN_CELL = re.compile(r'(?:\A|[,;\t|]) ?"(?:[^"]++|"")*+\Z')
# A cell with more digits is data, and one with more words is prose.
_NAME = re.compile(r"(?!(?:\D*+\d){4})(?!(?:\S++\s++){8}).+")

Heeds = Callable[[str], bool]
"""Tells whether a label can change what the rules find after it."""


class LabelledCell(NamedTuple):
    """A value at `row[start:end]`, and the label that a reader takes it to have."""

    label: str
    start: int
    end: int


class MarkdownTable(NamedTuple):
    """A table that a renderer may show as `label: value` lines, so that all of it is judged."""

    labels: tuple[tuple[str, ...], ...]
    quotes: int

    def cells(self, row: str) -> Iterator[LabelledCell]:
        """Yield the cells as they are rendered, and then under any other labels they have."""
        prefix = re.match(rf"(?:\s*>){{0,{self.quotes}}}", row)
        spans = _markdown_spans(row, prefix.end() if prefix else 0)
        for column, span in enumerate(spans):
            yield LabelledCell(self.labels[column][0] if column < len(self.labels) else "", *span)
        for labels, span in zip(self.labels, spans, strict=False):
            yield from (LabelledCell(label, *span) for label in labels[1:])
        if spans:  # A table may have its labels down the side.
            side = _as_label(row[slice(*spans[0])])
            yield from (LabelledCell(side, *span) for span in spans[1:])

    def goes_on(self, row: str, _after_gap: bool) -> bool:
        return "|" in row


class SeparatedTable(NamedTuple):
    """CSV and its like. It is shown as written, so only the columns that a rule heeds count."""

    labels: tuple[tuple[str, ...], ...]
    separator: str
    may_have_gaps: bool  # whether its header is plainly no prose, which a blank line would end

    def cells(self, row: str) -> Iterator[LabelledCell]:
        for labels, span in zip(self.labels, _separated_spans(row, self.separator), strict=False):
            yield from (LabelledCell(label, *span) for label in labels)

    def goes_on(self, row: str, after_gap: bool) -> bool:
        """Tell whether a line belongs to it. One after a blank line must have every column."""
        if not row.strip():
            return self.may_have_gaps
        if after_gap:
            return len([*_separated_spans(row, self.separator)]) == len(self.labels)
        return self.separator in row


Table = MarkdownTable | SeparatedTable


def markdown_table(header: str, line: str, heeds: Heeds) -> MarkdownTable | None:
    """Return the table that these two lines begin, if they do."""
    if "|" not in header or not _DELIMITER_ROW.fullmatch(line):
        return None
    # Counting from the right passes over the marks of any quotes and lists.
    columns = len(re.findall("-+", line))
    names = [header[start:end] for start, end in _markdown_spans(header, 0)[-columns:]]
    if len(names) < columns:
        return None
    names[0] = _CONTAINERS.sub("", names[0])
    labels = [(name, *filter(heeds, _spellings(name)[1:])) for name in map(_as_label, names)]
    return MarkdownTable(tuple(labels), line.count(">"))


def separated_tables(line: str, heeds: Heeds) -> Iterator[SeparatedTable]:
    """Yield a table for each separator by which the line is a header with a heeded label."""
    for separator in _SEPARATED_CELL:
        if separator in line and len(line) <= _MAX_HEADER:
            names = [line[start:end] for start, end in _separated_spans(line, separator)]
            labels = [
                tuple(filter(heeds, _spellings(name)))
                if name and len(name) <= _MAX_LABEL and _NAME.fullmatch(name)
                else ()
                for name in names
            ]
            if any(labels) and sum(map(bool, names)) > 1:
                tight = separator in ",;\t" and f"{separator} " not in line
                yield SeparatedTable(tuple(labels), separator, may_have_gaps=tight)


def ends_in_quotes(row: str) -> bool:
    """Tell whether a row of CSV stops inside a quoted cell, and so goes on in the next line."""
    return row.count('"') % 2 == 1 and bool(_OPEN_CELL.search(row))


def _spellings(name: str) -> list[str]:
    """Return the name, and `phone_number` or `PhoneNumber` also as the words that a rule knows."""
    words = re.sub("_|(?<=[a-z])(?=[A-Z])", " ", name)
    return [name] if words == name else [name, words]


def _as_label(cell: str) -> str:
    """Return a cell's text at a bounded length, and without a colon of its own at the end."""
    label = _LAST_COLON.sub("", cell)
    return label if len(label) <= _MAX_LABEL else _LINK_TARGET.sub("]", label)[-_MAX_LABEL:]


def _markdown_spans(row: str, start: int) -> list[tuple[int, int]]:
    start, end = _stripped(row, start, len(row))
    cells = _MARKDOWN_CELL.finditer(row, start + row.startswith("|", start), end)
    return [_stripped(row, *cell.span(1)) for cell in cells if cell[0]]


def _separated_spans(row: str, separator: str) -> Iterator[tuple[int, int]]:
    for cell in _SEPARATED_CELL[separator].finditer(row, len(row) - len(row.lstrip("> \ufeff"))):
        start, end = _stripped(row, *cell.span(1))
        quoted = end - start > 1 and row[start] == row[end - 1] and row[start] in "\"'"
        yield start + quoted, end - quoted


def _stripped(row: str, start: int, end: int) -> tuple[int, int]:
    """Return the span without white space, also that inside a code span which fills it."""
    text = row[start:end].lstrip()
    start, text = end - len(text), text.rstrip()
    if text.startswith("` ") and text.endswith(" `") and text.count("`") == 2:
        return _stripped(row, start + 1, start + len(text) - 1)
    return start, start + len(text)
