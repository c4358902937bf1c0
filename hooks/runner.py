"""Runs one hook's sync or async functions to their end, from a thread of `threads`.

An `async def` can block or spin like any other code, so it runs on an event loop of the hook's own
while that thread waits. The loop is kept between calls, because hooks keep clients and locks that
are bound to one. While one call blocks it, the others run on temporary loops.
"""

import asyncio
import inspect
import threading
import time
import weakref
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

import structlog

from hooks.interrupts import Interrupt, format_stack_of, interrupt_thread
from hooks.surrogates import repair_surrogates
from hooks.threads import CallResult, ThreadCall, call_on_thread

log = structlog.get_logger()

PING_SECONDS = 0.2  # seconds before a waiting call pings its loop, and then for the loop to answer


class HookRunner:
    """Calls the functions of one hook. Its event loop starts with the first async call."""

    def __init__(self) -> None:
        self._hook_loop: _HookLoop | None = None
        self._starting = threading.Lock()

    async def call(self, call: partial[Any], timeout: float) -> CallResult:
        """Make a call on a thread, and return its value or its failure."""

        def run() -> Any:
            # On the thread, so that an answer too tangled to repair is the hook's own failure.
            return repair_surrogates(self.call_blocking(call, timeout))

        return await call_on_thread(ThreadCall(call.func, run, timeout))

    def call_blocking(self, call: partial[Any], timeout: float, repeatable: bool = False) -> Any:
        """Make a call from this thread, and block until it ends or the thread is interrupted.

        A `repeatable` call is started again elsewhere if another call blocks the hook's loop.
        """
        if inspect.iscoroutinefunction(call.func):
            with self._starting:
                if self._hook_loop is None:
                    self._hook_loop = _HookLoop(timeout)
                    weakref.finalize(self, self._hook_loop.stop)
            if result := self._hook_loop.run(call, repeatable):
                if result.error is not None:
                    raise result.error
                return result.value
        value = call()
        if not inspect.isawaitable(value):
            return value
        with asyncio.Runner(loop_factory=partial(_DaemonExecutorLoop, timeout)) as runner:
            return runner.run(asyncio.wait_for(value, timeout))  # noqa: TID251 - nothing cancels it


class _DaemonExecutorLoop(asyncio.SelectorEventLoop):
    """Runs `asyncio.to_thread` on daemon threads, since a hung standard one prevents exit."""

    def __init__(self, timeout: float) -> None:
        super().__init__()
        self._timeout = timeout

    def run_in_executor(self, executor: Any, func: Any, *args: Any) -> Any:  # type: ignore[override]
        if executor is not None:
            return super().run_in_executor(executor, func, *args)
        return self.create_task(self._offload(partial(func, *args)))

    async def _offload(self, call: partial[Any]) -> Any:
        return (await call_on_thread(ThreadCall(self, call, self._timeout))).unwrap()


class _LoopCall:
    """One call that has been handed to a hook's loop."""

    def __init__(self, call: partial[Any]) -> None:
        self.answer: SimpleQueue[CallResult] = SimpleQueue()  # an interrupt cannot leave it locked
        self.claim = threading.Lock()  # taken either to start the call or to prevent its start
        self.task: asyncio.Task[None] | None = None
        self._call = call

    def start(self) -> None:
        if self.claim.acquire(blocking=False):
            self.task = asyncio.create_task(self._run())

    def cancel(self) -> None:
        if self.task:
            self.task.cancel()

    async def _run(self) -> None:
        try:
            self.answer.put(CallResult(await self._call()))
        except BaseException as error:  # noqa: BLE001 - raised again in the caller
            self.answer.put(CallResult(error=error))


class _HookLoop:
    """A hook's lasting event loop, on a thread of its own."""

    def __init__(self, timeout: float) -> None:
        self._loop = _DaemonExecutorLoop(timeout)
        self._timeout = timeout
        self._ping_seconds = min(PING_SECONDS, timeout / 4)
        self._pinged: float | None = None  # when the ping was sent that the loop has yet to answer
        self._stopped = False
        self._thread = threading.Thread(target=self._serve, name="hook-loop", daemon=True)
        self._thread.start()

    def run(self, call: partial[Any], repeatable: bool) -> CallResult | None:
        """Wait for a call. Return None if another blocks the loop, so it must run elsewhere."""
        if self._pinged and self._blocking_task():
            return None
        pending, due = _LoopCall(call), time.monotonic() + self._timeout
        try:
            self._loop.call_soon_threadsafe(pending.start)
            while True:
                # An interrupt cannot wake a blocked thread, which would then count as stuck.
                wait = min(self._ping_seconds, max(due - time.monotonic(), 0.005))
                with suppress(Empty):
                    return pending.answer.get(timeout=wait)
                blocked = self._blocking_task() not in (None, pending.task)
                if blocked and (pending.claim.acquire(blocking=False) or repeatable):
                    self._withdraw(pending)
                    return None
        except Interrupt:
            self._withdraw(pending)
            raise

    def stop(self) -> None:
        self._stopped = True
        self._loop.call_soon_threadsafe(self._loop.stop)

    def _blocking_task(self) -> asyncio.Task[Any] | None:
        """Ping the loop, and return the task that keeps it from answering in time, if any."""
        if (pinged := self._pinged) is None:
            self._pinged = time.monotonic()
            self._loop.call_soon_threadsafe(setattr, self, "_pinged", None)
        elif time.monotonic() - pinged >= self._ping_seconds:
            return asyncio.current_task(self._loop)
        return None

    def _withdraw(self, pending: _LoopCall) -> None:
        """Keep a call from starting, or stop it if it has started."""
        pending.claim.acquire(blocking=False)
        self._loop.call_soon_threadsafe(pending.cancel)
        thread = self._thread.ident
        if thread and pending.task and asyncio.current_task(self._loop) is pending.task:
            place = format_stack_of(thread)
            interrupt_thread(thread)  # cancelling does not reach a call that never awaits
            log.warning("an async hook blocked its event loop", at=place)

    def _serve(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop):
            while True:
                with suppress(Interrupt, SystemExit):  # out of a task that the hook started
                    self._loop.run_forever()
                    if self._stopped:
                        return
