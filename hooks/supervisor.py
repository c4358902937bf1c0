"""Stands between the pipeline and hooks that may fail, hang or lag behind."""

import asyncio
import traceback
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple

import structlog

from hooks.stage import Answer, Draft, HookInfo, Step
from hooks.threads import Call, Result, call_each, describe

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
            calls = [Call(it, partial(it.ask, draft), it.hook.options.timeout) for it in waiting]
            results = await call_each(calls, go_on=lambda answer: answer.verdict == "pass")
            for step, result in zip(waiting, results, strict=False):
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
