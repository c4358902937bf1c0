"""Sets glibc's allocator up to keep little memory that is not in use."""

import ctypes
import sys

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8  # from glibc's malloc.h


def tune_allocator() -> None:
    """Give all threads one heap, and each large buffer back to the system when it is freed.

    By default a thread has a heap of its own, whose free memory no other can use, and large buffers
    are kept from the second one on. Call this before the first thread starts.
    """
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(M_ARENA_MAX, 1)
        mallopt(M_MMAP_THRESHOLD, 2**20)
        mallopt(M_TRIM_THRESHOLD, 2**21)  # the default would shrink the heap after each socket read
