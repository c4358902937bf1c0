"""The PostgreSQL dialect: a few threads with a connection each, and LISTEN/NOTIFY for signals."""

import asyncio
import contextlib
import queue
import secrets
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import psycopg
import structlog

from gateway.store import schema
from gateway.store.database import Database, Row, StoreError, StoreFull, T, Tx, dump
from gateway.store.postgres_connection import OPTIONS, PostgresConnection
from gateway.store.signals import EVERY_SESSION, Signal, WorkChanged
from gateway.store.sqlite import SqliteTx, connected

log = structlog.get_logger()
WRITERS, READERS = 4, 2
NOTIFY_CHARS = 1900  # a payload holds 8,000 bytes
MIGRATION_LOCK = 0x51_C1CE
PROBE_SECONDS = 2  # after which a notification counts as lost in a pooler
LOOK_SECONDS = 1  # between looks at the store, by a node that cannot hear the others
_Request = tuple[Callable[[Tx], Any], asyncio.Future[Any]]


class PostgresTx(Tx):
    def __init__(self, connection: PostgresConnection) -> None:
        super().__init__()
        self._connection = connection

    def _execute(self, sql: str, params: Sequence[object]) -> int:
        return self._connection.execute(sql, params).command_tuples or 0

    def _rows(self, sql: str, params: Sequence[object]) -> list[Row]:
        return self._connection.rows(sql, params)

    def lock_names(self, *names: str) -> None:
        for name in sorted(names):  # so that no two transactions wait for each other
            self.rows("SELECT pg_advisory_xact_lock(hashtextextended(?, 0))", name)


def _payloads(signals: list[Signal]) -> Iterator[str]:
    """Cut signals into notifications, each of which begins with how many follow it.

    Those of one transaction arrive together and in order.
    """
    text = dump(signals)
    starts = range(0, len(text), NOTIFY_CHARS)
    for number, start in enumerate(starts, 1):
        yield f"{len(starts) - number} {text[start : start + NOTIFY_CHARS]}"


class _Pool:
    """Daemon threads, so that a database which does not answer cannot hold up an exit."""

    def __init__(
        self,
        connect: Callable[[], PostgresConnection],
        size: int,
        committed: Callable[[list[Signal]], None],
    ) -> None:
        self._connect, self._committed = connect, committed
        self._loop = asyncio.get_running_loop()
        self._jobs: queue.SimpleQueue[_Request | None] = queue.SimpleQueue()
        for _ in range(size):
            threading.Thread(target=self._serve, name="store", daemon=True).start()

    async def run(self, query: Callable[[Tx], T]) -> T:
        future: asyncio.Future[T] = self._loop.create_future()
        self._jobs.put((query, future))
        return await future

    def close(self) -> None:
        self._jobs.put(None)

    def _serve(self) -> None:
        connection = None
        while job := self._jobs.get():
            query, future = job
            try:
                if not (connection and (outcome := _unless_lost(connection, query))):
                    outcome = _transact(connection := self._connect(), query)
                self._settle(self._succeed, future, *outcome)
            except (psycopg.IntegrityError, psycopg.DataError) as error:
                self._settle(_fail, future, error)
            except psycopg.Error as error:
                if connection:  # what it has prepared may be the cause
                    connection.close()
                connection = None
                self._settle(_fail, future, _store_error(error))
            except Exception as error:  # noqa: BLE001 - the caller gets it
                self._settle(_fail, future, error)
        self._jobs.put(None)
        if connection:
            connection.close()

    def _settle(self, how: Callable[..., None], *arguments: object) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has ended
            self._loop.call_soon_threadsafe(how, *arguments)

    def _succeed(self, future: asyncio.Future[T], result: T, signals: list[Signal]) -> None:
        if not future.cancelled():
            future.set_result(result)
        self._committed(signals)


def _fail(future: asyncio.Future[Any], error: Exception) -> None:
    if not future.cancelled():
        future.set_exception(error)


def _store_error(error: psycopg.Error) -> StoreError:
    kind = StoreFull if isinstance(error, psycopg.errors.DiskFull) else StoreError
    return kind("PostgreSQL: " + str(error).partition("\n")[0])


def _unless_lost(
    connection: PostgresConnection, query: Callable[[Tx], T]
) -> tuple[T, list[Signal]] | None:
    """Return None for a connection that was lost while it was idle, which must fail no query."""
    try:
        return _transact(connection, query)
    except psycopg.Error:
        if not connection.is_lost or connection.has_begun:
            raise
        connection.close()
        return None


def _transact(connection: PostgresConnection, query: Callable[[Tx], T]) -> tuple[T, list[Signal]]:
    with connection.transaction():
        result = query(tx := PostgresTx(connection))
        for payload in _payloads(tx.signals) if tx.signals else ():
            tx.execute("SELECT pg_notify('sluice', ?)", payload)
    return result, tx.signals


class Postgres(Database):
    shared = True

    def __init__(self, url: str) -> None:
        super().__init__()
        self._url = url
        self._is_listening = False
        self._writers = _Pool(
            partial(PostgresConnection, url, writes=True), WRITERS, self._tell_own_node
        )
        self._readers = _Pool(
            partial(PostgresConnection, url, writes=False), READERS, self._tell_own_node
        )

    async def _write(self, query: Callable[[Tx], T]) -> T:
        if self.closed:
            raise StoreError("the store is closed")
        return await self._writers.run(query)

    async def _read(self, query: Callable[[Tx], T]) -> T:
        if self.closed:
            raise StoreError("the store is closed")
        return await self._readers.run(query)

    def schema_version(self, tx: Tx) -> int:
        tx.execute("SET LOCAL lock_timeout = 0")  # a migration takes as long as it takes
        tx.rows("SELECT pg_advisory_xact_lock(?)", MIGRATION_LOCK)
        if not tx.value(
            "SELECT 1 FROM pg_tables"
            " WHERE tablename = 'schema_version' AND schemaname = current_schema()"
        ):
            return 0
        return int(tx.value("SELECT version FROM schema_version"))

    def reset_ids(self, tx: Tx, table: str) -> None:
        tx.rows(f"SELECT setval(pg_get_serial_sequence('{table}', 'id'), max(id)) FROM {table}")

    async def snapshot(self, path: Path) -> None:
        def copy(source: Tx) -> None:
            with connected(path) as connection:
                connection.execute("BEGIN")
                target = SqliteTx(connection)
                version = source.value("SELECT version FROM schema_version")
                schema.migrate(target, 0, version)
                schema.copy(source, target, version)
                connection.execute("COMMIT")

        await self._read(copy)

    async def scrub(self) -> None:
        """Autovacuum reclaims deleted rows in its own time."""

    async def compact(self) -> None:
        """Reclaim dead rows, and renew the statistics, which hold samples. No write waits."""
        tables = ", ".join([*schema.tables(), "search_sources", "search_passages"])
        try:
            async with await psycopg.AsyncConnection.connect(self._url, **OPTIONS) as connection:
                await connection.execute(f"VACUUM (ANALYZE, TRUNCATE false) {tables}")
        except psycopg.Error as error:
            raise _store_error(error) from error

    async def carries_signals(self) -> bool:
        """Try whether notifications arrive, since a pooler in transaction mode drops them."""
        channel = f"sluice_{secrets.token_hex(8)}"  # since the pooler may go on listening to it
        try:
            async with await psycopg.AsyncConnection.connect(self._url, **OPTIONS) as connection:
                cursor = await connection.execute("SELECT pg_backend_pid()")
                if await cursor.fetchone() == (connection.info.backend_pid,):  # it is direct
                    return True
                await connection.execute(f"LISTEN {channel}")
                await self._read(lambda tx: tx.execute(f"NOTIFY {channel}"))
                heard = connection.notifies(timeout=PROBE_SECONDS, stop_after=1)
                return bool([it async for it in heard])
        except psycopg.Error as error:
            raise _store_error(error) from error

    async def listen(self) -> None:
        """Receive the other nodes' signals, or poll the store if a pooler drops them."""
        while True:
            with contextlib.suppress(psycopg.Error, StoreError):  # writes report the outage
                if not await self.carries_signals():
                    break
                await self._receive()
            await asyncio.sleep(0.5)
        log.info("the pooler does not pass on LISTEN, so other nodes' news will come late")
        while True:
            self.dispatch(WorkChanged(EVERY_SESSION))
            await asyncio.sleep(LOOK_SECONDS)

    def _tell_own_node(self, signals: list[Signal]) -> None:
        """Dispatch the signals of our own commit, unless this node listens.

        One that listens hears them when the others do, which keeps the race for work fair.
        """
        for signal in () if self._is_listening else signals:
            self.dispatch(signal)

    async def _receive(self) -> None:
        async with await psycopg.AsyncConnection.connect(self._url, **OPTIONS) as connection:
            await connection.execute("LISTEN sluice")
            self._is_listening = True
            self.dispatch(WorkChanged(EVERY_SESSION))  # for what was missed meanwhile
            text = ""
            try:
                async for notice in connection.notifies():
                    to_follow, _, part = notice.payload.partition(" ")
                    text += part
                    if to_follow == "0":
                        self._dispatch_all(text)
                        text = ""
            finally:
                self._is_listening = False

    def _dispatch_all(self, text: str) -> None:
        try:
            signals = msgspec.json.decode(text, type=list[Signal])
        except msgspec.DecodeError:
            log.warning("ignored a signal from another release")
            return
        for signal in signals:
            self.dispatch(signal)

    async def close(self) -> None:
        self.closed = True
        self._writers.close()
        self._readers.close()
