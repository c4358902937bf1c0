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

from hooks.interrupts import Interrupt, format_stack_of, interrupt_thread
from hooks.surrogates import repair_surrogates

T = TypeVar("T")

MAX_IDLE = 4
MAX_STUCK = 8  # for each owner
# After every read and write, the event loop waits this long for each thread that computes. With
# Python's default of 5 ms, a few spinning hooks would cost every other chat seconds a turn.
SWITCH_SECONDS = 0.0002

_idle: list[SimpleQueue[_Batch | None]] = []  # the inboxes of threads that wait for work
_abandoned: dict[_Batch, None] = {}  # an ordered set; its single operations need no lock


class ThreadCall(NamedTuple):
    """A function to run on a thread, and how long it may take."""

    owner: object  # what a stuck thread is counted against
    function: Callable[[], Any]
    timeout: float


class CallResult(NamedTuple):
    """The value that a call returned, or the error that ended it."""

    value: Any = None
    error: BaseException | None = None
    seconds: float = 0

    def unwrap(self) -> Any:
        """Return the value, or raise the error as an ordinary `Exception`."""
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
    result = await call_on_thread(ThreadCall(function, partial(function, *args, **kwargs), timeout))
    return cast("T", result.unwrap())


async def call_on_thread(call: ThreadCall) -> CallResult:
    """Make one call. Its failure or timeout is returned and not raised."""
    return (await call_in_order([call]))[0]


async def call_in_order(
    calls: Sequence[ThreadCall], should_continue: Callable[[Any], bool] = lambda _: True
) -> list[CallResult]:
    """Make calls on one thread, until one fails or `should_continue` refuses its value.

    Each call has its own timeout. They share a thread because the handover costs several times more
    than a simple hook does.
    """
    loop = asyncio.get_running_loop()
    future: asyncio.Future[list[CallResult]] = loop.create_future()
    batch = _Batch(calls, should_continue, partial(_resolve, future))
    shortest = min(call.timeout for call in calls)
    timer: asyncio.TimerHandle

    def watch() -> None:
        nonlocal timer
        progress = batch.progress
        if (left := progress.due - time.monotonic()) > 0:
            timer = loop.call_later(min(left, shortest), watch)  # noqa: F821 - deleted last
        else:
            batch.time_out(progress)

    timer = loop.call_later(shortest, watch)
    try:
        return await future
    finally:
        batch.abandon()
        timer.cancel()
        del watch  # it refers to itself, and would keep the calls' texts until the next collection


def wait_for_foreign(function: Callable[[], T], timeout: float) -> T:
    """Do what `call_foreign` does, for a caller that may block."""
    answer: SimpleQueue[list[CallResult]] = SimpleQueue()
    batch = _Batch([ThreadCall(function, function, timeout)], lambda _: True, answer.put)
    try:
        [result] = answer.get(timeout=timeout)
    except Empty:
        batch.time_out(batch.progress)
        [result] = answer.get()
    finally:
        batch.abandon()
    return cast("T", result.unwrap())


def describe_error(error: BaseException) -> str:
    """Return an error's type and message, even if its own `__str__` is broken."""
    lines = traceback.TracebackException.from_exception(error, lookup_lines=False)
    lines.__notes__ = []
    return repair_surrogates("".join(lines.format_exception_only()).strip())


def _resolve(future: asyncio.Future[T], value: T) -> None:
    """Complete a future from any thread, unless it is too late."""

    def set_result() -> None:
        if not future.done():
            future.set_result(value)

    with suppress(RuntimeError):  # its loop has closed
        future.get_loop().call_soon_threadsafe(set_result)


class _Progress(NamedTuple):
    """How far a batch has got. It is one value, so no thread sees half of a change."""

    results: tuple[CallResult, ...]
    call: ThreadCall  # the one under way
    due: float


class _Batch:
    """Calls that run in order on one thread, starting at once.

    Whoever takes `_claim` first decides how the batch ends: its thread with the results, or
    `abandon` with an interrupt.
    """

    def __init__(
        self,
        calls: Sequence[ThreadCall],
        should_continue: Callable[[Any], bool],
        done: Callable[[list[CallResult]], None],
    ) -> None:
        self.progress = _Progress((), calls[0], time.monotonic() + calls[0].timeout)
        self.done = done
        self.thread: int | None = None
        self._calls = calls
        self._should_continue = should_continue
        self._context = contextvars.copy_context()
        self._claim = threading.Lock()
        try:
            self._inbox = _idle.pop()
        except IndexError:
            self._inbox = SimpleQueue()
            sys.setswitchinterval(SWITCH_SECONDS)
            threading.Thread(target=_serve, args=[self._inbox], name="foreign", daemon=True).start()
        self._inbox.put(self)

    def run(self) -> list[CallResult] | None:
        """Make the calls on this thread. Return None if abandoned, and the thread must then end."""
        with suppress(Interrupt):
            self.thread = threading.get_ident()
            results = self._context.run(self._make_calls)
            if self._claim.acquire(blocking=False):
                return results
            self._inbox.get()  # outlive `abandon`, so that its interrupt can hit no other thread
        _abandoned.pop(self, None)
        return None

    def _make_calls(self) -> list[CallResult]:
        results: list[CallResult] = []
        for call in self._calls:
            if self._claim.locked():
                break
            started = time.monotonic()
            self.progress = _Progress(tuple(results), call, started + call.timeout)
            try:
                _refuse_if_stuck(call.owner, started)
                value = call.function()
            except BaseException as error:  # noqa: BLE001 - raised again in the caller
                return [*results, CallResult(None, error, time.monotonic() - started)]
            results.append(CallResult(value, None, time.monotonic() - started))
            if not self._should_continue(value):
                break
        return results

    def time_out(self, progress: _Progress) -> None:
        """Abandon the batch, and report the call under way as timed out."""
        results, call, _ = progress
        error = TimeoutError(f"no answer within {call.timeout:g} s")
        if self.thread:
            error.add_note(f"It was at:\n{format_stack_of(self.thread)}")
        if self.abandon():
            self.done([*results, CallResult(None, error, call.timeout)])

    def abandon(self) -> bool:
        """Interrupt the batch's thread. Return False if the batch had already ended."""
        if not self._claim.acquire(blocking=False):
            return False
        _abandoned[self] = None
        if self.thread:
            interrupt_thread(self.thread)
        self._inbox.put(None)
        return True


def _refuse_if_stuck(owner: object, now: float) -> None:
    """Raise `TimeoutError` if too many of the owner's calls still hold a thread.

    A call that was cancelled does not count until it is overdue as well.
    """
    abandoned = [batch.progress for batch in list(_abandoned)]
    if sum(each.call.owner == owner and each.due <= now for each in abandoned) >= MAX_STUCK:
        raise TimeoutError(f"not called, because {MAX_STUCK} earlier calls have still not returned")


def _serve(inbox: SimpleQueue[_Batch | None]) -> None:
    """Run the batches that arrive in `inbox`, until one is abandoned or enough threads are idle."""
    while (batch := inbox.get()) and (results := batch.run()):
        stays = len(_idle) < MAX_IDLE
        if stays:
            _idle.append(inbox)  # before the answer, so that the caller's next call finds it
        batch.done(results)
        if not stays:
            return
        del batch, results  # an idle thread keeps no text alive
