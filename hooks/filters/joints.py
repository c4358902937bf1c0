"""Finds the rest of a secret that began in the text before this one."""

import re
from collections.abc import Sequence

from hooks.filters.rules import Finder, Rule, RuleMatch
from hooks.filters.scanner import RuleFinder

TAIL = 16_384
"""How much of a text's end can be the beginning of a secret. The longest private keys fit."""

_WORD = re.compile(r"[^\W\d_][a-z]{0,15}")
_LONGEST_WORD = 16


def joint_finders(rules: Sequence[Rule], after: str) -> list[Finder]:
    """Return a finder for each way in which a text can be joined to the one before it.

    White space at the joint tells nothing: a model adds some inside a token, and a provider trims
    it between the groups of a card number.
    """
    tail = after[-TAIL:].rstrip()
    if not tail:
        return []
    ended = any(match.end == len(tail) for match in RuleFinder(rules).feed(tail, final=True))
    return [_JointFinder(rules, tail + gap, ended) for gap in ("", " ", "\n")]


class _JointFinder(Finder):
    """Reports the matches that cross from `before` into the text, cut down to their part in it.

    If `before` `ended` in a whole secret, an ordinary word is not taken for more of it.
    """

    def __init__(self, rules: Sequence[Rule], before: str, ended: bool) -> None:
        self._finder: Finder | None = RuleFinder(rules)
        self._finder.feed(before, final=False)
        self._joint = len(before)
        self._ended = ended
        self._length = 0
        self._space = 0  # how much white space the text begins with
        self._opening = ""  # the first few characters after that

    def feed(self, delta: str, final: bool) -> list[RuleMatch]:
        self._length += len(delta)
        if self._finder is None:
            self.decided = self._length
            return []
        if not self._opening:
            delta = delta.lstrip()
            self._space = self._length - len(delta)
        self._opening = (self._opening + delta[:_LONGEST_WORD])[: _LONGEST_WORD + 1]
        found = [
            match._replace(start=self._space, end=self._space + match.end - self._joint)
            for match in self._finder.feed(delta, final)
            if match.start < self._joint < match.end and not self._is_word(match.end - self._joint)
        ]
        if self._finder.decided >= self._joint:
            self._finder = None
        self.decided = self._space if self._finder else self._length
        return found

    def _is_word(self, length: int) -> bool:
        short = length <= _LONGEST_WORD
        return self._ended and short and bool(_WORD.fullmatch(self._opening, 0, length))
