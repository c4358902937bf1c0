"""Runs users' blocking code on daemon threads, so that it stalls neither chats nor shutdown.

A call never waits for a free thread: a queue would make a slow but healthy gate miss its timeout
under load. What is bounded is the threads that are idle and the threads that are stuck.
"""

from __future__ import annotations

import asyncio
import contextvars
import sys
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, TypeVar, cast

T = TypeVar("T")

MAX_IDLE = 4
MAX_STUCK = 8  # for each owner
# After every read and write, the event loop waits this long for each thread that computes. With
# Python's default of 5 ms, a few spinning hooks would cost every other chat seconds a turn.
SWITCH_SECONDS = 0.0002

_idle: list[SimpleQueue[_Trip | None]] = []  # the inboxes of threads that wait for work
_abandoned: dict[_Trip, None] = {}  # an ordered set; its single operations need no lock


class Interrupt(BaseException):
    """Raised inside code that nobody waits for any more. `except Exception` does not catch it."""


class Call(NamedTuple):
    owner: object  # what a stuck thread is counted against
    function: Callable[[], Any]
    timeout: float


class Result(NamedTuple):
    """How foreign code ended."""

    value: Any = None
    error: BaseException | None = None
    seconds: float = 0

    def unwrap(self) -> Any:
        if self.error is None:
            return self.value
        if isinstance(self.error, Exception):
            raise self.error
        # SystemExit or CancelledError would end the caller too.
        raise RuntimeError(f"raised {self.error!r}") from self.error


async def call_foreign(
    function: Callable[..., T], /, *args: Any, timeout: float, **kwargs: Any
) -> T:
    """Call `function` on a thread, with the caller's context variables.

    Raises what it raised, `TimeoutError`, or `RuntimeError` in place of `SystemExit` and its kin.
    A timeout or a cancellation interrupts the thread as soon as it next runs Python code.
    """
    result = await call_one(Call(function, partial(function, *args, **kwargs), timeout))
    return cast("T", result.unwrap())


async def call_one(call: Call) -> Result:
    return (await call_each([call]))[0]


async def call_each(
    calls: Sequence[Call], go_on: Callable[[Any], bool] = lambda _: True
) -> list[Result]:
    """Make calls in order, in one trip to a thread, until one fails or `go_on` refuses its value.

    The trip costs several times more than a simple hook does.
    """
    loop = asyncio.get_running_loop()
    future: asyncio.Future[list[Result]] = loop.create_future()
    trip = _Trip(calls, go_on, partial(_settle, future))
    shortest = min(call.timeout for call in calls)
    timer: asyncio.TimerHandle

    def watch() -> None:
        nonlocal timer
        progress = trip.progress
        if (left := progress.due - time.monotonic()) > 0:
            timer = loop.call_later(min(left, shortest), watch)
        else:
            trip.time_out(progress)

    timer = loop.call_later(shortest, watch)
    try:
        return await future
    finally:
        trip.abandon()
        timer.cancel()


def wait_for_foreign(function: Callable[[], T], timeout: float) -> T:
    """As `call_foreign`, for a caller that may block."""
    answer: SimpleQueue[list[Result]] = SimpleQueue()
    trip = _Trip([Call(function, function, timeout)], lambda _: True, answer.put)
    try:
        [result] = answer.get(timeout=timeout)
    except Empty:
        trip.time_out(trip.progress)
        [result] = answer.get()
    finally:
        trip.abandon()
    return cast("T", result.unwrap())


def describe(error: BaseException) -> str:
    """An error's type and message, even if its own `__str__` is broken."""
    lines = traceback.TracebackException.from_exception(error, lookup_lines=False)
    lines.__notes__ = []
    return "".join(lines.format_exception_only()).strip().encode(errors="replace").decode()


def whereabouts(thread: int) -> str:
    frame = sys._current_frames().get(thread)
    return "".join(traceback.format_stack(frame, limit=8)) if frame else ""


def _settle(future: asyncio.Future[T], value: T) -> None:
    """Complete a future from any thread, unless it is too late."""

    def complete() -> None:
        if not future.done():
            future.set_result(value)

    with suppress(RuntimeError):  # its loop has closed
        future.get_loop().call_soon_threadsafe(complete)


def interrupt(thread: int) -> None:
    import ctypes

    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(Interrupt))


class _Progress(NamedTuple):
    """One value, so that another thread never sees half of a change."""

    results: tuple[Result, ...]
    call: Call  # the one under way
    due: float


class _Trip:
    """One trip. Whoever takes `_claim` first decides how it ends: its thread, or `abandon`."""

    def __init__(
        self,
        calls: Sequence[Call],
        go_on: Callable[[Any], bool],
        done: Callable[[list[Result]], None],
    ) -> None:
        self.progress = _Progress((), calls[0], time.monotonic() + calls[0].timeout)
        self.done = done
        self.thread: int | None = None
        self._calls = calls
        self._go_on = go_on
        self._context = contextvars.copy_context()
        self._claim = threading.Lock()
        try:
            self._inbox = _idle.pop()
        except IndexError:
            self._inbox = SimpleQueue()
            sys.setswitchinterval(SWITCH_SECONDS)
            threading.Thread(target=_serve, args=[self._inbox], name="foreign", daemon=True).start()
        self._inbox.put(self)

    def run(self) -> list[Result] | None:
        """None if the trip was abandoned, which ends its thread."""
        with suppress(Interrupt):
            self.thread = threading.get_ident()
            results = self._context.run(self._make_calls)
            if self._claim.acquire(blocking=False):
                return results
            self._inbox.get()  # outlive `abandon`, so that its interrupt can hit no other thread
        _abandoned.pop(self, None)
        return None

    def _make_calls(self) -> list[Result]:
        results: list[Result] = []
        for call in self._calls:
            if self._claim.locked():
                break
            started = time.monotonic()
            self.progress = _Progress(tuple(results), call, started + call.timeout)
            try:
                _refuse_if_stuck(call.owner, started)
                value = call.function()
            except BaseException as error:  # noqa: BLE001 - raised again in the caller
                return [*results, Result(None, error, time.monotonic() - started)]
            results.append(Result(value, None, time.monotonic() - started))
            if not self._go_on(value):
                break
        return results

    def time_out(self, progress: _Progress) -> None:
        results, call, _ = progress
        error = TimeoutError(f"no answer within {call.timeout:g} s")
        if self.thread:
            error.add_note(f"It was at:\n{whereabouts(self.thread)}")
        if self.abandon():
            self.done([*results, Result(None, error, call.timeout)])

    def abandon(self) -> bool:
        """False if the trip had already ended."""
        if not self._claim.acquire(blocking=False):
            return False
        _abandoned[self] = None
        if self.thread:
            interrupt(self.thread)
        self._inbox.put(None)
        return True


def _refuse_if_stuck(owner: object, now: float) -> None:
    """A call that was cancelled is not stuck until it is overdue as well."""
    abandoned = [trip.progress for trip in list(_abandoned)]
    if sum(each.call.owner == owner and each.due <= now for each in abandoned) >= MAX_STUCK:
        raise TimeoutError(f"not called, because {MAX_STUCK} earlier calls have still not returned")


def _serve(inbox: SimpleQueue[_Trip | None]) -> None:
    while (trip := inbox.get()) and (results := trip.run()):
        stays = len(_idle) < MAX_IDLE
        if stays:
            _idle.append(inbox)  # before the answer, so that the caller's next call finds it
        trip.done(results)
        if not stays:
            return
        del trip, results  # an idle thread keeps no text alive
