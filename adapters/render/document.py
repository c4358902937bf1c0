"""The neutral form: the text as a reader sees it, in runs of one style each."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from itertools import accumulate, groupby
from typing import NamedTuple

from msgspec import Struct


class Style(Struct, frozen=True):
    """The look of a run. Code carries no emphasis or link, and a code block nothing else."""

    bold: bool = False
    italic: bool = False
    strike: bool = False
    code: bool = False
    link: str = ""
    quote: bool = False
    heading: int = 0  # its level
    marker: bool = False  # a list's bullet or number
    block: str | None = None  # a code block's language, "" if it names none


PLAIN = Style()
BULLET = "•"


class Run(NamedTuple):
    """A stretch of text in one style."""

    text: str
    style: Style = PLAIN


# Platforms refuse these or delete them, and deleting one would join the words on either side.
_LINE_BREAK = re.compile("[\r\v\f\x85\u2028\u2029]")
_CONTROL = re.compile("[\x00-\x08\x0e-\x1f\x7f]")
# A message that has none of these counts as empty.
VISIBLE = re.compile(
    "[^\\s\u00ad\u180e\u200b-\u200f\u202a-\u202e\u2060-\u206f\u2800\u3164\ufeff\ufffc"
    "\U000e0000-\U000e007f]"
)


class Document:
    """Styled text that can be sliced by position, with its control characters replaced."""

    def __init__(self, runs: Iterable[Run]) -> None:
        groups = groupby((run for run in runs if run.text), key=lambda run: run.style)
        merged = [Run(text_of(group), style) for style, group in groups]
        self.text = _CONTROL.sub("\ufffd", _LINE_BREAK.sub("\n", text_of(merged))).rstrip()
        self._styles = [run.style for run in merged]
        self._edges = [0, *accumulate(len(run.text) for run in merged)]

    def in_block(self, position: int) -> bool:
        return self._styles[bisect_right(self._edges, position) - 1].block is not None

    def runs(self, start: int, end: int) -> list[Run]:
        edges = self._edges
        return [
            Run(self.text[max(start, edges[n]) : min(end, edges[n + 1])], self._styles[n])
            for n in range(bisect_right(edges, start) - 1, bisect_left(edges, end))
        ]


def text_of(runs: Iterable[Run]) -> str:
    return "".join([run.text for run in runs])


def text_with_addresses(runs: Iterable[Run]) -> str:
    """Return the text with each link's address after its label, for where no link can be shown."""
    links = groupby(runs, key=lambda run: run.style.link)
    return "".join(text_of(group) + (link and f" ({link})") for link, group in links)
