"""Opens the configured store, and brings its tables up to date."""

import asyncio
import contextlib
import sqlite3
import time
from collections.abc import AsyncIterator
from pathlib import Path

import structlog

from gateway.store import backups, leases, schema
from gateway.store.database import Database, StoreError, Tx
from gateway.store.sqlite import Sqlite, connected

log = structlog.get_logger()
FILE = "sluice.db"
PATIENCE_SECONDS = 15


@contextlib.asynccontextmanager
async def open_store(
    home: Path, url: str | None = None, *, patient: bool = False
) -> AsyncIterator[Database]:
    """Open and migrate the store. Raises `StoreError` if an older release is running on it.

    `patient` waits for a database server that is starting, and for a dead node's lease to end.
    """
    async with as_it_is(home, url) as database:
        deadline = time.monotonic() + (PATIENCE_SECONDS if patient and url else 0)
        while time.monotonic() < deadline:
            with contextlib.suppress(StoreError):  # which the store logs
                await database.write(lambda tx: tx.value("SELECT 1"))
                break
            await asyncio.sleep(0.5)
        while await _has_older_user(database, home):
            if time.monotonic() >= deadline:
                raise StoreError(
                    "an older release is running on the store, and cannot read this one's format; "
                    "stop it first. Nothing was changed."
                )
            await asyncio.sleep(0.5)
        await _upgrade(database, home)
        yield database


@contextlib.asynccontextmanager
async def as_it_is(home: Path, url: str | None) -> AsyncIterator[Database]:
    """Open the store without migrating it, since an older release may be running on it."""
    database = _postgres(url) if url else _sqlite(home / FILE)
    try:
        yield database
    finally:
        await database.close()


def read_only(path: Path) -> contextlib.closing[sqlite3.Connection]:
    """Connect without creating the file, rewriting it, or moving its log into it."""
    how = "mode=ro" if Path(f"{path}-wal").exists() else "mode=ro&immutable=1"
    return contextlib.closing(sqlite3.connect(f"{path.absolute().as_uri()}?{how}", uri=True))


def _sqlite(path: Path) -> Database:
    # An error means that it is new, or else the ordinary connection will say what is wrong.
    with contextlib.suppress(sqlite3.Error), read_only(path) as look:
        schema.known(look.execute("SELECT max(version) FROM schema_version").fetchone()[0])
    return Sqlite(path)


def _postgres(url: str) -> Database:
    if not url.startswith(("postgresql://", "postgres://")):
        raise StoreError("a storage URL begins with postgresql://")
    try:
        import psycopg

        from gateway.store.postgres import Postgres
    except ImportError as error:
        raise StoreError("PostgreSQL needs an extra: install sluice-gateway[postgres]") from error
    try:
        psycopg.conninfo.conninfo_to_dict(url)
    except psycopg.ProgrammingError:  # which quotes the URL, password and all
        raise StoreError("the storage URL is malformed; percent-encode its password") from None
    return Postgres(url)


async def _has_older_user(database: Database, home: Path) -> bool:
    """Tell whether the store needs a migration, and another process is using it as it is."""

    async def is_older() -> bool:
        return schema.known(await database.read(database.schema_version)) not in (0, schema.VERSION)

    async def is_in_use() -> bool:
        if database.shared:
            return bool(await database.read(lambda tx: tx.value(leases.ALIVE)))
        return await asyncio.to_thread(_is_open_elsewhere, home / FILE)

    # Its user may be of this release, and have migrated it in between.
    return await is_older() and await is_in_use() and await is_older()


def _is_open_elsewhere(path: Path) -> bool:
    """Ask SQLite itself, since the lease of a gateway that was killed never ends there."""
    try:
        with connected(path) as connection:
            connection.execute("PRAGMA locking_mode=EXCLUSIVE")
            connection.execute("BEGIN EXCLUSIVE")
    except sqlite3.Error as error:  # any other fault is for the migration to report
        return error.sqlite_errorcode == sqlite3.SQLITE_BUSY
    return False


async def _upgrade(database: Database, home: Path) -> None:
    def migrate(tx: Tx) -> None:
        # Asked again under the lock, since another node may have been first.
        schema.migrate(tx, schema.known(database.schema_version(tx)), schema.VERSION)

    version = schema.known(await database.read(database.schema_version))
    if version == schema.VERSION:
        return
    if version:
        with backups.draft(home) as copy:
            await database.snapshot(copy)
            if backups.verify(copy, "the store") == version:  # else keep that other node's backup
                backups.publish(copy, backup := home / f"sluice.format-{version}.db")
                log.info("backed the store up before migrating it", backup=str(backup))
    await database.write(migrate)
