"""Whole copies of a store. Each is a SQLite file, and is checked before anything relies on it."""

import contextlib
import os
import sqlite3
import tempfile
from collections.abc import Iterator
from pathlib import Path

from gateway.store import leases, schema
from gateway.store.database import Database, StoreError, Tx
from gateway.store.sqlite import SqliteTx, connected


@contextlib.contextmanager
def draft(folder: Path) -> Iterator[Path]:
    """Yield a private path for a copy, which is gone afterwards unless it is published."""
    try:
        with tempfile.TemporaryDirectory(prefix=".sluice-", dir=folder) as private:
            yield Path(private, "copy.db")
    except (OSError, sqlite3.Error) as error:
        raise StoreError(f"cannot make a copy in {folder}: {error}") from error


def verify(copy: Path, name: object) -> int:
    """Check a copy, and return its format. `name` is what the operator knows it by."""
    try:
        with connected(copy) as connection:
            tx = SqliteTx(connection)
            version = schema.known(tx.value("SELECT version FROM schema_version"))
            if (verdict := tx.value("PRAGMA integrity_check(1)")) != "ok":
                raise sqlite3.DatabaseError(verdict.splitlines()[-1])
            for table in schema.tables(version):
                tx.rows(f"SELECT 1 FROM {table} LIMIT 1")
    except sqlite3.Error as error:
        raise StoreError(f"{name} is damaged, or is no Sluice store: {error}") from error
    return version


def publish(copy: Path, path: Path) -> None:
    """Move a copy to `path`, whole or not at all, across a power cut too."""
    _sync(copy)
    copy.replace(path)
    _sync(path.parent)


def require_unused(tx: Tx) -> None:
    if node := tx.value(leases.ALIVE):
        raise StoreError(f"the node {node} is running on that database; stop it first")


async def load(copy: Path, target: Database, *, replace: bool) -> int:
    """Fill `target` in one transaction, which commits only if all reads back the same.

    Return the number of rows. `copy` is brought up to date on the way.
    """
    with connected(copy) as connection:
        source = SqliteTx(connection)
        schema.migrate(source, source.value("SELECT version FROM schema_version"), schema.VERSION)
        expected = _contents(source)

    def fill(tx: Tx) -> None:
        require_unused(tx)
        for table in schema.tables():
            if not replace and tx.value(f"SELECT 1 FROM {table} LIMIT 1"):
                raise StoreError("that database already holds a store; name an empty one")
            tx.execute(f"DELETE FROM {table}")
        with connected(copy) as connection:
            schema.copy(SqliteTx(connection), tx)
        for table, found in _contents(tx).items():
            if found != expected[table]:
                raise StoreError(f"the table {table} did not arrive intact, so nothing was kept")
        for table, numbered in schema.tables().items():
            if numbered:
                target.reset_ids(tx, table)
            if expected[table][0]:  # told that a queue is empty, the planner would skip its indexes
                tx.execute(f"ANALYZE {table}")

    await target.write(fill)
    return sum(rows for rows, _ in expected.values())


def _contents(tx: Tx) -> dict[str, tuple[int, int]]:
    """Return each table's size and digest, which is a sum, as the dialects sort differently."""
    contents = {}
    for table in schema.tables():
        rows = digest = 0
        for page in schema.pages(tx, table):
            rows += len(page)
            digest += sum(hash(repr(row)) for row in page)
        contents[table] = rows, digest
    return contents


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
