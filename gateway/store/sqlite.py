"""The SQLite dialect: one writer thread, which commits all that is waiting with one sync."""

import asyncio
import contextlib
import os
import queue
import shutil
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from gateway.store.database import LARGE_WRITE, Database, Row, StoreError, StoreFull, T, Tx
from gateway.store.signals import Signal

BUSY_SECONDS = 3
BATCH = 64
SYNCED, UNSYNCED = "FULL", "NORMAL"  # with a write-ahead log, neither can corrupt the file
CHECKPOINT_TRIES = 100
_NO_ROOM = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE)  # the second is a quota's
# Data is written to the log, then to the file, and as zeros to the log again when it is deleted.
COPIES_ON_DISK = 3
SPARE_BYTES = 256 * 1024  # that a large write leaves for the small ones


@lru_cache(maxsize=512)
def _spelled(sql: str) -> str:
    locks = dict.fromkeys(("lock", "lock_or_skip", "share"), "")  # there is one writer
    return sql.format(id="INTEGER PRIMARY KEY AUTOINCREMENT", blob="BLOB", now="now()", **locks)


class SqliteTx(Tx):
    def __init__(self, connection: sqlite3.Connection) -> None:
        super().__init__()
        self.connection = connection

    def _execute(self, sql: str, params: Sequence[object]) -> int:
        return self.connection.execute(_spelled(sql), params).rowcount

    def _rows(self, sql: str, params: Sequence[object]) -> list[Row]:
        cursor = self.connection.execute(_spelled(sql), params)
        if not (found := cursor.fetchall()):
            return []
        names = [column[0] for column in cursor.description]
        return [dict(zip(names, values, strict=False)) for values in found]


class _RoomCheckingTx(SqliteTx):
    """Refuses a large write that would fill the disk, after which it could not even be deleted."""

    def __init__(self, connection: sqlite3.Connection, path: Path) -> None:
        super().__init__(connection)
        self._path = path
        self._free: int | None = None  # as it was before the transaction's first large statement

    def _execute(self, sql: str, params: Sequence[object]) -> int:
        if self.size >= LARGE_WRITE:
            if self._free is None:
                self._free = shutil.disk_usage(self._path).free
            if self._free < self.size * COPIES_ON_DISK + SPARE_BYTES:
                raise StoreFull(f"{self._path}: the disk is nearly full")
        return super()._execute(sql, params)


@contextlib.contextmanager
def connected(path: Path) -> Iterator[sqlite3.Connection]:
    with contextlib.closing(_connect(path)) as connection:
        yield connection


def _connect(path: Path) -> sqlite3.Connection:
    if not path.exists():  # conversations are private, whatever the umask
        os.close(os.open(path, os.O_CREAT, 0o600))
    connection = sqlite3.connect(path, BUSY_SECONDS, isolation_level=None, cached_statements=256)
    connection.create_function("now", 0, time.time)
    connection.create_function("lower", 1, str.lower, deterministic=True)  # beyond ASCII
    for pragma in ("journal_mode=WAL", f"synchronous={SYNCED}", "secure_delete=ON"):
        connection.execute(f"PRAGMA {pragma}")
    return connection


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_ino, status.st_mtime_ns


@dataclass(slots=True)
class _Write:
    query: Callable[[Tx], Any]
    future: asyncio.Future[Any]
    synced: bool
    result: Any = None
    error: Exception | None = None
    signals: list[Signal] = field(default_factory=list)


class Sqlite(Database):
    shared = False

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path
        self._left_as: tuple[int, int] | None = None  # the file, after the last commit
        self._connection: sqlite3.Connection | None = None  # the writer thread's own
        self._loop = asyncio.get_running_loop()
        self._writes: queue.SimpleQueue[_Write | None] = queue.SimpleQueue()
        self._writer = threading.Thread(target=self._serve, name="store", daemon=True)
        self._writer.start()

    async def write_unsynced(self, query: Callable[[Tx], T]) -> T:
        return await self._noting_trouble(self._write(query, synced=False))

    async def _write(self, query: Callable[[Tx], T], *, synced: bool = True) -> T:
        if self.closed:
            raise StoreError("the store is closed")
        future: asyncio.Future[T] = self._loop.create_future()
        self._writes.put(_Write(query, future, synced))
        return await future

    async def _read(self, query: Callable[[Tx], T]) -> T:
        def in_snapshot(connection: sqlite3.Connection) -> T:
            connection.execute("BEGIN")
            return query(SqliteTx(connection))

        return await self._aside(in_snapshot)

    def schema_version(self, tx: Tx) -> int:
        if not tx.value("SELECT 1 FROM sqlite_master WHERE name = 'schema_version'"):
            return 0
        return int(tx.value("SELECT version FROM schema_version"))

    def reset_ids(self, tx: Tx, table: str) -> None:
        """Do nothing, since SQLite notes the highest id by itself."""

    async def snapshot(self, path: Path) -> None:
        def back_up(connection: sqlite3.Connection) -> None:
            # Not `connected`, since a file that has a log cannot take on another page size.
            path.touch(0o600)
            with contextlib.closing(sqlite3.connect(path)) as copy:
                connection.backup(copy)

        await self._aside(back_up)

    async def scrub(self) -> None:
        await self._aside(lambda it: it.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall())

    async def compact(self) -> None:
        """Rewrite the file, while writes wait.

        `secure_delete` is not enough, as a row that moved between pages may leave a copy behind.
        """

        def rewrite(connection: sqlite3.Connection) -> None:
            connection.execute("INSERT INTO search_index (search_index) VALUES ('optimize')")
            connection.execute("VACUUM")
            connection.execute("PRAGMA busy_timeout = 50")  # writes also wait while this does
            for _ in range(CHECKPOINT_TRIES):
                [(is_busy, *_)] = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                if not is_busy:
                    return
                time.sleep(0.25)
            raise sqlite3.OperationalError("a reader keeps deleted rows in the log")

        await self._aside(rewrite)

    async def listen(self) -> None:
        """Return at once, since processes that share the file never share a route."""

    async def close(self) -> None:
        self.closed = True
        self._writes.put(None)
        await asyncio.to_thread(self._writer.join, 1)

    async def _aside(self, use: Callable[[sqlite3.Connection], T]) -> T:
        def run() -> T:
            if self._left_as:
                self._path.stat()  # an empty file in place of a lost one would discard the log
            with connected(self._path) as connection:
                return use(connection)

        try:
            return await asyncio.to_thread(run)
        except (sqlite3.Error, OSError) as error:
            raise StoreError(f"{self._path}: {error}") from error

    def _serve(self) -> None:
        while batch := self._next_batch():
            # One write that does not fit must not fail those that share its commit.
            failure = self._try(batch)
            if len(batch) > 1 and isinstance(failure, StoreFull):
                for write in batch:
                    self._try([write])
            with contextlib.suppress(RuntimeError):  # the loop has ended
                self._loop.call_soon_threadsafe(self._settle, batch)
        self._disconnect()

    def _try(self, batch: list[_Write]) -> StoreError | None:
        """Commit the batch. A failure is given to each of its writes, and returned."""
        try:
            # Cached pages would go on taking commits for a file that is overwritten or gone.
            if self._left_as and self._left_as != _stamp(self._path):
                self._disconnect()
            self._connection = self._connection or _connect(self._path)
            self._commit(self._connection, batch)
            self._left_as = _stamp(self._path)
        except (sqlite3.Error, OSError) as error:
            kind = StoreFull if getattr(error, "sqlite_errorcode", 0) in _NO_ROOM else StoreError
            for write in batch:
                write.error = failure = kind(f"{self._path}: {error}")
            self._disconnect()  # which rolls back
            return failure
        return None

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _next_batch(self) -> list[_Write]:
        batch: list[_Write] = []
        while not batch or (len(batch) < BATCH and not self._writes.empty()):
            if (write := self._writes.get()) is None:
                self._writes.put(None)
                break
            batch.append(write)
        return batch

    def _commit(self, connection: sqlite3.Connection, batch: list[_Write]) -> None:
        """Run the writes in one transaction, and undo each that raises.

        A savepoint copies the pages that change under it, and past 64 KB of copies SQLite takes a
        temporary file. So each is released at once, and a write that is alone gets none.
        """
        is_shared = len(batch) > 1
        level = SYNCED if any(write.synced for write in batch) else UNSYNCED
        connection.execute(f"PRAGMA synchronous={level}")
        connection.execute("BEGIN IMMEDIATE")
        for write in batch:
            tx = _RoomCheckingTx(connection, self._path)
            if is_shared:
                connection.execute("SAVEPOINT one")
            try:
                write.result, write.signals, write.error = write.query(tx), tx.signals, None
            except Exception as error:
                if type(error) in (sqlite3.OperationalError, sqlite3.DatabaseError):
                    raise  # the disk or the file, which fails the whole batch
                write.error = error
                if not is_shared:
                    connection.execute("ROLLBACK")
                    return
                connection.execute("ROLLBACK TO one")
            if is_shared:
                connection.execute("RELEASE one")
        connection.execute("COMMIT")

    def _settle(self, batch: list[_Write]) -> None:
        for write in batch:
            if write.future.cancelled():
                pass
            elif write.error:
                write.future.set_exception(write.error)
            else:
                write.future.set_result(write.result)
        for write in batch:
            for signal in () if write.error else write.signals:
                self.dispatch(signal)
