"""The check of the store for `sluice doctor`. It changes nothing."""

import sqlite3
from collections.abc import AsyncIterator
from pathlib import Path

from adapters.types import Finding
from gateway.config.settings import Config
from gateway.store import schema
from gateway.store.database import StoreError
from gateway.store.opening import FILE, as_it_is, read_only
from hooks.threads import call_foreign

SECONDS = 20.0


async def check_store(config: Config) -> AsyncIterator[Finding]:
    url, path = config.settings.storage.url, config.home / FILE
    try:
        if url:
            async with as_it_is(config.home, url) as db:
                version = schema.known(await db.read(db.schema_version))
        else:
            version = schema.known(await call_foreign(_sqlite_version, path, timeout=SECONDS))
    except sqlite3.Error as damage:
        fix = "Stop Sluice and run `sluice restore BACKUP`, or move the file away to start afresh."
        yield Finding("error", f"The store {path} cannot be read: {damage}", fix)
    except StoreError as refusal:
        yield Finding(
            "error", "The store cannot be used", f"{refusal}{' (see storage.url)' if url else ''}"
        )
    else:
        state = "is sound" if version == schema.VERSION else "will be brought up to date at start"
        yield Finding("ok", f"The store in {'PostgreSQL' if url else path} {state}")


def _sqlite_version(path: Path) -> object:
    if not path.exists():
        return 0
    with read_only(path) as look:
        if (verdict := look.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise sqlite3.DatabaseError(verdict.splitlines()[-1])
        if not look.execute("SELECT 1 FROM sqlite_master").fetchone():
            return 0
        return look.execute("SELECT max(version) FROM schema_version").fetchone()[0]
