"""The operator's own regular expressions.

They are written in the syntax of `re`, whose parser tells how far they can reach. They run in
`regex`, which can time out and can match partially.
"""

import re
from collections.abc import Iterator

# Neither `re` nor `regex` has a public way to ask how long a match can be, which decides whether a
# pattern can stream. `tests/hooks/test_interpreter.py` notices if this parser changes.
from re import _parser  # type: ignore[attr-defined]
from typing import Any

import regex

from hooks.filters.rules import Rule, RuleMatch, compile_probe

_SECONDS = 0.25
_SECONDS_PER_CHARACTER = 2e-6

# Escapes, character classes and comments are matched only so that they are passed over.
_PIECE = re.compile(
    r"(?P<anchor>\\[bBZ]|\$)|(?P<repeat>[*+?]|\{[\d,]+\})\?|(?P<atomic>\(\?>)"
    r"|\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\(\?#[^)]*\)",
    re.DOTALL,
)
# `regex` settles an anchor at the end of the text as if nothing could follow. Looking at the next
# character first makes it wait. `$` looks one further, since it also matches before a last "\n".
_PEEK = r"(?=[\s\S]|)"
_PEEK_PAST_NEWLINE = r"(?=\n?[\s\S]|)"


class OperatorPattern(Rule):
    """One of `filters.patterns`. A scan that takes too long raises `TimeoutError`.

    It is `unbounded` if a match can be of any length, and then no text can stream.
    """

    cue = r"\w"

    def __init__(self, source: str) -> None:
        self.source = source
        try:
            tree = _parser.parse(source)
            self._pattern = regex.compile(source)
            # The line break ends a comment on the last line of a verbose pattern.
            ending = "\n" if tree.state.flags & re.VERBOSE else ""
            self._probe = compile_probe(_PIECE.sub(_for_probe, source) + ending)
        except (re.error, regex.error, OverflowError, RecursionError) as error:
            raise ValueError(f"filters.patterns: cannot compile '{source}': {error}") from error
        lookarounds = list(_lookarounds(tree))
        reach = tree.getwidth()[1] + sum(width for _, width in lookarounds)
        self.unbounded = reach >= _parser.MAXREPEAT - 1
        self.context = 1 + sum(width for direction, width in lookarounds if direction < 0)

    def scan(self, text: str, position: int, final: bool) -> tuple[list[RuleMatch], int]:
        timeout = _SECONDS + _SECONDS_PER_CHARACTER * len(text)
        limit = len(text) if final else self._undecided(text, position, timeout)
        findings = []
        # One search for all matches, so that they share the timeout.
        for match in self._pattern.finditer(text, position, timeout=timeout):
            start, end = match.span()
            if start >= limit:
                break
            if end > start:
                findings.append(RuleMatch(start, end, "pattern"))
            if end > limit:
                limit = self._undecided(text, end, timeout)
        return findings, limit

    def heeds(self, label: str) -> bool:
        text = f"{label}: "
        return self.unbounded or self.context > 1 or self._undecided(text, 0, _SECONDS) < len(text)

    def _undecided(self, text: str, position: int, timeout: float) -> int:
        match = self._probe.search(text, position, partial=True, timeout=timeout)
        return match.start() if match else len(text)


def _for_probe(piece: re.Match[str]) -> str:
    """Rewrite what would let a partial match go unnoticed."""
    if anchor := piece["anchor"]:
        peek = _PEEK_PAST_NEWLINE if anchor == "$" else _PEEK
        return f"(?:{peek}{anchor}{peek})"  # On both sides, since a lookbehind runs backwards.
    # A lazy repeat can give up at the end of the text. A greedy one tries the same paths, unless
    # its group is atomic.
    return "(?:" if piece["atomic"] else piece["repeat"] or piece[0]


def _lookarounds(node: Any) -> Iterator[tuple[int, int]]:
    """The direction and the greatest width of each lookaround in a parse tree."""
    if isinstance(node, _parser.SubPattern | list | tuple):
        if len(node) == 2 and (node[0] is _parser.ASSERT or node[0] is _parser.ASSERT_NOT):
            direction, inner = node[1]
            yield direction, inner.getwidth()[1]
        for child in node:
            yield from _lookarounds(child)
