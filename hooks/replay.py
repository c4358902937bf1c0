"""Asks one hook about many stored texts, for `sluice hooks replay`.

The pipeline would spend far longer on each text than a simple hook does, in the filters and in the
handover to a thread. So here nothing is filtered, and texts go to a thread in batches.
"""

import asyncio
import time
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

from hooks.clearing import effect_of
from hooks.pipeline import Pipeline
from hooks.plugins import check_preserved
from hooks.pre_tool_call import bind_guard, guards_of, read_verdict
from hooks.step import HookAnswer, PendingText
from hooks.supervisor import ask_on_loop
from hooks.threads import CallResult, ThreadCall, call_in_order, describe_error

BATCH_TEXTS, BATCH_SECONDS = 200, 0.1  # the time limit keeps a slow hook's results coming


class Replayed(NamedTuple):
    """What the hook said about one text."""

    pending: PendingText
    answer: HookAnswer | None  # as it would take effect; None if the hook does not see that surface
    seconds: float


def replay(pipeline: Pipeline, texts: Iterable[PendingText]) -> Iterator[Replayed]:
    """Yield the hook's answer to each text, in order. `pipeline` must come from `load_hook`."""
    source = iter(texts)
    waiting: list[PendingText] = []
    with asyncio.Runner() as runner:
        while waiting := [*waiting, *islice(source, BATCH_TEXTS - len(waiting))]:
            results = runner.get_loop().run_until_complete(_ask_batch(pipeline, waiting))
            yield from map(_to_replayed, waiting, results)
            del waiting[: len(results)]


async def _ask_batch(pipeline: Pipeline, texts: list[PendingText]) -> list[CallResult]:
    """Return results for the first text, and for as many more as fit in `BATCH_SECONDS`."""
    [hook] = pipeline.hooks
    if step := next((it for it in pipeline.steps if it.on_loop), None):
        sees = step.sees(texts[0].surface, texts[0].origin)
        return [await ask_on_loop(step, texts[0]) if sees else CallResult()]
    if hook.kind == "gate":
        for text in texts:
            text.visible()  # outside the gate's timeout, as in a chat
    calls = [ThreadCall(hook, partial(_ask, pipeline, it), hook.options.timeout) for it in texts]
    deadline = time.monotonic() + BATCH_SECONDS
    return await call_in_order(calls, lambda _: time.monotonic() < deadline)


def _ask(pipeline: Pipeline, pending: PendingText) -> HookAnswer | None:
    try:
        if guards := guards_of(pending, pipeline.events.callbacks):
            said = read_verdict(*(it.hook.call_blocking(bind_guard(it, pending)) for it in guards))
            return HookAnswer(said.verdict, said.message)
        answers = [
            check_preserved(it.hook, pending.text, it.ask(pending))
            for it in pipeline.steps
            if it.sees(pending.surface, pending.origin)
        ]
    except Exception as error:  # noqa: BLE001 - foreign code; raising would end the batch
        return HookAnswer("error", problem=describe_error(error))
    # Of a plugin's transforms, the first with a usable text wins.
    return min(answers, key=lambda it: (it.text is None, bool(it.problem)), default=None)


def _to_replayed(pending: PendingText, result: CallResult) -> Replayed:
    answer = result.value
    if result.error is not None:
        answer = HookAnswer("error", problem=describe_error(result.error))
    elif answer and answer.problem:
        answer = HookAnswer("error", problem=answer.problem)
    elif answer:
        verdict = effect_of(answer.verdict, pending.surface)
        answer = answer._replace(verdict=verdict) if verdict != "pass" else HookAnswer("pass")
    return Replayed(pending, answer, result.seconds)
