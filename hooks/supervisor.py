"""Shields the pipeline from hooks that fail, hang or lag behind."""

import asyncio
import time
import traceback
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import takewhile
from typing import NamedTuple

import structlog

from hooks.plugins import GuardNotLoaded
from hooks.step import HookAnswer, HookInfo, PendingText, PipelineStep
from hooks.threads import CallResult, ThreadCall, call_in_order, describe_error

log = structlog.get_logger()

# A hook keeps failing once this many of its recent calls have.
FAILURE_LIMIT, RECENT_CALLS = 3, 10
MAX_BACKLOG = 1000  # observations that wait for one passive hook
CLOSING_SECONDS = 1.0


class TimedAnswer(NamedTuple):
    """A step's answer, and how long it took."""

    step: PipelineStep
    answer: HookAnswer
    seconds: float


async def ask_on_loop(step: PipelineStep, pending: PendingText) -> CallResult:
    """Await a built-in gate. Its failure or timeout is returned and not raised."""
    started, seconds = time.monotonic(), step.hook.options.timeout
    try:
        async with asyncio.timeout(seconds) as limit:
            return CallResult(await step.ask(pending), None, time.monotonic() - started)
    except Exception as error:  # noqa: BLE001 - it calls the host's model; the caller reports it
        failure = TimeoutError(f"no answer within {seconds:g} s") if limit.expired() else error
        return CallResult(None, failure, time.monotonic() - started)


class Supervisor:
    """Calls hooks and logs their failures.

    `on_failing` is told once about each hook that keeps failing and so lets text go unchecked.
    """

    def __init__(self, redact: Callable[[str], str], on_failing: Callable[[str], None]) -> None:
        self._redact = redact
        self._on_failing = on_failing
        self._recent: dict[HookInfo, deque[bool]] = defaultdict(lambda: deque(maxlen=RECENT_CALLS))
        self._reported: set[HookInfo] = set()

    async def ask(
        self,
        steps: list[PipelineStep],
        pending: PendingText,
        is_decisive: Callable[[TimedAnswer], object] = lambda _: False,
    ) -> list[TimedAnswer]:
        """Ask the steps in order, and stop after the first answer that `is_decisive`.

        A failure becomes an `error` answer. A pass is never decisive, so steps that pass share one
        handover to a thread.
        """
        replies: list[TimedAnswer] = []
        while waiting := steps[len(replies) :]:
            calls = [
                ThreadCall(it, partial(it.ask, pending), it.hook.options.timeout)
                for it in takewhile(lambda it: not it.on_loop, waiting)
            ]
            if calls:
                results = await call_in_order(calls, lambda answer: answer.verdict == "pass")
            else:
                results = [await ask_on_loop(waiting[0], pending)]
            for step, result in zip(waiting, results, strict=False):
                error = self.record(step.hook, result)
                answer = HookAnswer("error", problem=error) if error else result.value
                replies.append(TimedAnswer(step, answer, result.seconds))
            if is_decisive(replies[-1]):
                break
        return replies

    def record(self, hook: HookInfo, result: CallResult) -> str | None:
        """Count a call towards the hook's health. For a failure, log and return a summary.

        The summary has passed the filters.
        """
        recent = self._recent[hook]
        recent.append(result.error is not None)
        if result.error is None:
            return None
        summary = self._redact(describe_error(result.error))
        trace = self._redact("".join(traceback.format_exception(result.error)))
        log.error("hook failed", hook=hook.name, error=summary, exception=trace)
        fails_open = hook.enforced and not hook.fails_closed
        keeps_failing = sum(recent) >= FAILURE_LIMIT or isinstance(result.error, GuardNotLoaded)
        if fails_open and keeps_failing and hook not in self._reported:
            self._reported.add(hook)
            self._on_failing(hook.name)
        return summary


class PassiveQueue:
    """Runs each passive hook's calls in the background, in order and one at a time."""

    def __init__(self) -> None:
        self._waiting: dict[HookInfo, deque[Callable[[], Awaitable[object]]]] = defaultdict(deque)
        self._tasks: dict[HookInfo, asyncio.Task[None]] = {}

    def add(self, hook: HookInfo, call: Callable[[], Awaitable[object]]) -> None:
        """Queue a call. It is dropped, with a warning, if the hook is too far behind."""
        if len(self._waiting[hook]) >= MAX_BACKLOG:
            log.warning("passive hook is too far behind and misses a call", hook=hook.name)
            return
        self._waiting[hook].append(call)
        if hook not in self._tasks or self._tasks[hook].done():
            self._tasks[hook] = asyncio.create_task(self._drain(hook))

    async def close(self) -> None:
        """Wait briefly for the queued calls, then cancel the rest."""
        if not self._tasks:
            return
        _, late = await asyncio.wait(self._tasks.values(), timeout=CLOSING_SECONDS)
        for task in late:
            task.cancel()
        await asyncio.gather(*late, return_exceptions=True)

    async def _drain(self, hook: HookInfo) -> None:
        while self._waiting[hook]:
            try:
                await self._waiting[hook].popleft()()
            except Exception:
                log.exception("could not record a passive hook's verdict", hook=hook.name)
