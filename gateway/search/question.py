"""Reads a question as people type it. No character or word in it is an operator."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from agent.tools.results import ToolError
from gateway.search import terms
from gateway.search.english import EXAMPLES, FRAMING_WORDS, WORD_GROUPS

MAX_CHARS = 2000
PREFIX_SHARE = 0.35  # of a word's weight, which another word with the same first letters earns
FRAMING_WEIGHT, IDEOGRAPH_WEIGHT, EXAMPLE_WEIGHT = 0.3, 0.4, 0.6
FEW_WORDS, SHORTEST_FRAGMENT = 3, 3
_WHEN = re.compile(r"^\W*when\b|\b(how long|(what|which) (day|date|month|year))\b", re.IGNORECASE)
_PRONOUNS = {"user": {"i", "my"}, "assistant": {"you", "your"}}


@dataclass(frozen=True, slots=True)
class Clue:
    """One thing to look for. A passage has it if it holds any of the terms."""

    terms: frozenset[str]
    weight: float = 1
    word: str = ""  # that it comes from


@dataclass(frozen=True, slots=True)
class Question:
    clues: list[Clue]
    words: list[str]  # any of which may be a speaker's name
    fragments: dict[str, Clue]  # to look for inside words, if the index does not have that clue
    dates: dict[str, float]
    role: str  # the side that its pronouns point to, if they point to one
    asks_when: bool


def parse(text: str, dates: dict[str, float] | None = None) -> Question:
    """Read what to search for. Raises `ToolError` if the text is too long to be a question."""
    if len(text) > MAX_CHARS:
        raise ToolError(f"a search takes at most {MAX_CHARS:,} characters")
    chunks = [*dict.fromkeys(terms.chunks(text))]
    clues = [*dict.fromkeys(clue for chunk in chunks for clue in _clues(chunk))]
    # A few words may be parts of longer ones. In a sentence, only an id is likely to be.
    is_short = len(text.split()) <= FEW_WORDS
    fragments = {
        chunk: clue
        for chunk in chunks
        if (is_short and len(chunk) >= SHORTEST_FRAGMENT) or _is_id(chunk)
        if (clue := next(_clues(chunk), None))
    }
    if not clues and not dates:  # such as "The Who" or ":-)"
        fragments = {text.strip(): Clue(frozenset())}
    roles = [role for role, pronouns in _PRONOUNS.items() if pronouns.intersection(chunks)]
    return Question(
        clues=clues,
        words=[*dict.fromkeys(clue.word for clue in clues if clue.word)],
        fragments=fragments,
        dates=dates or {},
        role=roles[0] if len(roles) == 1 else "",
        asks_when=bool(_WHEN.search(text)),
    )


def _is_id(chunk: str) -> bool:
    return terms.is_code(chunk) and len(chunk) > len("31st")


def _clues(chunk: str) -> Iterator[Clue]:
    """Yield the most exact clue first."""
    if terms.is_unspaced(chunk):
        yield from (Clue(frozenset([it])) for it in terms.pairs(chunk))
        yield from (Clue(frozenset([it]), IDEOGRAPH_WEIGHT) for it in terms.ideographs(chunk))
        return
    words = terms.words(chunk)
    if terms.is_code(chunk) and words != [chunk]:
        yield Clue(frozenset([chunk]))
    for word in words:
        weight = FRAMING_WEIGHT if word in FRAMING_WORDS else 1
        stem = terms.stem(word)
        forms = _forms(stem)
        if prefix := terms.prefix(word):
            yield Clue(forms, weight * (1 - PREFIX_SHARE), word)
            yield Clue(forms | {prefix}, weight * PREFIX_SHARE, word)
        else:
            yield Clue(forms, weight, word)
        if examples := _examples().get(stem):
            yield Clue(examples, EXAMPLE_WEIGHT)


def _forms(stem: str) -> frozenset[str]:
    return _groups().get(stem) or frozenset([stem])


@cache
def _groups() -> dict[str, frozenset[str]]:
    groups = (frozenset(map(terms.stem, group)) for group in WORD_GROUPS)
    return {stem: group for group in groups for stem in group}


@cache
def _examples() -> dict[str, frozenset[str]]:
    return {
        terms.stem(kind): frozenset(
            form for it in examples.split() for form in _forms(terms.stem(it))
        )
        for kinds, examples in EXAMPLES.items()
        for kind in kinds.split()
    }
