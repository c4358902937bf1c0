"""How a command gets at the platforms without a gateway."""

import contextlib
from collections.abc import AsyncIterator

import adapters
from adapters.base import Adapter
from adapters.settings import BotSettings
from gateway.config.platforms import bots_of
from gateway.config.settings import Config
from gateway.runtime.http_client import client_session


def bots(config: Config) -> dict[str, BotSettings]:
    return bots_of(config.settings.platforms)


@contextlib.asynccontextmanager
async def adapter_for(name: str, config: Config) -> AsyncIterator[Adapter]:
    """Yield the platform's adapter, which can make calls and does not listen."""
    async with client_session() as http:
        adapter = adapters.create(name, config.settings.platforms[name], http, config.home)
        try:
            yield adapter
        finally:
            await adapter.close()
