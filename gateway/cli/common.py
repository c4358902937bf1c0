"""What the subcommands share."""

import asyncio
import math
import os
import re
import time
from collections.abc import Awaitable, Callable, Iterator
from datetime import datetime, timedelta, tzinfo
from functools import partial
from pathlib import Path
from typing import TypeVar, TypeVarTuple

import click

from gateway import schedule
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
Decorator = Callable[[Callable[..., None]], Callable[..., None]]
_SINCE, _UNTIL = "Such as 12h, 7d or 2030-01-31.", "As for --since. A date includes that day."


def configured(log_level: str | None = "error") -> Config:
    """The home's config, with logging set up. None takes the config's own level."""
    if (folder := default_home()).exists() and not os.access(folder, os.X_OK):
        home.prepare(folder)  # which explains it better than an unreadable .env does
    config = load_config()
    set_up_logging(config, log_level)
    return config


def set_up_logging(config: Config, level: str | None = None) -> None:
    """The secret filter guards the log even where it is turned off for chats."""
    chosen = config.settings.log_level
    level = chosen if level is None or chosen == "debug" else level
    configure_logging(level, Filters(FilterSettings(), config.credentials).redact)


def read(config: Config, query: Callable[[Tx, *Args], T], *args: *Args) -> T:
    """Query the store. Safe beside a running gateway, which it never holds up."""
    return with_store(config, lambda db: db.read(query, *args))


def pages(
    config: Config, query: Callable[[Tx, Row | None, *Args], list[Row]], *args: *Args
) -> Iterator[Row]:
    """Each page is read anew, so that a slow reader keeps no deleted text alive in a snapshot."""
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


def _moment(
    zone: tzinfo | None, ctx: click.Context, option: click.Parameter, when: str | None
) -> float:
    """A date with no time is its start for --since, and its end for --until."""
    is_end = option.name == "until"
    if when is None:
        return math.inf if is_end else 0
    try:
        if re.match(r"\d{4}-", when):
            moment = datetime.fromisoformat(when)
            moment += timedelta(days=is_end and len(when) <= len("2030-01-31"))
            return moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
        return time.time() - schedule.span_seconds(when.strip().lower())
    except (ValueError, OverflowError):
        forms = "30m, 12h, 7d or 2030-01-31"
        raise click.ClickException(f"cannot read --{option.name} {when!r}; write {forms}") from None


def _moment_option(flag: str, zone: tzinfo | None, about: str) -> Decorator:
    return click.option(flag, metavar="WHEN", callback=partial(_moment, zone), help=about)


since_option = _moment_option("--since", None, _SINCE)


def period_options(zone: tzinfo | None = None) -> Decorator:
    """Give a command `since` and `until`. Dates are in `zone`, or else in this machine's."""
    since, until = _moment_option("--since", zone, _SINCE), _moment_option("--until", zone, _UNTIL)
    return lambda command: since(until(command))


def check_period(since: float, until: float) -> None:
    if since >= until:
        raise click.ClickException("--until is not later than --since, so the period is empty")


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
