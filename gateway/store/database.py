"""The interface that both dialects offer to the queries."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence, Sized
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import msgspec
import structlog

from gateway.store.signals import Signal

log = structlog.get_logger()
P = ParamSpec("P")
T = TypeVar("T")
Row = dict[str, Any]
ROWS_AT_ONCE = 500  # since either database limits the parameters of a statement
LARGE_WRITE = 32 * 1024  # bytes; where a smaller one does not fit, no notice would either


class StoreError(Exception):
    """The store cannot be used. A write that fails this way may or may not have committed."""


class StoreFull(StoreError):
    """The disk has no room for the write, though it may have for a smaller one."""


class Superseded(Exception):
    """The work or the platform has gone to another holder, so nothing was committed."""


class Tx(ABC):
    """One transaction.

    SQL takes `?` parameters and these words, which each dialect spells its own way: `{id}` and
    `{blob}` in a table's definition, `{lock}`, `{lock_or_skip}` and `{share}` after a SELECT, and
    `{now}`, the database's clock in seconds. A `sum` is a `Decimal` on PostgreSQL.
    """

    def __init__(self) -> None:
        self.signals: list[Signal] = []
        self.size = 0  # roughly how many bytes it has written

    @abstractmethod
    def _execute(self, sql: str, params: Sequence[object]) -> int: ...

    @abstractmethod
    def _rows(self, sql: str, params: Sequence[object]) -> list[Row]: ...

    def execute(self, sql: str, *params: object) -> int:
        """Return how many rows changed."""
        self.size += sum([len(it) for it in params if isinstance(it, (str, bytes))])
        return self._execute(sql, _storable(params))

    def rows(self, sql: str, *params: object) -> list[Row]:
        return self._rows(sql, _storable(params))

    def row(self, sql: str, *params: object) -> Row | None:
        return next(iter(self.rows(sql, *params)), None)

    def value(self, sql: str, *params: object) -> Any:
        row = self.row(sql, *params)
        return next(iter(row.values())) if row else None

    def insert(self, table: str, **columns: object) -> None:
        names = ", ".join(columns)
        self.execute(f"INSERT INTO {table} ({names}) VALUES ({marks(columns)})", *columns.values())

    def insert_many(
        self, table: str, columns: Collection[str], rows: Sequence[Iterable[object]], then: str = ""
    ) -> None:
        """Insert rows in few statements, each of which ends with the clause `then`."""
        for start in range(0, len(rows), ROWS_AT_ONCE):
            batch = rows[start : start + ROWS_AT_ONCE]
            values = ", ".join([f"({marks(columns)})"] * len(batch))
            sql = f"INSERT INTO {table} ({', '.join(columns)}) VALUES {values} {then}"
            self.execute(sql, *chain.from_iterable(batch))

    def lock_names(self, *names: str) -> None:  # noqa: B027
        """Lock what has no row of its own, such as a count, until the transaction ends.

        A dialect whose writers take turns has nothing to do.
        """

    def signal(self, signal: Signal) -> None:
        """Have a signal sent to every node if the transaction commits."""
        if signal not in self.signals:
            self.signals.append(signal)


class Database(ABC):
    """Runs queries off the event loop, and carries signals."""

    shared: bool  # whether other nodes may serve the same platforms from it

    def __init__(self) -> None:
        self.closed = False
        self.trouble: str | None = None  # why the last write failed, until one succeeds
        self._subscribers: list[Callable[[Signal], None]] = []

    async def write(
        self, query: Callable[Concatenate[Tx, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run a query as one transaction, and return its result once that is durable.

        Cancelling the caller does not call the transaction off.
        """
        return await self._noting_trouble(self._write(partial(_apply, query, args, kwargs)))

    async def write_unsynced(self, query: Callable[[Tx], T]) -> T:
        """Do as `write`, but a dialect need not wait for the disk.

        The transaction outlives the process. A power cut can undo it, until a later `write`
        has changed something.
        """
        return await self.write(query)

    async def read(
        self, query: Callable[Concatenate[Tx, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run a query on one snapshot. It holds up no write, however long it takes."""
        return await self._read(partial(_apply, query, args, kwargs))

    def subscribe(self, subscriber: Callable[[Signal], None]) -> None:
        self._subscribers.append(subscriber)

    def dispatch(self, signal: Signal) -> None:
        """Give a signal to this node's subscribers alone."""
        for subscriber in self._subscribers:
            subscriber(signal)

    async def _noting_trouble(self, writing: Awaitable[T]) -> T:
        try:
            result = await writing
        except StoreError as error:
            if self.trouble != str(error) and not self.closed:
                log.error("the store is failing, so nothing is accepted", reason=str(error))
            self.trouble = str(error)
            raise
        if self.trouble:
            log.info("the store works again")
            self.trouble = None
        return result

    @abstractmethod
    async def _write(self, query: Callable[[Tx], T]) -> T: ...

    @abstractmethod
    async def _read(self, query: Callable[[Tx], T]) -> T: ...

    @abstractmethod
    def schema_version(self, tx: Tx) -> int:
        """Return the format, or 0 for an empty store. No other node migrates until `tx` ends."""

    @abstractmethod
    def reset_ids(self, tx: Tx, table: str) -> None:
        """Make new ids follow those that were copied into `table`."""

    @abstractmethod
    async def snapshot(self, path: Path) -> None:
        """Write a consistent copy as a SQLite file, while others go on writing."""

    @abstractmethod
    async def scrub(self) -> None:
        """Drop deleted rows from the files, as far as the database allows."""

    @abstractmethod
    async def compact(self) -> None:
        """Do as `scrub`, and also drop the stray copies of rows, which takes much longer."""

    async def carries_signals(self) -> bool:
        """Tell whether this node can hear the others that it may have."""
        return True

    @abstractmethod
    async def listen(self) -> None:
        """Receive other nodes' signals until cancelled, if there can be any."""

    @abstractmethod
    async def close(self) -> None: ...


def marks(values: Sized) -> str:
    """Return a question mark for each value. For none it is NULL, since `IN ()` is not SQL."""
    return ", ".join("?" * len(values)) or "NULL"


def dump(value: object) -> str:
    """Return the value as JSON, for a column."""
    return msgspec.json.encode(value).decode()


def _apply(query: Callable[..., T], args: tuple[Any, ...], kwargs: dict[str, Any], tx: Tx) -> T:
    return query(tx, *args, **kwargs)


def _storable(values: Sequence[object]) -> list[object]:
    """PostgreSQL takes no NUL in text and no bool for a number."""
    return [
        it.replace("\0", "\ufffd") if isinstance(it, str) else int(it) if type(it) is bool else it
        for it in values
    ]
