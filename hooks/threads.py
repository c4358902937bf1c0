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
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")

MAX_IDLE = 4
MAX_STUCK = 8  # for each owner

_idle: list[SimpleQueue[_Job | None]] = []  # the inboxes of threads that wait for work
_abandoned: dict[_Job, None] = {}  # an ordered set; its single operations need no lock


class Interrupt(BaseException):
    """Raised inside code that nobody waits for any more. `except Exception` does not catch it."""


class Result(NamedTuple):
    """How foreign code ended."""

    value: Any = None
    error: BaseException | None = None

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
    return await call_for(function, partial(function, *args, **kwargs), timeout)


async def call_for(owner: object, function: Callable[[], T], timeout: float | None) -> T:
    """As `call_foreign`, counting a thread that gets stuck against `owner`."""
    now = time.monotonic()
    if sum(job.owner == owner and job.due <= now for job in list(_abandoned)) >= MAX_STUCK:
        raise TimeoutError(f"not called, because {MAX_STUCK} earlier calls have still not returned")
    loop = asyncio.get_running_loop()
    future: asyncio.Future[Result] = loop.create_future()
    job = _Job(owner, function, now + (timeout or 0), partial(settle, future))

    def expire(seconds: float) -> None:
        error = timed_out(seconds, job.thread)
        if job.abandon():
            settle(future, Result(error=error))

    timer = loop.call_later(timeout, expire, timeout) if timeout else None
    try:
        value: T = (await future).unwrap()
        return value
    finally:
        job.abandon()
        if timer:
            timer.cancel()


def wait_for_foreign(function: Callable[[], T], timeout: float) -> T:
    """As `call_foreign`, for a caller that may block."""
    results: SimpleQueue[Result] = SimpleQueue()
    job = _Job(function, function, time.monotonic() + timeout, results.put)
    try:
        result = results.get(timeout=timeout)
    except Empty:
        result = Result(error=timed_out(timeout, job.thread))
    finally:
        job.abandon()
    value: T = result.unwrap()
    return value


def settle(future: asyncio.Future[Result], result: Result) -> None:
    """Complete a future from any thread, unless it is too late."""
    with suppress(RuntimeError):  # its loop has closed
        future.get_loop().call_soon_threadsafe(lambda: future.done() or future.set_result(result))


def timed_out(seconds: float, thread: int | None) -> TimeoutError:
    """The error for a call that took too long, with the place where its thread stands."""
    error = TimeoutError(f"no answer within {seconds:g} s")
    if thread and (frame := sys._current_frames().get(thread)):
        error.add_note("It was at:\n" + "".join(traceback.format_stack(frame, limit=8)))
    return error


def interrupt(thread: int) -> None:
    import ctypes

    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(Interrupt))


class _Job:
    """One call. Whoever takes `_claim` first decides how it ends: its thread, or `abandon`."""

    def __init__(
        self, owner: object, function: Callable[[], Any], due: float, done: Callable[[Result], None]
    ) -> None:
        self.owner = owner
        self.due = due
        self.done = done
        self.thread: int | None = None
        self._function = partial(contextvars.copy_context().run, function)
        self._claim = threading.Lock()
        try:
            self._inbox = _idle.pop()
        except IndexError:
            self._inbox = SimpleQueue()
            threading.Thread(target=_serve, args=[self._inbox], name="foreign", daemon=True).start()
        self._inbox.put(self)

    def run(self) -> Result | None:
        """None if the job was abandoned, which ends its thread."""
        with suppress(Interrupt):
            self.thread = threading.get_ident()
            try:
                result = Result(None if self._claim.locked() else self._function())
            except BaseException as error:  # noqa: BLE001 - raised again in the caller
                result = Result(error=error)
            if self._claim.acquire(blocking=False):
                return result
            self._inbox.get()  # outlive `abandon`, so that its interrupt can hit no other thread
        _abandoned.pop(self, None)
        return None

    def abandon(self) -> bool:
        """False if the job had already ended."""
        if not self._claim.acquire(blocking=False):
            return False
        _abandoned[self] = None
        if self.thread:
            interrupt(self.thread)
        self._inbox.put(None)
        return True


def _serve(inbox: SimpleQueue[_Job | None]) -> None:
    while (job := inbox.get()) and (result := job.run()):
        stays = len(_idle) < MAX_IDLE
        if stays:
            _idle.append(inbox)  # before the answer, so that the caller's next call finds it
        job.done(result)
        if not stays:
            return
        del job, result  # an idle thread keeps no text alive
