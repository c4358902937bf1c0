"""Asks one hook about many texts. The pipeline would spend far longer on each than a simple hook
does, in filters and in a trip to a thread, so here nothing is filtered and texts share a trip."""

from __future__ import annotations

import asyncio
import inspect
import time
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

from hooks.pipeline import Pipeline
from hooks.stage import Answer, Draft
from hooks.supervisor import describe
from hooks.threads import Call, Result, call_each, timed_out

TRIP_TEXTS, TRIP_SECONDS = 200, 0.1  # a slow hook's findings come one by one
GRACE = 0.25  # lets an async hook time out on its own loop, which then lives on


class Finding(NamedTuple):
    draft: Draft
    answer: Answer | None  # as it would take effect; None if the hook does not see that surface
    seconds: float


def replay(pipeline: Pipeline, drafts: Iterable[Draft]) -> Iterator[Finding]:
    """`pipeline` is one from `load_hook`."""
    asker, source = _Asker(pipeline), iter(drafts)
    waiting: list[Draft] = []
    with asyncio.Runner() as runner:
        while waiting := [*waiting, *islice(source, TRIP_TEXTS - len(waiting))]:
            findings = runner.get_loop().run_until_complete(asker.trip(waiting))
            yield from findings
            del waiting[: len(findings)]


class _Asker:
    def __init__(self, pipeline: Pipeline) -> None:
        self._steps = pipeline.steps
        self._timeout = pipeline.hooks[0].options.timeout
        self._loop: asyncio.AbstractEventLoop | None = None  # an async hook's clients live on it

    async def trip(self, drafts: list[Draft]) -> list[Finding]:
        """Findings for the first of them, at least."""
        calls = [Call(self, partial(self._ask, it), self._timeout + GRACE) for it in drafts]
        deadline = time.monotonic() + TRIP_SECONDS
        results = await call_each(calls, lambda _: time.monotonic() < deadline)
        return list(map(self._finding, drafts, results))

    def _ask(self, draft: Draft) -> Answer | None:
        seen = (step for step in self._steps if step.sees(draft.surface, draft.origin))
        try:
            answers = [step.read(draft, self._complete(step.bind(draft)())) for step in seen]
        except Exception as error:  # noqa: BLE001 - foreign code; raising would end the trip
            return Answer("error", objection=describe(error))
        # Of a plugin's transforms, the first with a usable text wins.
        return min(answers, key=lambda it: (it.text is None, bool(it.objection)), default=None)

    def _complete(self, returned: object) -> object:
        if not inspect.isawaitable(returned):
            return returned

        async def in_time() -> object:
            async with asyncio.timeout(self._timeout):
                return await returned

        if self._loop is None or self._loop.is_running():  # with a call that is stuck
            self._loop = asyncio.new_event_loop()
        return self._loop.run_until_complete(in_time())

    def _finding(self, draft: Draft, result: Result) -> Finding:
        answer = result.value
        error = timed_out(self._timeout, None) if result.seconds >= self._timeout else result.error
        if error or (answer and answer.objection):
            answer = Answer("error", objection=describe(error) if error else answer.objection)
        elif answer and answer.verdict == "nudge" and draft.surface != "final":
            answer = Answer("pass")
        return Finding(draft, answer, result.seconds)
