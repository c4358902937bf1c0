"""How a command gets at the home folder: its config, its store and new files in it."""

import asyncio
import os
import re
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from typing import TypeVar, TypeVarTuple

import click

from gateway.config import default_home, load_config
from gateway.config.settings import Config
from gateway.logs import configure_logging
from gateway.runtime import home
from gateway.runtime.waking import wake_gateway
from gateway.store.database import Database, Row, Tx
from gateway.store.opening import open_store
from hooks.filters import Filters
from hooks.settings import FilterSettings

Args = TypeVarTuple("Args")
T = TypeVar("T")


def configured(log_level: str | None = "error") -> Config:
    """Load the home's config, and set logging up. None takes the config's own level."""
    if (folder := default_home()).exists() and not os.access(folder, os.X_OK):
        home.prepare(folder)  # which explains it better than an unreadable .env does
    config = load_config()
    set_up_logging(config, log_level)
    return config


def set_up_logging(config: Config, level: str | None = None) -> None:
    """Set logging up, with the secret filter even where that is turned off for chats."""
    chosen = config.settings.log_level
    level = chosen if level is None or chosen == "debug" else level
    configure_logging(level, Filters(FilterSettings(), config.credentials).redact)


def read(config: Config, query: Callable[[Tx, *Args], T], *args: *Args) -> T:
    """Query the store. Safe beside a running gateway, which it never holds up."""
    return with_store(config, lambda db: db.read(query, *args))


def pages(
    config: Config, query: Callable[[Tx, Row | None, *Args], list[Row]], *args: *Args
) -> Iterator[Row]:
    """Yield the rows of a query that takes the last row of the page before.

    Each page is read anew, so that a slow reader keeps no deleted text alive in a snapshot.
    """
    last = None
    while page := read(config, query, last, *args):
        last = page[-1]
        yield from page


def write(config: Config, query: Callable[[Tx, *Args], T], *args: *Args) -> T:
    """Change the store, and tell a running gateway. What is deleted leaves the files too."""

    async def change(db: Database) -> T:
        result = await db.write(query, *args)
        wake_gateway(config.home)
        await db.scrub()
        return result

    return with_store(config, change)


def with_store(config: Config, use: Callable[[Database], Awaitable[T]]) -> T:
    async def run() -> T:
        async with open_store(config.home, config.settings.storage.url) as db:
            return await use(db)

    home.prepare(config.home)
    return asyncio.run(run())


def create(folder: Path, name: str, source: str) -> Path:
    """Write the module `name`, which must be new."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", name):
        rule = "up to 64 letters, digits, _ or -, starting with a letter"
        raise click.ClickException(f"{name!r} cannot be a name, which is {rule}")
    path = folder / f"{name}.py"
    home.prepare(folder.parent)
    try:
        folder.mkdir(exist_ok=True)
        with path.open("x") as file:
            file.write(source)
    except OSError as error:
        raise click.ClickException(f"cannot create {error.filename}: {error.strerror}") from None
    return path
