"""Stands between the pipeline and hooks that may fail, hang or lag behind."""

from __future__ import annotations

import asyncio
import inspect
import time
import traceback
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import takewhile
from typing import Any, NamedTuple

import structlog

from hooks.runner import complete
from hooks.stage import Answer, Draft, HookInfo, Step
from hooks.threads import Call, Result, call_each

log = structlog.get_logger()

# A hook keeps failing once this many of its recent calls have.
FAILURES, RECENT_CALLS = 3, 10
MAX_BACKLOG = 1000  # observations that wait for one passive hook
CLOSING_SECONDS = 1.0


class Reply(NamedTuple):
    step: Step
    answer: Answer
    seconds: float


class Supervisor:
    """Calls hooks, logs their failures, and notices those that keep letting text go unchecked."""

    def __init__(self, redact: Callable[[str], str], on_failing: Callable[[str], None]) -> None:
        self._redact = redact
        self._on_failing = on_failing
        self._recent: dict[HookInfo, deque[bool]] = defaultdict(lambda: deque(maxlen=RECENT_CALLS))
        self._reported: set[HookInfo] = set()

    async def ask(
        self, steps: list[Step], draft: Draft, decides: Callable[[Reply], object] = lambda _: False
    ) -> list[Reply]:
        """The steps' answers in order, up to the first that `decides`. A pass never does."""
        replies: list[Reply] = []
        while waiting := steps[len(replies) :]:
            for step, result in zip(waiting, await _ask_next(waiting, draft), strict=False):
                error = self.record(step.hook, result)
                answer = Answer("error", objection=error) if error else result.value
                replies.append(Reply(step, answer, result.seconds))
            if decides(replies[-1]):
                break
        return replies

    def record(self, hook: HookInfo, result: Result) -> str | None:
        """Note how a call ended. A failure comes back as a summary that has passed the filters."""
        recent = self._recent[hook]
        recent.append(result.error is not None)
        if result.error is None:
            return None
        summary = self._redact(describe(result.error))
        trace = self._redact("".join(traceback.format_exception(result.error)))
        log.error("hook failed", hook=hook.name, error=summary, exception=trace)
        fails_open = hook.enforced and not hook.fails_closed
        if fails_open and sum(recent) >= FAILURES and hook not in self._reported:
            self._reported.add(hook)
            self._on_failing(hook.name)
        return summary


async def attempt(call: Awaitable[Any]) -> Result:
    started = time.monotonic()
    try:
        return Result(await call, None, time.monotonic() - started)
    except Exception as error:  # noqa: BLE001 - foreign code; `Supervisor.record` logs it
        return Result(None, error, time.monotonic() - started)


async def _ask_next(steps: list[Step], draft: Draft) -> list[Result]:
    """Ask an async step, or a run of sync ones for as long as they pass."""
    bound = ((step, step.bind(draft)) for step in steps)
    run = [
        Call(call.func, partial(_ask_here, step, draft, call), step.hook.options.timeout)
        for step, call in takewhile(lambda pair: not inspect.iscoroutinefunction(pair[1]), bound)
    ]
    if run:
        return await call_each(run, go_on=lambda answer: answer.verdict == "pass")
    return [await attempt(_ask_on_loop(steps[0], draft))]


def _ask_here(step: Step, draft: Draft, call: partial[Any]) -> Answer:
    return step.read(draft, complete(call, step.hook.options.timeout))


async def _ask_on_loop(step: Step, draft: Draft) -> Answer:
    hook, options = step.hook, step.hook.options
    result = await hook.runner.call(
        step.bind(draft), options.timeout, repeatable=not options.passive
    )
    return step.read(draft, result)


class Backlog:
    """Runs each passive hook's calls in the background, in order and one at a time."""

    def __init__(self) -> None:
        self._waiting: dict[HookInfo, deque[Callable[[], Awaitable[object]]]] = defaultdict(deque)
        self._tasks: dict[HookInfo, asyncio.Task[None]] = {}

    def add(self, hook: HookInfo, call: Callable[[], Awaitable[object]]) -> None:
        if len(self._waiting[hook]) >= MAX_BACKLOG:
            log.warning("passive hook is too far behind and misses a call", hook=hook.name)
            return
        self._waiting[hook].append(call)
        if hook not in self._tasks or self._tasks[hook].done():
            self._tasks[hook] = asyncio.create_task(self._drain(hook))

    async def close(self) -> None:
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


def describe(error: BaseException) -> str:
    """An error's type and message, even if its own `__str__` is broken."""
    lines = traceback.TracebackException.from_exception(error, lookup_lines=False)
    lines.__notes__ = []
    return "".join(lines.format_exception_only()).strip().encode(errors="replace").decode()
