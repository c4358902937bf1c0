"""Merges what the finders report into spans that no further text can change."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from hooks.filters.joints import TAIL, joint_finders
from hooks.filters.rules import Finder, PatternRule, Rule, RuleMatch
from hooks.filters.scanner import WINDOW, RuleFinder, windows
from hooks.filters.secrets import CREDENTIAL, distinctive_credentials
from hooks.filters.tables import TableFinder

_ALLOWED = "allowed"


class Span(NamedTuple):
    """A run of overlapping matches. `marked` is that of the first."""

    start: int
    end: int
    kinds: list[str]
    marked: bool


def allow_rules(values: Iterable[str], credentials: Sequence[str]) -> list[Rule]:
    """Return the rule that marks these values as allowed, wherever they are not part of a word."""
    own, distinctive = set(map(str.strip, credentials)), distinctive_credentials(credentials)
    allowed = [
        value
        for value in sorted(map(str.strip, values), key=len, reverse=True)
        if value and value not in own and not any(it in value for it in distinctive)
    ]
    if not allowed:
        return []
    choices = "|".join(
        f"(?i:{re.escape(value)})" if re.fullmatch(r"[^\s@]+@[^\s@]+", value) else re.escape(value)
        for value in allowed
    )
    pattern = f"(?<![A-Za-z0-9])(?:{choices})(?![A-Za-z0-9])"
    return [PatternRule(_ALLOWED, pattern, reach=len(allowed[0]) + 1)]


class Matcher:
    """Finds what is to be redacted in one text. Raises `TimeoutError` if a rule takes too long."""

    def __init__(self, rules: Sequence[Rule], after: str = "") -> None:
        self.settled = 0
        """No span that is yet to be returned starts before this position."""
        self._rules = rules
        self._after = after
        self._finders: list[Finder] = []
        self._matches: list[RuleMatch] = []

    def feed(self, delta: str, final: bool) -> list[Span]:
        """Take a delta, and return the spans that nothing more can join or excuse."""
        if not self._finders:
            rules = self._rules
            self._finders = [
                RuleFinder(rules),
                TableFinder(rules),
                *joint_finders(rules, self._after),
            ]
        spans = []
        if len(delta) > WINDOW:
            *pieces, delta = windows(delta)
            for piece in pieces:
                spans += self.feed(piece, final=False)
        for finder in self._finders:
            self._matches += finder.feed(delta, final)
        decided = min([finder.decided for finder in self._finders])
        if not self._matches:
            self.settled = decided
        if decided == self.settled:
            return spans
        runs = list(_overlapping(self._matches))
        self._matches = [match for end, run in runs if end > decided for match in run]
        self.settled = min(decided, self._matches[0].start) if self._matches else decided
        return spans + [span for end, run in runs if end <= decided for span in _spans(run)]

    def search(self, text: str, continues: bool = False) -> Iterator[list[Span]]:
        """Yield the spans of a whole text, a window at a time.

        With `continues`, the beginning of a secret at the end of the text is a span too.
        """
        if continues:
            self._matches += self._beginnings(text)
        for start in range(0, len(text), WINDOW):
            yield self.feed(text[start : start + WINDOW], final=start + WINDOW >= len(text))

    def _beginnings(self, text: str) -> Iterator[RuleMatch]:
        offset = max(0, len(text) - TAIL)
        tail = text[offset:].rstrip().rstrip("`*")
        for rule in self._rules:
            if match := rule.beginning(tail):
                yield RuleMatch(offset + match.start, offset + match.end, match.kind)


def _spans(run: list[RuleMatch]) -> Iterator[Span]:
    """Merge a run of overlapping matches, without those that lie inside an allowed value."""
    kept, allowed_until = [], 0
    for match in run:
        if match.kind == _ALLOWED:
            allowed_until = max(allowed_until, match.end)
        elif match.end > allowed_until or match.kind == CREDENTIAL:
            kept.append(match)
    for end, group in _overlapping(kept):
        kinds = list(dict.fromkeys([match.kind for match in group]))
        yield Span(group[0].start, end, kinds, group[0].marked)


def _overlapping(matches: list[RuleMatch]) -> Iterator[tuple[int, list[RuleMatch]]]:
    """Yield each run of overlapping matches, in order, with its end."""
    run: list[RuleMatch] = []
    end = 0
    for match in sorted(matches, key=_order):
        if run and match.start >= end:
            yield end, run
            run = []
        run.append(match)
        end = max(end, match.end)
    if run:
        yield end, run


def _order(match: RuleMatch) -> tuple[int, int, bool, bool, str]:
    return match.start, -match.end, match.kind != _ALLOWED, match.marked, match.kind
