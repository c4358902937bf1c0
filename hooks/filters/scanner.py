"""Runs rules over every reading of a growing text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from copy import copy
from functools import cache

from hooks.filters.markup import DECODED, READINGS, SOURCE, Reading, syntaxes_in
from hooks.filters.reader import Reader
from hooks.filters.rules import Finder, Rule, RuleMatch

WINDOW = 32_768
"""How much text goes through a regular expression at once. `re` holds the GIL while it runs."""

_SHORT_TAIL = 256

# What the rules found in a text from certain cursors, and their new cursors.
_Results = dict[tuple[str, tuple[int, ...]], list[tuple[list[RuleMatch], int]]]


def windows(text: str) -> Iterator[str]:
    """Cut a text into pieces that are quick to scan."""
    return (text[start : start + WINDOW] for start in range(0, len(text), WINDOW))


class _ReadingScanner:
    """Tracks how far each rule has got in one reading, and keeps only what a rule may look at."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self.decided = 0
        self.reader = Reader()
        self._rules = rules
        self._context = max([rule.context for rule in rules], default=0)
        self._text = ""
        self._cursors = (0,) * len(rules)

    def fork(self, reading: Reading) -> _ReadingScanner:
        """Return a copy that uses another reading from here on."""
        scanner = copy(self)
        scanner.reader = self.reader.fork(reading)
        return scanner

    def agrees_with(self, other: _ReadingScanner) -> bool:
        """Tell whether the two would find the same from here on, given text without markup."""
        return (
            self._text == other._text
            and self._cursors == other._cursors
            and self.decided == other.decided
            and not (self.reader.unread or other.reader.unread)
        )

    def feed(self, delta: str, final: bool, marked: bool, known: _Results) -> list[RuleMatch]:
        """Return the matches that a delta makes certain. Readings that agree share `known`."""
        reader = self.reader
        text = self._text + reader.read(delta, final)
        offset = reader.length - len(text)
        if (results := known.get((text, self._cursors))) is None:
            results = known[text, self._cursors] = [
                rule.scan(text, cursor, final)
                for rule, cursor in zip(self._rules, self._cursors, strict=True)
            ]
        found = [
            RuleMatch(
                reader.source_start(offset + start), reader.source_end(offset + end), kind, marked
            )
            for matches, _ in results
            for start, end, kind, _ in matches
        ]
        earliest = min([cursor for _, cursor in results], default=len(text))
        spare = max(0, earliest - self._context)
        self._text, self._cursors = text[spare:], tuple([cursor - spare for _, cursor in results])
        self.decided = reader.source_start(offset + earliest)
        reader.forget_before(offset + earliest)
        return found


class MarkupFinder(Finder):
    """Finds matches in all readings, with one scanner for as long as they do not differ."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._syntaxes = SOURCE
        self._scanners = {SOURCE: _ReadingScanner(rules)}

    def feed(self, delta: str, final: bool) -> list[RuleMatch]:
        present = syntaxes_in(delta)
        if not present <= self._syntaxes:
            self._use(self._syntaxes | present)
        known: _Results = {}
        found = []
        for reading, scanner in self._scanners.items():
            found += scanner.feed(delta, final, not reading <= DECODED, known)
        self.decided = min([scanner.decided for scanner in self._scanners.values()])
        for syntax in self._syntaxes - present:
            fewer, scanners = self._syntaxes - {syntax}, self._scanners
            if all(scanners[a].agrees_with(scanners[b]) for a, b in _merged(self._syntaxes, fewer)):
                self._use(fewer)
        return found

    def _use(self, syntaxes: Reading) -> None:
        """Keep one scanner for each reading that these syntaxes tell apart."""
        parents = {reading & syntaxes: reading & self._syntaxes for reading in READINGS}
        self._scanners = {new: self._scanners[old].fork(new) for new, old in parents.items()}
        self._syntaxes = syntaxes


@cache
def _merged(syntaxes: Reading, fewer: Reading) -> set[tuple[Reading, Reading]]:
    """Pair each reading with the first one that it equals under fewer syntaxes, perhaps itself."""
    first: dict[Reading, Reading] = {}
    return {(it & syntaxes, first.setdefault(it & fewer, it & syntaxes)) for it in READINGS}


class WholeTextFinder(Finder):
    """Finds matches of rules that need the whole text. It holds one reading at a time."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = rules
        self._deltas: list[str] = []

    def feed(self, delta: str, final: bool) -> list[RuleMatch]:
        self._deltas.append(delta)
        if not final:
            return []
        self.decided = sum(map(len, self._deltas))
        syntaxes = SOURCE.union(*map(syntaxes_in, self._deltas))
        readings = dict.fromkeys(reading & syntaxes for reading in READINGS)
        return list({match for reading in readings for match in self._find(reading)})

    def _find(self, reading: Reading) -> list[RuleMatch]:
        text = "".join(self._read(Reader(reading)))
        matches = [match for rule in self._rules for match in rule.scan(text, 0, True)[0]]
        if not (matches and reading):
            return matches
        # Mapping every position would take far more memory than the text, so it is read again.
        reader = Reader(reading)
        firsts = sorted({match.start for match in matches}, reverse=True)
        lasts = sorted({match.end for match in matches}, reverse=True)
        starts, ends = {}, {}
        for _ in self._read(reader):
            while firsts and firsts[-1] < reader.length:
                starts[firsts.pop()] = reader.source_start(firsts[-1])
            while lasts and lasts[-1] <= reader.length:
                ends[lasts.pop()] = reader.source_end(lasts[-1])
        marked = not reading <= DECODED
        return [RuleMatch(starts[it.start], ends[it.end], it.kind, marked) for it in matches]

    def _read(self, reader: Reader) -> Iterator[str]:
        for number, delta in enumerate(self._deltas, 1):
            yield reader.read(delta, final=number == len(self._deltas))
            reader.forget_before(reader.length)


class RuleFinder(Finder):
    """Finds the matches of any rules, each as early as the rule allows."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._finders: list[Finder] = [MarkupFinder([it for it in rules if not it.unbounded])]
        if unbounded := [rule for rule in rules if rule.unbounded]:
            self._finders.append(WholeTextFinder(unbounded))
        self._length = 0  # of what the finders have been given
        self._waiting: list[str] = []
        self._waiting_length = 0

    def feed(self, delta: str, final: bool) -> list[RuleMatch]:
        self._waiting.append(delta)
        self._waiting_length += len(delta)
        # A long tail is scanned again only when it has grown by an eighth: linear work in all.
        tail = self._length - self._finders[0].decided
        if not final and self._waiting_length * 8 < tail - _SHORT_TAIL:
            return []
        text = "".join(self._waiting)
        self._length += len(text)
        self._waiting, self._waiting_length = [], 0
        found = [match for finder in self._finders for match in finder.feed(text, final)]
        self.decided = min([finder.decided for finder in self._finders])
        return found
