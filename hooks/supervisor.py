"""Stands between the pipeline and hooks that may fail, hang or lag behind."""

from __future__ import annotations

import asyncio
import traceback
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable

import structlog

from hooks.stage import HookInfo

log = structlog.get_logger()

# A hook keeps failing once this many of its recent calls have.
FAILURES, RECENT_CALLS = 3, 10
MAX_BACKLOG = 1000  # observations that wait for one passive hook
CLOSING_SECONDS = 1.0


class Health:
    """Logs failures, and notices the hooks that keep letting text through unchecked."""

    def __init__(self, redact: Callable[[str], str]) -> None:
        self._redact = redact
        self._recent: dict[HookInfo, deque[bool]] = defaultdict(lambda: deque(maxlen=RECENT_CALLS))
        self._reported: set[HookInfo] = set()

    def succeeded(self, hook: HookInfo) -> None:
        self._recent[hook].append(False)

    def failed(self, hook: HookInfo, error: Exception) -> str:
        """Log a failure, and return it as one line that has passed the filters."""
        self._recent[hook].append(True)
        summary = self._redact(describe(error))
        trace = self._redact("".join(traceback.format_exception(error)))
        log.error("hook failed", hook=hook.name, error=summary, exception=trace)
        return summary

    def began_failing_open(self, hook: HookInfo) -> bool:
        """True once for each hook."""
        fails_open = hook.enforced and not hook.fails_closed
        if not fails_open or hook in self._reported or sum(self._recent[hook]) < FAILURES:
            return False
        self._reported.add(hook)
        return True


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
