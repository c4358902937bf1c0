"""Finds the values in a text, without reading again what an earlier request has held.

Each request repeats the history, so the positions in each text are cached. The cache holds neither
texts nor values, and so has nothing to erase.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from hooks.filters import Filters, Found
from hooks.settings import FilterKind
from hooks.word_breaks import word_end, word_start

CACHED_TEXTS = 50_000
_DISTINCTIVE = 8  # characters; a shorter value counts only as a word of its own
_WORD_START = re.compile(r"(?<![A-Za-z0-9])|(?<=\\[nrt])")
_WORD_END = re.compile(r"(?![A-Za-z0-9])")
_OUTER_ESCAPE = re.compile(r'\\(?=\\{1,15}[nrtu"/])')  # of JSON inside a JSON string

# What stands where `clip`, a tool or a quote has left text out. It may be inside a JSON string.
_BREAK = r"(?:\n|\\{1,4}n)"
_CUT = re.compile(
    rf"{_BREAK}\[(?:\d+ (?:characters|bytes) (?:truncated|cut)\]{_BREAK}?"
    r"|Cut: [\d,]+ more characters[^\]\n]{0,60}\])"
)


@dataclass(slots=True)
class _Positions:
    found: Sequence[Found] | None = None  # by the filters
    known: tuple[int, Sequence[Found]] = (0, ())  # the version of `KnownValues`, and its result


@lru_cache(CACHED_TEXTS)
def _positions(filters: Filters, length: int, digest: int) -> _Positions:
    return _Positions()


class KnownValues:
    """A growing list of values, which are looked for to the letter.

    Its version is a hash of the list so far. A text that was searched at an earlier version, even
    by another instance, is searched only for the values that have come since.
    """

    def __init__(self, filters: Filters) -> None:
        self.kinds: dict[str, FilterKind] = {}
        self._filters = filters
        self._spellings: list[tuple[str, FilterKind]] = []
        self._version = 0
        self._counts = {0: 0}  # of the spellings at each version

    def add(self, value: str, kind: FilterKind) -> None:
        if value in self.kinds:
            return
        settings = self._filters.settings
        if kind in settings.mask and not any(value.lower() in it.lower() for it in settings.allow):
            self._spellings += [(it, kind) for it in _spellings(value)]
            self._version = hash((self._version, value))
            self._counts[self._version] = len(self._spellings)
        self.kinds[value] = kind  # last, since a cancelled thread may stop at any line

    def locate(self, texts: Iterable[str]) -> dict[str, list[Found]]:
        """Return the values of each text that has any, in order, and add them to the list.

        What is marked `own_credential` must not be restored. Raises `TimeoutError`.
        """
        cached = {text: _positions(self._filters, len(text), hash(text)) for text in texts}
        for text, positions in cached.items():
            if positions.found is None:
                positions.found = _merged(_scan(self._filters, text))
            self._add_all(text, positions.found)
        located = {}
        for text, positions in cached.items():
            known = self._search(text, positions)
            if known or positions.found:
                located[text] = _merged([*(positions.found or ()), *known])
        for text, spans in located.items():  # two values that overlap make a third
            self._add_all(text, spans)
        return located

    def _add_all(self, text: str, spans: Iterable[Found]) -> None:
        for span in spans:
            if not span.own_credential:
                self.add(value_at(text, span), span.kind)

    def _search(self, text: str, positions: _Positions) -> Sequence[Found]:
        (version, spans), newest = positions.known, self._version
        if version != newest:
            searched = self._counts.get(version, 0)
            spans = [*spans] if searched else []
            for spelling, kind in self._spellings[searched:]:
                if spelling in text:
                    spans += _occurrences(text, spelling, kind)
            positions.known = newest, spans or ()
        return spans


def value_at(text: str, span: Found) -> str:
    """Return the value that a span stands for, without the escapes of a JSON text."""
    written = text[span.start : span.end]
    if "\\" not in written or not text.startswith(("{", "[", '"')):
        return written
    try:
        return str(json.loads(f'"{written}"').encode().decode())
    except ValueError:  # it is no JSON after all, or holds half of a surrogate pair
        return written


def _scan(filters: Filters, text: str) -> Iterator[Found]:
    # The filters read through one level of escapes, and through a zero-width space.
    for reading in {text, _OUTER_ESCAPE.sub("\u200b", text)}:
        yield from filters.find(reading, filters.settings.mask)
    yield from _halves(text)


def _halves(text: str) -> Iterator[Found]:
    """Yield the word on each side of a cut. It may be half of a value, which no filter knows."""
    for cut in _CUT.finditer(text):
        start, end = cut.span()
        for half in ((word_start(text, start), start), (end, word_end(text, end))):
            if half[0] < half[1]:
                yield Found(*half, "secrets", own_credential=True)


def _spellings(value: str) -> Iterable[str]:
    in_json = (json.dumps(value, ensure_ascii=escape)[1:-1] for escape in (False, True))
    return dict.fromkeys([value, *in_json])


def _occurrences(text: str, spelling: str, kind: FilterKind) -> Iterator[Found]:
    start = text.find(spelling)
    while start >= 0:
        end = start + len(spelling)
        is_word = _WORD_START.match(text, start) and _WORD_END.match(text, end)
        if is_word or len(spelling) >= _DISTINCTIVE:
            yield Found(start, end, kind, False)
        start = text.find(spelling, end)


def _merged(spans: Iterable[Found]) -> list[Found]:
    merged: list[Found] = []
    for span in sorted(spans, key=lambda it: (it.start, -it.end)):
        if merged and span.start < (last := merged[-1]).end:
            own = last.own_credential or span.own_credential
            merged[-1] = Found(last.start, max(last.end, span.end), last.kind, own)
        else:
            merged.append(span)
    return merged
