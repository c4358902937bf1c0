"""Asks one hook about many texts. The pipeline would spend far longer on each than a simple hook
does, in filters and in a trip to a thread, so here nothing is filtered and texts share a trip."""

import asyncio
import time
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

from hooks.pipeline import Pipeline
from hooks.stage import Answer, Draft
from hooks.threads import Call, Result, call_each, describe

TRIP_TEXTS, TRIP_SECONDS = 200, 0.1  # a slow hook's findings come one by one


class Replayed(NamedTuple):
    draft: Draft
    answer: Answer | None  # as it would take effect; None if the hook does not see that surface
    seconds: float


def replay(pipeline: Pipeline, drafts: Iterable[Draft]) -> Iterator[Replayed]:
    """`pipeline` is one from `load_hook`."""
    source = iter(drafts)
    waiting: list[Draft] = []
    with asyncio.Runner() as runner:
        while waiting := [*waiting, *islice(source, TRIP_TEXTS - len(waiting))]:
            results = runner.get_loop().run_until_complete(_trip(pipeline, waiting))
            yield from map(_finding, waiting, results)
            del waiting[: len(results)]


async def _trip(pipeline: Pipeline, drafts: list[Draft]) -> list[Result]:
    """Results for the first of them, at least."""
    [hook] = pipeline.hooks
    calls = [Call(hook, partial(_ask, pipeline, it), hook.options.timeout) for it in drafts]
    deadline = time.monotonic() + TRIP_SECONDS
    return await call_each(calls, lambda _: time.monotonic() < deadline)


def _ask(pipeline: Pipeline, draft: Draft) -> Answer | None:
    try:
        answers = [it.ask(draft) for it in pipeline.steps if it.sees(draft.surface, draft.origin)]
    except Exception as error:  # noqa: BLE001 - foreign code; raising would end the trip
        return Answer("error", objection=describe(error))
    # Of a plugin's transforms, the first with a usable text wins.
    return min(answers, key=lambda it: (it.text is None, bool(it.objection)), default=None)


def _finding(draft: Draft, result: Result) -> Replayed:
    answer = result.value
    if result.error is not None:
        answer = Answer("error", objection=describe(result.error))
    elif answer and answer.objection:
        answer = Answer("error", objection=answer.objection)
    elif answer and answer.verdict == "nudge" and draft.surface != "final":
        answer = Answer("pass")
    return Replayed(draft, answer, result.seconds)
