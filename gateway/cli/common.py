"""What the subcommands share."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

from gateway import home
from gateway.config import load_config
from gateway.logs import configure_logging
from gateway.settings import Config
from gateway.store.database import Tx
from gateway.store.opening import open_store
from hooks.filters import Filters
from hooks.settings import FilterSettings

P = ParamSpec("P")
T = TypeVar("T")


def configured(log_level: str | None = "error") -> Config:
    """The home's config, with logging set up. None takes the config's own level."""
    config = load_config()
    set_up_logging(config, log_level)
    return config


def set_up_logging(config: Config, level: str | None = None) -> None:
    """The secret filter guards the log even where it is turned off for chats."""
    chosen = config.settings.log_level
    level = chosen if level is None or chosen == "debug" else level
    configure_logging(level, Filters(FilterSettings(), config.credentials).redact)


def read(
    config: Config, query: Callable[Concatenate[Tx, P], T], *args: P.args, **kwargs: P.kwargs
) -> T:
    """Query the store. Safe beside a running gateway, which it never holds up."""

    async def run() -> T:
        async with open_store(config.home, config.settings.storage.url) as db:
            return await db.read(query, *args, **kwargs)

    home.prepare(config.home)
    return asyncio.run(run())


def write(
    config: Config, query: Callable[Concatenate[Tx, P], T], *args: P.args, **kwargs: P.kwargs
) -> T:
    """Change the store. What the change deletes leaves the files too."""

    async def run() -> T:
        async with open_store(config.home, config.settings.storage.url) as db:
            result = await db.write(query, *args, **kwargs)
            await db.scrub()
            return result

    home.prepare(config.home)
    return asyncio.run(run())
