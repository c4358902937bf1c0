"""What a rule is, and the two general kinds: fixed strings and regular expressions."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import regex


class RuleMatch(NamedTuple):
    """The position of a match, and the kind of data in it."""

    start: int
    end: int
    kind: str
    marked: bool = False
    """Whether it matches only with marks left out. Otherwise any marks are part of the secret."""


class Finder(ABC):
    """Finds matches in one text that arrives in deltas, at positions counted from its start."""

    decided = 0
    """No match that is yet to be reported starts before this position."""

    @abstractmethod
    def feed(self, delta: str, final: bool) -> list[RuleMatch]:
        """Take a delta, and return the matches that it makes certain."""


class Rule(ABC):
    """Finds one family of matches. It keeps no state, so that all streams can share it."""

    context = 1
    """How many characters before a position the rule may look at."""
    unbounded = False
    """Whether the rule can only be given a whole text."""
    cue = ""
    """A regular expression found in every label that the rule `heeds`, if it heeds any."""

    @abstractmethod
    def scan(self, text: str, position: int, final: bool) -> tuple[list[RuleMatch], int]:
        """Return the matches from `position` on that no more text can change, and where to resume.

        No later match starts before the position returned. `final` says that the text has ended.
        """

    def heeds(self, label: str) -> bool:
        """Tell whether a value can match after `label: ` that does not match alone."""
        return bool(self.cue and re.search(self.cue, label))

    def beginning(self, text: str) -> RuleMatch | None:
        """Return the end of the text if it is the beginning of a secret and of little else."""
        return None


class SearchRule(Rule):
    """A rule that can say separately where it matches and where it must wait for more text."""

    @abstractmethod
    def find(self, text: str, position: int, limit: int) -> RuleMatch | None:
        """Return the first match that starts at `position` or later, and before `limit`."""

    @abstractmethod
    def undecided(self, text: str, position: int) -> int:
        """Return the first start from which an attempt to match runs into the end of the text."""

    def scan(self, text: str, position: int, final: bool) -> tuple[list[RuleMatch], int]:
        findings = []
        limit = len(text) if final else self.undecided(text, position)
        while position < limit and (finding := self.find(text, position, limit)):
            findings.append(finding)
            position = finding.end
            if position > limit:
                limit = self.undecided(text, position)
        return findings, limit


class PrefixFinder:
    """Finds where a text ends in the beginning, but not the whole, of one of some words."""

    def __init__(self, words: Iterable[str], after: str = "") -> None:
        self._words = sorted(words)
        self._longest = max(map(len, self._words))
        initials = re.escape("".join({word[0] for word in self._words}))
        self._initial = re.compile(f"{after}[{initials}]")

    def find(self, text: str, position: int) -> int:
        """Return where that unfinished word starts, or the text's length if there is none."""
        for initial in self._initial.finditer(text, max(position, len(text) - self._longest)):
            tail = text[initial.start() :]
            index = bisect_right(self._words, tail)
            if index < len(self._words) and self._words[index].startswith(tail):
                return initial.start()
        return len(text)


class PatternRule(SearchRule):
    """Matches a regular expression that looks at most `reach` characters ahead."""

    def __init__(self, kind: str, pattern: str, reach: int) -> None:
        self._kind = kind
        self._reach = reach
        self._pattern = re.compile(pattern)
        self._probe = compile_probe(pattern)

    def find(self, text: str, position: int, limit: int) -> RuleMatch | None:
        match = self._pattern.search(text, position)
        return RuleMatch(*match.span(), self._kind) if match and match.start() < limit else None

    def undecided(self, text: str, position: int) -> int:
        match = self._probe.search(text, max(position, len(text) - self._reach), partial=True)
        return match.start() if match else len(text)


class Literals(SearchRule):
    """Matches fixed strings, even inside a word."""

    def __init__(self, kind: str, values: Iterable[str]) -> None:
        self._kind = kind
        self._values = sorted(values, key=len, reverse=True)
        self._prefixes = PrefixFinder(self._values)

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        return re.compile("|".join(map(re.escape, self._values)))

    def find(self, text: str, position: int, limit: int) -> RuleMatch | None:
        match = self._pattern.search(text, position)
        return RuleMatch(*match.span(), self._kind) if match and match.start() < limit else None

    def undecided(self, text: str, position: int) -> int:
        return self._prefixes.find(text, position)


def compile_probe(pattern: str) -> regex.Pattern[str]:
    """A pattern that, with `partial=True`, matches where more text could change the outcome.

    `regex` prefers any complete match to a partial one. Failing at the end leaves it only the
    partial ones, and makes it try every path.
    """
    import regex

    return regex.compile(rf"(?:{pattern})[\s\S](*FAIL)")
