"""Redaction of a text that arrives in deltas. A whole text is a stream of one delta.

For any cutting of a text, what is released adds up to the same result, because:

- a scanner reports a match only once no further text can change it;
- text is released only up to the first position that some scanner has not decided;
- matches that overlap become one replacement, which waits until nothing more can join it.
"""

from collections.abc import Iterator, Sequence

from hooks.filters.markup import DECODED, READINGS, SOURCE, Reading, syntaxes_in, unpaired_marks
from hooks.filters.rules import Rule, RuleMatch
from hooks.filters.scanner import ReadingScanner

# Square brackets would make a link out of a "(" or ":" that follows.
REDACTED = "‹redacted›"
WITHHELD = "‹withheld: a filter could not finish›"

_SHORT_TAIL = 256
_LOOK_BACK = 200


class FilterStream:
    """Redacts one text. Feed it deltas, then finish it once.

    With `hold`, nothing is released before the end. `kinds` lists what has been found.
    """

    def __init__(self, rules: Sequence[Rule], *, hold: bool) -> None:
        self.kinds: list[str] = []
        self._hold = hold
        self._failed = False
        self._waiting: list[str] = []  # deltas that the scanners have not seen
        self._waiting_length = 0
        self._held = ""  # source that they have seen, and that is not released
        self._released = 0
        self._before = ""  # the end of the released source
        self._findings: list[RuleMatch] = []
        self._literal: set[RuleMatch] = set()  # those of them that match with no mark left out
        self._syntaxes = SOURCE
        self._scanners = {SOURCE: ReadingScanner(rules)}

    def feed(self, delta: str) -> str:
        """Take a delta, and return the redacted text that is now safe to show."""
        self._waiting.append(delta)
        self._waiting_length += len(delta)
        # A long tail is scanned again only when it has grown by an eighth: linear work in all.
        if self._hold or self._waiting_length * 8 < len(self._held) - _SHORT_TAIL:
            return ""
        return self._advance(final=False)

    def finish(self) -> str:
        """Return the rest of the redacted text, or `WITHHELD` if a rule ran out of time."""
        rest = "" if self._failed else self._advance(final=True)
        return WITHHELD if self._failed else rest

    def _advance(self, final: bool) -> str:
        text = "".join(self._waiting)
        self._waiting.clear()
        self._waiting_length = 0
        self._held += text
        if syntaxes := syntaxes_in(text):
            self._fork(self._syntaxes | syntaxes)
        try:
            decided = self._scan(text, final)
        except (TimeoutError, MemoryError):
            self._failed = self._hold = True
            self.kinds.append("timeout")
            return ""
        if self._syntaxes:
            self._rejoin()
        replaced = "".join(self._replace(decided)) if self._findings else ""
        stop = min(decided, self._findings[0].start) if self._findings else decided
        return replaced + self._take(stop)

    def _fork(self, syntaxes: Reading) -> None:
        """Split the scanners when markup turns up on which their readings differ."""
        if syntaxes != self._syntaxes:
            parents = {reading & syntaxes: reading & self._syntaxes for reading in READINGS}
            self._scanners = {new: self._scanners[old].fork(new) for new, old in parents.items()}
            self._syntaxes = syntaxes

    def _rejoin(self) -> None:
        """Go back to a single scanner once all readings agree again."""
        source = self._scanners[SOURCE]
        if all(scanner.agrees_with(source) for scanner in self._scanners.values()):
            self._syntaxes, self._scanners = SOURCE, {SOURCE: source}

    def _scan(self, text: str, final: bool) -> int:
        """Feed every scanner, and return the first position that one of them has not decided."""
        decided = self._released + len(self._held)
        for reading, scanner in self._scanners.items():
            if findings := scanner.feed(text, final):
                self._findings += findings
                if reading in (SOURCE, DECODED & self._syntaxes):
                    self._literal.update(findings)
            decided = min(decided, scanner.decided)
        return decided

    def _replace(self, decided: int) -> Iterator[str]:
        """Release the text up to the end of the last replacement that is settled."""
        groups = list(_overlapping(self._findings))
        self._findings = [finding for end, group in groups if end > decided for finding in group]
        source, offset = self._before + self._held, self._released - len(self._before)
        position = self._released
        for end, group in groups:
            if end > decided:
                break
            start = group[0].start
            yield source[position - offset : start - offset]
            before = source[max(0, start - offset - _LOOK_BACK) : start - offset]
            yield self._replacement(group, source[start - offset : end - offset], before)
            position = end
        self._literal.intersection_update(self._findings)
        self._take(position)

    def _replacement(self, group: list[RuleMatch], removed: str, before: str) -> str:
        if removed in (REDACTED, WITHHELD):
            return removed
        self.kinds += [
            kind for kind in dict.fromkeys(it.kind for it in group) if kind not in self.kinds
        ]
        if group[0] in self._literal:  # Then any marks in it are part of the secret.
            return REDACTED
        opening, closing = unpaired_marks(removed, before)
        if opening and closing:
            return REDACTED + closing + opening + REDACTED
        return opening + REDACTED + closing

    def _take(self, stop: int) -> str:
        length = stop - self._released
        taken, self._held = self._held[:length], self._held[length:]
        self._released = stop
        self._before = (self._before + taken)[-_LOOK_BACK:]
        return taken


def _overlapping(findings: list[RuleMatch]) -> Iterator[tuple[int, list[RuleMatch]]]:
    """Each run of overlapping findings, in order, with its end."""
    group: list[RuleMatch] = []
    end = 0
    for finding in sorted(
        findings, key=lambda finding: (finding.start, -finding.end, finding.kind)
    ):
        if group and finding.start >= end:
            yield end, group
            group = []
        group.append(finding)
        end = max(end, finding.end)
    yield end, group
