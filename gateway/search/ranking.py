"""Ranks passages by BM25, with the statistics of the searched sources alone.

An answer often lacks the words of its question, which stand in the message before it. So a word
counts as a fraction of an occurrence in the passages around its own. That also brings each hit's
context into the result, in competition with weaker hits. `cues` and dates then scale the scores.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from gateway.search import cues, terms
from gateway.search.question import Question
from gateway.store import search_index
from gateway.store.database import Tx
from gateway.store.search_index import Passage
from gateway.store.search_sources import POSITION_BITS, IndexedSource

K1, B = 1.2, 0.3  # BM25's saturation, and its discount for length
CANDIDATES = 200
COMMON = 400  # passages; a word that is in more of them lends nothing to their neighbours
PLENTY = 2000  # candidates, after which a commoner word only reorders them
MAX_FRAGMENTS = 3
ANSWER_SHARE = 0.3  # of an occurrence, which a question lends its answer besides
DATE_FACTOR, DATE_WEIGHT = 1.5, 0.5
CUE_FACTORS = {cues.HEARSAY: 0.15, cues.OPENS: 1.1, cues.TELLS_TIME: 1.1}
WHEN_FACTOR = 1.25  # for a passage that tells a time, if the question asks for one
SPEAKER_FACTOR, PRONOUN_FACTOR = 1.5, 1.25  # for what was said by the one who is asked about
GREETINGS = 3  # after which a name is taken for that of the side that was greeted
NAME_WEIGHT = 0.2  # of such a name as a word, since it mostly stands in what the other side says
_OTHER_ROLE = {"user": "assistant", "assistant": "user"}

Spread = Mapping[int, float]  # the fraction of an occurrence at each distance


@dataclass(frozen=True, slots=True)
class Ranked:
    passage: Passage
    score: float
    is_hit: bool  # or else it is only near one


@dataclass(frozen=True, slots=True)
class _Match:
    """The passages that have one clue, and those of them that have it more than once."""

    weight: float
    once: set[int]
    again: set[int]


class _Postings:
    """The passages of some sources that hold each of a question's terms."""

    def __init__(self, tx: Tx, sources: Sequence[IndexedSource], question: Question) -> None:
        words = {term for clue in question.clues for term in clue.terms}
        wanted = {*words, *map(terms.repeated, words), *question.dates}
        if any(source.kind == "conversation" for source in sources):
            wanted |= {cues.ASKS, *CUE_FACTORS, *map(cues.said_by, question.words)}
            wanted |= {cues.greeted(it, role) for it in question.words for role in _OTHER_ROLE}
        salts = {source.salt for source in sources}
        tokens = {terms.token(term, salt): term for salt in salts for term in wanted}
        self.allowed = allowed = {source.id for source in sources}
        self._ids: dict[str, set[int]] = defaultdict(set)
        for token, ids in search_index.postings(tx, [*tokens]).items():
            self._ids[tokens[token]].update(it for it in ids if it >> POSITION_BITS in allowed)

    def __getitem__(self, term: str) -> set[int]:
        return self._ids[term]

    def any_of(self, wanted: Iterable[str]) -> set[int]:
        return set[int]().union(*(self._ids[term] for term in wanted))


def rank(
    tx: Tx, sources: Sequence[IndexedSource], question: Question, spread: Spread
) -> list[Ranked]:
    """Return the best passages of `sources`, best first."""
    if not sources:
        return []
    postings, total = _Postings(tx, sources, question), sum(it.passages for it in sources)
    roles = dict(_named_roles(postings, question))
    matches = [
        _Match(
            clue.weight * (NAME_WEIGHT if clue.word in roles else 1),
            postings.any_of(clue.terms),
            postings.any_of(map(terms.repeated, clue.terms)),
        )
        for clue in question.clues
    ]
    matches += _inside_words(tx, sources, postings, question)
    scores = _bm25(matches, postings, spread, total)
    hits = _favour_dates(scores, postings, question.dates, total)
    hits.update(*(match.once for match in matches))
    _favour_cues(scores, postings, question)

    ends = {it.id: (it.id << POSITION_BITS) + it.next_position for it in sources}
    within = (it for it in scores if it < ends.get(it >> POSITION_BITS, 0))
    found = search_index.passages(
        tx, heapq.nlargest(CANDIDATES, within, lambda it: (scores[it], it))
    )
    factors = {question.role: PRONOUN_FACTOR} | dict.fromkeys(roles.values(), SPEAKER_FACTOR)
    usual = fmean([len(it.text) for it in found] or [0]) or 1
    ranked = []
    for it in found:
        # Long passages are discounted. Short ones gain nothing, since most of those say little.
        length = 1 - B + B * max(len(it.text) / usual, 1)
        score = scores[it.id] * (K1 + 1) / (1 + K1 * length) * factors.get(it.role or "note", 1)
        ranked.append(Ranked(it, score, it.id in hits))
    ranked.sort(key=lambda it: (it.score, it.passage.at or 0, it.passage.id), reverse=True)
    return ranked


def _named_roles(postings: _Postings, question: Question) -> Iterator[tuple[str, str]]:
    """Yield each word of the question that is the name of one side, with that side's role."""
    for word in question.words:
        for role, other in _OTHER_ROLE.items():
            called, calling = (len(postings[cues.greeted(word, it)]) for it in (other, role))
            if called >= GREETINGS * (calling + 1) and not postings[cues.said_by(word)]:
                yield word, role


def _inside_words(
    tx: Tx, sources: Sequence[IndexedSource], postings: _Postings, question: Question
) -> Iterator[_Match]:
    """Look through the text itself for the fragments that are no word of the index."""
    missing = [
        text
        for text, clue in question.fragments.items()
        if postings.any_of(clue.terms) <= postings[cues.HEARSAY]
    ]
    for text in missing[:MAX_FRAGMENTS]:
        inside = search_index.containing(tx, [*{it.owner for it in sources}], text)
        yield _Match(1, {it for it in inside if it >> POSITION_BITS in postings.allowed}, set())


def _bm25(
    matches: Sequence[_Match], postings: _Postings, spread: Spread, total: int
) -> dict[int, float]:
    scores, hearsay = defaultdict[int, float](float), postings[cues.HEARSAY]
    for match in sorted(matches, key=lambda match: len(match.once)):
        once = match.once
        worth = match.weight * _rarity(len(once - hearsay), total - len(hearsay))
        is_common = len(once) > COMMON
        if is_common and len(scores) >= PLENTY:
            once = once & scores.keys()
        counts = defaultdict(float, {it: 2.0 if it in match.again else 1.0 for it in once})
        if not is_common:
            for distance, share in spread.items():
                for it in once:
                    counts[it + distance] += share
            for it in once & postings[cues.ASKS]:
                counts[it + 1] += ANSWER_SHARE
        for it, count in counts.items():
            scores[it] += worth * count * (K1 + 1) / (count + K1)
    return scores


def _rarity(holding: int, total: int) -> float:
    return math.log(1 + (max(total - holding, 0) + 0.5) / (holding + 0.5))


def _favour_dates(
    scores: dict[int, float], postings: _Postings, dates: Mapping[str, float], total: int
) -> set[int]:
    """Raise what was said at the named dates, and return it. It is a hit even with no word."""
    weights = {it: dates[on] for on in sorted(dates, key=dates.__getitem__) for it in postings[on]}
    bonus = DATE_WEIGHT * _rarity(len(weights), total)
    for it, weight in weights.items():
        scores[it] = (scores.get(it, 0) + weight * bonus) * DATE_FACTOR**weight
    return set(weights)


def _favour_cues(scores: dict[int, float], postings: _Postings, question: Question) -> None:
    factors = [*CUE_FACTORS.items(), *((cues.said_by(it), SPEAKER_FACTOR) for it in question.words)]
    if question.asks_when:
        factors.append((cues.TELLS_TIME, WHEN_FACTOR))
    for cue, factor in factors:
        for it in postings[cue] & scores.keys():
            scores[it] *= factor
