"""Finds and stops a thread that runs a hook or tool past its timeout.

Both need private parts of CPython, and `tests/hooks/test_interpreter.py` notices if they change.
"""

import sys
import traceback


class Interrupt(BaseException):
    """Raised inside code that nobody waits for any more. `except Exception` does not catch it."""


def interrupt_thread(thread: int) -> None:
    """Raise `Interrupt` in a thread when it next runs Python code. A blocked call is not woken."""
    # Python has no public way to stop a thread, and a hook that spins would keep a core for good.
    # A subprocess could be killed, but hooks share objects with the plugin that registered them.
    # A trace function could raise too, but would slow every line of every healthy hook.
    import ctypes

    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(Interrupt))


def format_stack_of(thread: int) -> str:
    """Return the innermost frames of a running thread, or "" if it has ended."""
    # The public `faulthandler` can only dump every thread at once, to a file descriptor.
    frame = sys._current_frames().get(thread)
    return "".join(traceback.format_stack(frame, limit=8)) if frame else ""
