"""One blocking connection to PostgreSQL, direct or through a pooler.

Statements go straight to libpq, and psycopg only converts their values. Its cursors would cost a
node several times the CPU of the rest of a statement.
"""

import contextlib
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

import psycopg
from psycopg.adapt import PyFormat, Transformer
from psycopg.pq import ConnStatus, ExecStatus
from psycopg.pq.abc import PGresult

from gateway.store.database import Row

OPTIONS: dict[str, Any] = {
    "autocommit": True,
    "client_encoding": "utf8",
    "prepare_threshold": None,
    # A cut cable must fail a call in seconds, and not when the kernel gives up.
    "connect_timeout": 3,
    "tcp_user_timeout": 5000,
    "keepalives_idle": 3,
    "keepalives_interval": 1,
}
WRITER_SETTINGS = (
    # A node that freezes inside a transaction loses its locks well before others could lose their
    # leases. Its other transactions give up waiting before that, or each would hold them in turn.
    "idle_in_transaction_session_timeout = '4s'",
    "lock_timeout = '2s'",
    # A plan that was made for an empty queue must not read a full one whole.
    "enable_seqscan = off",
    "jit = off",  # which the cost that the last setting adds would turn on
)
PREPARE_AT = 5  # uses of a statement
MAX_STATEMENTS = 500  # that are counted or prepared, after which all are forgotten
_SUCCESS = (ExecStatus.COMMAND_OK, ExecStatus.TUPLES_OK)


class PostgresConnection:
    """Each method raises `psycopg.Error`. Only one thread at a time may use it."""

    def __init__(self, url: str, *, writes: bool) -> None:
        self.has_begun = False  # whether the latest transaction has reached the server
        self._writes = writes
        self._connection = psycopg.connect(url, **OPTIONS)
        self._libpq = self._connection.pgconn
        self._values = Transformer(self._connection)
        self._uses = Counter[tuple[str, tuple[int, ...] | None]]()
        self._prepared: dict[tuple[str, tuple[int, ...] | None], bytes] = {}
        # A pooler makes up the process id that it gives a client. Since it may run each
        # transaction on another connection of the server, nothing can be prepared through it.
        server_pid = self._command("SELECT pg_backend_pid()").get_value(0, 0)
        self.is_pooled = server_pid != str(self._libpq.backend_pid).encode()
        self._begin = f"BEGIN ISOLATION LEVEL {'READ COMMITTED' if writes else 'REPEATABLE READ'};"
        if writes and self.is_pooled:
            self._begin += "".join(f"SET LOCAL {it};" for it in WRITER_SETTINGS)
        elif writes:
            self._command("".join(f"SET {it};" for it in WRITER_SETTINGS))

    @property
    def is_lost(self) -> bool:
        return self._libpq.status == ConnStatus.BAD

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """Run a write, whose transaction begins only at its first change or lock, if it has any.

        That changes nothing that it sees, since each of its statements has its own snapshot anyway.
        """
        self.has_begun = False
        try:
            yield
        except Exception:
            if self.has_begun:
                with contextlib.suppress(psycopg.Error):
                    self._command("ROLLBACK")
            raise
        if self.has_begun:
            self._command("COMMIT")

    def execute(self, sql: str, params: Sequence[object]) -> PGresult:
        """Run one statement, which is written as `Tx` describes."""
        libpq, values = self._libpq, self._values
        if not (self.has_begun or (self._writes and _only_reads(sql))):
            self._command(self._begin)
            self.has_begun = True
        dumped: Any = values.dump_sequence(params, [PyFormat.AUTO] * len(params))
        if name := self._prepared.get(key := (sql, values.types)) or self._prepare(key):
            return _checked(libpq.exec_prepared(name, dumped, values.formats))
        return _checked(libpq.exec_params(_spelled(sql), dumped, values.types, values.formats))

    def rows(self, sql: str, params: Sequence[object]) -> list[Row]:
        result = self.execute(sql, params)
        if not result.ntuples:
            return []
        names = [(result.fname(column) or b"").decode() for column in range(result.nfields)]
        self._values.set_pgresult(result)
        try:
            return self._values.load_rows(0, result.ntuples, partial(_as_dict, names))
        finally:
            self._values.set_pgresult(None)  # which may hold a file

    def close(self) -> None:
        self._connection.close()

    def _command(self, sql: str) -> PGresult:
        """Run statements that have no parameters, in one round trip."""
        return _checked(self._libpq.exec_(sql.encode()))

    def _prepare(self, key: tuple[str, tuple[int, ...] | None]) -> bytes | None:
        """Count a use, and return the statement's name if that has made it worth preparing."""
        if self.is_pooled:
            return None
        if len(self._uses) >= MAX_STATEMENTS:
            self._command("DEALLOCATE ALL")
            self._uses.clear()
            self._prepared.clear()
        self._uses[key] += 1
        if self._uses[key] < PREPARE_AT:
            return None
        name, (sql, types) = b"sluice_%d" % len(self._prepared), key
        _checked(self._libpq.prepare(name, _spelled(sql), types))
        self._prepared[key] = name
        return name


@lru_cache(maxsize=512)
def _only_reads(sql: str) -> bool:
    return sql.startswith("SELECT") and not re.search(r"\{lock|\{share|\bFOR |\bpg_", sql)


def _checked(result: PGresult) -> PGresult:
    if result.status not in _SUCCESS:
        raise psycopg.errors.error_from_result(result)
    return result


def _as_dict(names: list[str], values: Sequence[Any]) -> Row:
    return dict(zip(names, values, strict=False))


@lru_cache(maxsize=512)
def _spelled(sql: str) -> bytes:
    numbers = itertools.count(1)
    return (
        re.sub(r"\?", lambda _: f"${next(numbers)}", sql)
        .format(
            id="BIGINT GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY",
            blob="BYTEA",
            lock="FOR UPDATE",
            lock_or_skip="FOR UPDATE SKIP LOCKED",
            share="FOR SHARE",
            now="extract(epoch FROM clock_timestamp())::float8",
        )
        .encode()
    )
