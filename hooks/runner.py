"""Calls one hook's functions, sync or async, away from the gateway's event loop.

An `async def` can block or spin like any other code, so it runs on a loop of the hook's own. That
loop lasts, because hooks keep clients and locks that are bound to one. While one call blocks it,
the others get a thread and a loop each.
"""

from __future__ import annotations

import asyncio
import inspect
import math
import threading
import weakref
from contextlib import suppress
from functools import partial
from typing import Any

from hooks.threads import Call, Interrupt, Result, call_each, interrupt, settle, timed_out

PATIENCE = 0.2  # seconds for which a hook's loop may be unresponsive before calls leave it


class Runner:
    def __init__(self) -> None:
        self._home: _HomeLoop | None = None

    async def call(self, call: partial[Any], timeout: float, *, repeatable: bool = False) -> Any:
        """Raises as `call_foreign` does. A `repeatable` call may be started a second time."""
        if inspect.iscoroutinefunction(call.func):
            if self._home is None:
                self._home = _HomeLoop(timeout)
                weakref.finalize(self, self._home.stop)
            if result := await self._home.run(call, timeout, repeatable):
                return result.unwrap()
        return await _on_thread(Call(call.func, partial(complete, call, timeout), timeout))


async def _on_thread(call: Call) -> Any:
    return (await call_each([call]))[0].unwrap()


def complete(call: partial[Any], timeout: float) -> Any:
    """Make a call on this thread, and see it through if it turns out to be async."""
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
        return self.create_task(_on_thread(Call(self, partial(func, *args), self._timeout)))


class _Visit:
    """One call on a hook's loop."""

    def __init__(self, call: partial[Any]) -> None:
        self.call = call
        self.answer: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self.task: asyncio.Task[Any] | None = None
        self.claim = threading.Lock()  # taken to start the call, or to see that it never starts

    async def run(self) -> None:
        self.task = asyncio.current_task()
        if not self.claim.acquire(blocking=False):
            return
        try:
            result = Result(await self.call())
        except BaseException as error:  # noqa: BLE001 - raised again in the caller
            result = Result(error=error)
        settle(self.answer, result)


class _HomeLoop:
    def __init__(self, timeout: float) -> None:
        self._loop = _Loop(timeout)
        self._stopped = False
        self._unblocked = threading.Event()
        self._unblocked.set()
        self._thread = threading.Thread(target=self._serve, name="hook-loop", daemon=True)
        self._thread.start()

    async def run(self, call: partial[Any], timeout: float, repeatable: bool) -> Result | None:
        """None if the call has to be made elsewhere, because another one blocks this loop."""
        if not self._unblocked.is_set():
            return None
        caller = asyncio.get_running_loop()
        due = caller.time() + timeout
        visit = _Visit(call)
        running = asyncio.run_coroutine_threadsafe(visit.run(), self._loop)
        rounds = max(4, math.ceil(timeout / PATIENCE))
        try:
            for _ in range(rounds):
                responded = threading.Event()
                self._loop.call_soon_threadsafe(responded.set)
                await asyncio.wait([visit.answer], timeout=timeout / rounds)
                if visit.answer.done():
                    return visit.answer.result()
                if not responded.is_set() and self._running() not in (None, visit.task):
                    self._mark_blocked()
                    if visit.claim.acquire(blocking=False) or repeatable:
                        return None
            blocking = visit.task and self._running() is visit.task
            return Result(error=timed_out(timeout, self._thread.ident if blocking else None))
        finally:
            if not visit.answer.done():
                visit.claim.acquire(blocking=False)
                running.cancel()
                caller.call_at(due, self._evict, visit)

    def stop(self) -> None:
        self._stopped = True
        self._loop.call_soon_threadsafe(self._loop.stop)

    def _running(self) -> asyncio.Task[Any] | None:
        return asyncio.current_task(self._loop)

    def _mark_blocked(self) -> None:
        self._unblocked.clear()
        self._loop.call_soon_threadsafe(self._unblocked.set)

    def _evict(self, visit: _Visit) -> None:
        """Cancelling does not reach a call that never awaits."""
        if visit.task and self._running() is visit.task and self._thread.ident:
            interrupt(self._thread.ident)

    def _serve(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop):
            while True:
                with suppress(Interrupt, SystemExit):  # out of a task that the hook started
                    self._loop.run_forever()
                    if self._stopped:
                        return
