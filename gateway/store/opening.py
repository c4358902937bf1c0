"""Opens the configured store, and brings its tables up to date."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator
from pathlib import Path

import structlog

from gateway.store import schema
from gateway.store.database import Database, StoreError, Tx
from gateway.store.sqlite import Sqlite

log = structlog.get_logger()
FILE = "sluice.db"


@contextlib.asynccontextmanager
async def open_store(home: Path, url: str | None = None) -> AsyncIterator[Database]:
    database = _postgres(url) if url else Sqlite(home / FILE)
    try:
        await _upgrade(database, home)
        yield database
    finally:
        await database.close()


def _postgres(url: str) -> Database:
    if not url.startswith(("postgresql://", "postgres://")):
        raise StoreError("a storage URL begins with postgresql://")
    try:
        from gateway.store.postgres import Postgres
    except ImportError as error:
        raise StoreError("PostgreSQL needs: pip install 'sluice-gateway[postgres]'") from error
    return Postgres(url)


async def _upgrade(database: Database, home: Path) -> None:
    def known_version(tx: Tx) -> int:
        if (version := database.schema_version(tx)) > schema.VERSION:
            raise StoreError(
                f"the store has format {version}, from a newer release; this one reads up to "
                f"{schema.VERSION}. Upgrade Sluice or restore a backup. Nothing was changed."
            )
        return version

    def migrate(tx: Tx) -> None:
        # Asked again under the lock, since another node may have been first.
        schema.migrate(tx, known_version(tx), schema.VERSION)

    version = await database.read(known_version)
    if version == schema.VERSION:
        return
    if version:
        backup = home / f"sluice.format-{version}.db"
        backup.unlink(missing_ok=True)
        await database.snapshot(backup)
        log.info("backed the store up before migrating it", backup=str(backup))
    await database.write(migrate)
