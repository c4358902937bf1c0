"""Tells a store that is short of room from one that is down.

A nearly full disk takes small writes and refuses large ones. Waiting would not help the large one,
and the small ones must not make the store look well.
"""

import os
import time
from contextlib import suppress

from gateway.store.database import Database, StoreError, Tx

SMALLEST_PROBE = 256 * 1024  # bytes
PROBE_SECONDS = 5


class NoRoom(Exception):
    """The store works, and has refused this write again and again. Nothing of it was committed."""


class Room:
    """Remembers the size of a write that did not fit, until one as large does."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._wanted = 0
        self._next_probe = 0.0

    def note_refused(self, size: int) -> None:
        self._wanted = max(self._wanted, size, SMALLEST_PROBE)
        self._next_probe = time.monotonic() + PROBE_SECONDS

    async def takes(self, size: int = 0) -> bool:
        """Tell whether the store takes a write of this many bytes. The write is removed again."""
        try:
            await self._db.write(_fill, size)
        except StoreError:
            return False
        if size:
            with suppress(StoreError):  # or else the next probe removes it
                await self._db.write(_fill, 0)
        return True

    async def shortage(self) -> int:
        """Return the size of the write that still does not fit, or 0. It is retried at times."""
        if (wanted := self._wanted) and time.monotonic() >= self._next_probe:
            self._next_probe = time.monotonic() + PROBE_SECONDS
            if await self.takes(wanted) and self._wanted == wanted:
                self._wanted = 0
        return self._wanted


def _fill(tx: Tx, size: int) -> None:
    tx.execute("DELETE FROM probes")
    tx.execute("INSERT INTO probes VALUES (?)", os.urandom(size))  # which nothing can compress
