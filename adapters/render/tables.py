"""Tables as text: a narrow one becomes aligned monospace, and a wide one labelled rows."""

import unicodedata
from itertools import zip_longest

from msgspec.structs import replace

from adapters.render.document import Run, Style, text_of

Cell = list[Run]

_NARROW = 44  # about what a phone shows of a monospace line
_MAX_LABEL = 80


def aligned(rows: list[list[Cell]], rules: list[str]) -> str | None:
    """The table as monospace text, or None if it is too wide or would lose a link or a strike.

    `rules` are the cells of the line under the header, whose colons align the columns.
    """
    if any(run.style.link or run.style.strike for row in rows for cell in row for run in cell):
        return None
    texts = [[text_of(cell) for cell in row] for row in rows]
    widths = [0] * max(map(len, texts))
    for row in texts:
        for column, text in enumerate(row):
            widths[column] = max(widths[column], _width(text))
    if sum(widths) + 3 * (len(widths) - 1) > _NARROW:
        return None
    rules = rules + [""] * (len(widths) - len(rules))
    lines = [" │ ".join(map(_pad, row, widths, rules)).rstrip() for row in texts]
    lines.insert(1, "─┼─".join("─" * width for width in widths))
    return "\n".join(lines)


def labelled(rows: list[list[Cell]], style: Style, indent: str) -> list[Run]:
    """A `label: value` line for each cell, and a blank line between rows."""
    header, *body = rows
    labels = [_label(cell, style) for cell in header]
    # A label too long to repeat is given in the first row, and by its number from then on.
    short = [
        label if len(text_of(label)) <= _MAX_LABEL else _label([Run(f"#{number}", style)], style)
        for number, label in enumerate(labels, 1)
    ]
    runs: list[Run] = []
    for number, row in enumerate(body or [[]]):
        if number:
            runs.append(Run("\n", style))
        for label, cell in zip_longest(short[: len(row)] if number else labels, row):
            runs += [Run("\n" + indent, style), *(label or ()), *(cell or ())]
    return runs[1:]


def _label(cell: Cell, style: Style) -> Cell:
    if not text_of(cell):
        return []
    bold = [Run(run.text, replace(run.style, bold=not run.style.code)) for run in cell]
    return [*bold, Run(": ", style)]


def _pad(text: str, width: int, rule: str) -> str:
    spare = width - _width(text)
    left = 0 if not rule.endswith(":") else spare // 2 if rule.startswith(":") else spare
    return " " * left + text + " " * (spare - left)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    spacing = (char for char in text if unicodedata.category(char) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in spacing)
