"""Checks the store, and changes nothing in it."""

import sqlite3
from collections.abc import AsyncIterator
from pathlib import Path

from adapters.types import Finding
from gateway.cli.doctor.examining import SECONDS, error, ok, warning
from gateway.config.settings import Config
from gateway.store import schema
from gateway.store.database import StoreError
from gateway.store.opening import FILE, as_it_is, read_only
from hooks.threads import call_foreign

NO_LISTEN = "storage.url leads to a pooler that drops LISTEN, as PgBouncer does in transaction mode"
WITHOUT_LISTEN = (
    "One node works as usual. With several, news between them takes a second or two, only turns on"
    " the platform's node show previews, and /reload reaches one node. For those, use session mode"
    " or connect directly."
)


async def check_store(config: Config) -> AsyncIterator[Finding]:
    hears_others = True
    url, path = config.settings.storage.url, config.home / FILE
    try:
        if url:
            async with as_it_is(config.home, url) as db:
                version = schema.known(await db.read(db.schema_version))
                hears_others = await db.carries_signals()
        else:
            version = schema.known(await call_foreign(_sqlite_version, path, timeout=SECONDS))
    except sqlite3.Error as damage:
        fix = "Stop Sluice and run `sluice restore BACKUP`, or move the file away to start afresh."
        yield error(f"The store {path} cannot be read: {damage}", fix)
    except StoreError as refusal:
        yield error("The store cannot be used", f"{refusal}{' (see storage.url)' if url else ''}")
    else:
        state = "is sound" if version == schema.VERSION else "will be brought up to date at start"
        yield ok(f"The store in {'PostgreSQL' if url else path} {state}")
    if not hears_others:
        yield warning(NO_LISTEN, WITHOUT_LISTEN)


def _sqlite_version(path: Path) -> object:
    if not path.exists():
        return 0
    with read_only(path) as look:
        if (verdict := look.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise sqlite3.DatabaseError(verdict.splitlines()[-1])
        if not look.execute("SELECT 1 FROM sqlite_master").fetchone():
            return 0
        return look.execute("SELECT max(version) FROM schema_version").fetchone()[0]
