"""Sees a hook's call through, sync or async, on the thread that `threads` lent it.

An `async def` can block or spin like any other code, so it runs on an event loop of the hook's own
while that thread waits. The loop lasts, because hooks keep clients and locks that are bound to one.
While one call blocks it, the others run on temporary loops.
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

from hooks.threads import Call, Interrupt, Result, call_one, interrupt, whereabouts

log = structlog.get_logger()

PATIENCE = 0.2  # seconds before a waiting call pings its loop, and then for the loop to answer


class Runner:
    def __init__(self) -> None:
        self._home: _HomeLoop | None = None
        self._starting = threading.Lock()

    async def call(self, call: partial[Any], timeout: float) -> Result:
        return await call_one(Call(call.func, partial(self.complete, call, timeout), timeout))

    def complete(self, call: partial[Any], timeout: float, repeatable: bool = False) -> Any:
        """Blocks until the call ends or is interrupted. A `repeatable` one may start twice."""
        if inspect.iscoroutinefunction(call.func):
            with self._starting:
                if self._home is None:
                    self._home = _HomeLoop(timeout)
                    weakref.finalize(self, self._home.stop)
            if result := self._home.run(call, repeatable):
                if result.error is not None:
                    raise result.error
                return result.value
        value = call()
        if not inspect.isawaitable(value):
            return value
        with asyncio.Runner(loop_factory=partial(_Loop, timeout)) as runner:
            return runner.run(asyncio.wait_for(value, timeout))


class _Loop(asyncio.SelectorEventLoop):
    """Keeps `asyncio.to_thread` off the standard pool, whose threads are joined at exit."""

    def __init__(self, timeout: float) -> None:
        super().__init__()
        self._timeout = timeout

    def run_in_executor(self, executor: Any, func: Any, *args: Any) -> Any:  # type: ignore[override]
        if executor is not None:
            return super().run_in_executor(executor, func, *args)
        return self.create_task(self._offload(partial(func, *args)))

    async def _offload(self, call: partial[Any]) -> Any:
        return (await call_one(Call(self, call, self._timeout))).unwrap()


class _Visit:
    """One call on a hook's loop."""

    def __init__(self, call: partial[Any]) -> None:
        self.answer: SimpleQueue[Result] = SimpleQueue()  # an interrupt cannot leave it locked
        self.claim = threading.Lock()  # taken to start the call, or to see that it never starts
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
            self.answer.put(Result(await self._call()))
        except BaseException as error:  # noqa: BLE001 - raised again in the caller
            self.answer.put(Result(error=error))


class _HomeLoop:
    def __init__(self, timeout: float) -> None:
        self._loop = _Loop(timeout)
        self._timeout = timeout
        self._patience = min(PATIENCE, timeout / 4)
        self._pinged: float | None = None  # when the ping was sent that the loop has yet to answer
        self._stopped = False
        self._thread = threading.Thread(target=self._serve, name="hook-loop", daemon=True)
        self._thread.start()

    def run(self, call: partial[Any], repeatable: bool) -> Result | None:
        """None if the call has to be made elsewhere, because another one blocks this loop."""
        if self._pinged and self._blocker():
            return None
        visit, due = _Visit(call), time.monotonic() + self._timeout
        try:
            self._loop.call_soon_threadsafe(visit.start)
            while True:
                # Awake for the timeout's interrupt, or this thread would count as stuck.
                nap = min(self._patience, max(due - time.monotonic(), 0.005))
                with suppress(Empty):
                    return visit.answer.get(timeout=nap)
                blocked = self._blocker() not in (None, visit.task)
                if blocked and (visit.claim.acquire(blocking=False) or repeatable):
                    self._leave(visit)
                    return None
        except Interrupt:
            self._leave(visit)
            raise

    def stop(self) -> None:
        self._stopped = True
        self._loop.call_soon_threadsafe(self._loop.stop)

    def _blocker(self) -> asyncio.Task[Any] | None:
        """The task that keeps the loop from answering a ping."""
        if (pinged := self._pinged) is None:
            self._pinged = time.monotonic()
            self._loop.call_soon_threadsafe(setattr, self, "_pinged", None)
        elif time.monotonic() - pinged >= self._patience:
            return asyncio.current_task(self._loop)
        return None

    def _leave(self, visit: _Visit) -> None:
        visit.claim.acquire(blocking=False)
        self._loop.call_soon_threadsafe(visit.cancel)
        thread = self._thread.ident
        if thread and visit.task and asyncio.current_task(self._loop) is visit.task:
            place = whereabouts(thread)
            interrupt(thread)  # cancelling does not reach a call that never awaits
            log.warning("an async hook blocked its event loop", at=place)

    def _serve(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop):
            while True:
                with suppress(Interrupt, SystemExit):  # out of a task that the hook started
                    self._loop.run_forever()
                    if self._stopped:
                        return
