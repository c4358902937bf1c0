"""`sluice backup`, `sluice restore` and `sluice migrate`."""

import asyncio
import contextlib
import os
import shutil
import time
from pathlib import Path

import click

from gateway.cli.common import configured
from gateway.runtime import home
from gateway.store import backups, schema
from gateway.store.database import StoreError
from gateway.store.opening import FILE, as_it_is, open_store


@click.command()
@click.argument("path", type=click.Path(readable=False), required=False)
def backup(path: str | None) -> None:
    """Copy the store to PATH, a new file or a folder. Safe while Sluice runs.

    The default is backups/ in the home folder.
    """
    config = configured("critical")
    home.prepare(config.home)
    if path is None:
        path = f"{config.home}/backups/"
        with contextlib.suppress(OSError):  # making the draft explains it
            Path(path).mkdir(mode=0o700)
    is_folder = path.endswith("/") or os.path.isdir(path)  # noqa: PTH112 - which never raises
    with backups.draft(Path(path) if is_folder else Path(path).parent) as copy:
        file = _dated(Path(path), "sluice") if is_folder else Path(path)
        if os.path.lexists(file):
            raise StoreError(f"{file} exists already; name a new file")
        asyncio.run(_snapshot(config.home, config.settings.storage.url, copy))
        file.touch(0o600, exist_ok=False)  # in case it has appeared meanwhile
        backups.publish(copy, file)
    click.echo(file)


@click.command()
@click.argument("path", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def restore(path: Path) -> None:
    """Put the backup at PATH in place of the store, which is kept beside it."""
    config = configured("critical")
    with home.store_lock(config.home, alone=True), backups.draft(config.home) as copy:
        for suffix in ("", "-wal"):  # a store that was set aside may have its log with it
            if (part := Path(f"{path}{suffix}")).exists():
                shutil.copyfile(part, f"{copy}{suffix}")
        copy.chmod(0o600)
        backups.verify(copy, path)
        kept = _dated(config.home, "sluice.replaced")
        if url := config.settings.storage.url:
            asyncio.run(_replace_database(config.home, url, copy, kept))
        else:
            for suffix in ("-shm", "-wal", ""):  # moved unread, since it may be corrupt
                if (part := config.home / f"{FILE}{suffix}").exists():
                    part.rename(f"{kept}{suffix}")
            backups.publish(copy, config.home / FILE)
    click.echo(f"Restored {path}." + (f" What it replaced is {kept}." if kept.exists() else ""))


@click.command()
@click.option("--to", "url", metavar="URL", required=True, help="An empty PostgreSQL database.")
def migrate(url: str) -> None:
    """Copy the home's SQLite store to PostgreSQL, and verify it."""
    if not url:
        raise click.BadParameter("it is empty", param_hint="--to")
    folder = configured("critical").home

    async def run(copy: Path) -> int:
        await _snapshot(folder, None, copy)
        async with open_store(folder, url) as target:
            return await backups.load(copy, target, replace=False)

    with home.store_lock(folder, alone=True), backups.draft(folder) as copy:
        rows = asyncio.run(run(copy))
    click.echo(f"Copied and verified {rows:,} rows. Set storage.url to use them; {FILE} stays.")


async def _snapshot(folder: Path, url: str | None, copy: Path) -> None:
    async with as_it_is(folder, url) as store:
        found = url or (folder / FILE).exists()
        if not (found and schema.known(await store.read(store.schema_version))):
            raise StoreError(f"there is no store yet in {'the database' if url else folder}")
        try:
            await store.snapshot(copy)
        except StoreError as error:  # which names the store, though either end may be at fault
            raise OSError(error) from error
    backups.verify(copy, "the store")


async def _replace_database(folder: Path, url: str, copy: Path, kept: Path) -> None:
    async with open_store(folder, url) as store:
        await store.read(backups.require_unused)
        await store.snapshot(old := copy.with_name("old.db"))
        backups.publish(old, kept)
        await backups.load(copy, store, replace=True)


def _dated(folder: Path, stem: str) -> Path:
    """Return a name that is free, and sorts by age."""
    while (path := folder / time.strftime(f"{stem}-%Y%m%d-%H%M%S.db", time.gmtime())).exists():
        time.sleep(0.2)
    return path
