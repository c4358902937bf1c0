"""What `sluice doctor` checks of triggers."""

import contextlib
from collections.abc import AsyncIterator, Callable

from adapters.base import Adapter
from adapters.errors import PlatformError
from adapters.types import Finding, Place
from gateway.config.settings import DEFAULT_PORT, Config
from gateway.config.triggers import address_fault
from gateway.delivery.addressing import find_chat
from gateway.handlers.post import look_up
from gateway.store.database import StoreError
from gateway.store.opening import FILE, as_it_is
from gateway.store.sessions import parse_address

SHORTEST_SECRET = 16
OpenAdapter = Callable[[str, Config], contextlib.AbstractAsyncContextManager[Adapter]]


async def check_triggers(adapter_for: OpenAdapter, config: Config) -> AsyncIterator[Finding]:
    """It shows the typing indicator in each chat, which is refused where a message would be."""
    http = config.settings.http
    address = f"http://{http.host}:{DEFAULT_PORT if http.port is None else http.port or 'PORT'}"
    for name, trigger in config.settings.triggers.items():
        if len(trigger.secret) < SHORTEST_SECRET:
            fix = "Use a random one, such as `openssl rand -hex 32` prints."
            yield Finding(
                "warning", f"The secret of the trigger {name} is short enough to guess", fix
            )
        if fault := address_fault(config.settings, trigger.to):
            yield Finding(
                "error", f"triggers.{name}.to {fault}", "Correct that, or remove the trigger."
            )
            continue
        platform, to = parse_address(trigger.to)
        async with adapter_for(platform, config) as adapter:
            try:
                place = await find_chat(adapter, to, await _known_place(config, platform, to))
                if adapter.abilities.typing_seconds:
                    await adapter.typing(place)
            except PlatformError as refusal:
                fix = "Name a person who has written to the bot, or a group that the bot is in."
                yield Finding(
                    "error", f"The trigger {name} cannot post to {trigger.to}: {refusal}", fix
                )
                continue
        yield Finding(
            "ok", f"The trigger {name} posts to {trigger.to}, from {address}/triggers/{name}"
        )


async def _known_place(config: Config, platform: str, to: str) -> Place | None:
    url, settings = config.settings.storage.url, config.settings.platforms[platform]
    if url or (config.home / FILE).exists():
        with contextlib.suppress(StoreError):  # which the store's own check reports
            async with as_it_is(config.home, url) as db:
                return await db.read(look_up, settings, platform, to)
    return look_up(None, settings, platform, to)
