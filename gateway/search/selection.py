"""Fills a result of fixed size with the best passages."""

from collections.abc import Callable, Iterator, Sequence

from gateway.search.ranking import Ranked
from gateway.store.database import dump

RESULT_CHARS = 6000
WEAKEST_CONTEXT = 0.15  # of the best score
INCOMPLETE = "Some text is not indexed yet and was not searched. Searching again goes on with it."

PassageRun = list[Ranked]  # passages that follow each other in their source
ResultEntry = dict[str, object]


def select(
    ranked: Sequence[Ranked], entry: Callable[[PassageRun], ResultEntry], is_whole: bool
) -> tuple[list[PassageRun], ResultEntry]:
    """Return the runs that fit, the best first, and the result that has an `entry` for each."""
    remark: ResultEntry = {} if is_whole else {"incomplete": INCOMPLETE}
    room = RESULT_CHARS - len(dump(remark | {"found": []}))
    taken: dict[int, tuple[PassageRun, int]] = {}  # each with its size, by its first passage's id
    for it in _worth_showing(ranked):
        if len(it.passage.text) > room:
            continue
        before = [key for key, (run, _) in taken.items() if _adjoin(run[-1], it)]
        after = [key for key, (run, _) in taken.items() if _adjoin(it, run[0])]
        joined = [each for key in before for each in taken[key][0]]
        joined += [it, *(each for key in after for each in taken[key][0])]
        chars = len(dump(entry(joined))) + len(",")
        if (more := chars - sum(taken[key][1] for key in before + after)) <= room:
            for key in after:
                del taken[key]
            taken[joined[0].passage.id] = joined, chars
            room -= more
    runs = sorted((run for run, _ in taken.values()), key=lambda run: -max(it.score for it in run))
    return runs, remark | {"found": [*map(entry, runs)]}


def _adjoin(first: Ranked, second: Ranked) -> bool:
    one, other = first.passage, second.passage
    return other.id == one.id + 1 and one.label == other.label


def _worth_showing(ranked: Sequence[Ranked]) -> Iterator[Ranked]:
    """Leave out distant context, and a hit whose text has come before."""
    if not (hits := [it.score for it in ranked if it.is_hit]):
        return
    weakest, seen = min(hits[0] * WEAKEST_CONTEXT, hits[-1]), set[tuple[str, str]]()
    for it in ranked:
        said = (it.passage.header, it.passage.text)
        if it.score >= weakest and not (it.is_hit and said in seen):
            seen.add(said)
            yield it
