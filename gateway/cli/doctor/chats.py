"""Checks that the bot can write to the review chat and to the chat of each trigger."""

import contextlib
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import TypeVar

from adapters.errors import PlatformError
from adapters.types import Finding, Place
from gateway.cli.doctor.examining import error, ok, warning
from gateway.cli.platforms import adapter_for
from gateway.config.addresses import address_fault
from gateway.config.settings import Config
from gateway.delivery.addressing import find_chat
from gateway.handlers.post import look_up
from gateway.handlers.review_request import review_chat
from gateway.store.database import StoreError, Tx
from gateway.store.opening import FILE, as_it_is
from gateway.store.sessions import parse_address
from gateway.work import access

T = TypeVar("T")
SHORTEST_SECRET = 16


async def check_review_chat(config: Config) -> AsyncIterator[Finding]:
    settings, named = config.settings, config.settings.review.chat
    owners = await _read_store(
        config, lambda tx: access.owners(tx, settings), access.listed_owners(settings)
    )
    if (chat := review_chat(settings, "", owners)) is None:
        what = f"The review chat {named} is on no connected platform, so every review is a block"
        yield error(what, "Correct review.chat, or connect that platform with `sluice setup`.")
        return
    known = None if chat.is_owner else Place(chat.id, private=False)
    if refusal := await _refusal_to_write(config, chat.platform, chat.id, known):
        fix = "Name an owner who has written to the bot, or a group that the bot is in."
        yield error(f"The bot cannot write to the review chat {named}: {refusal}", fix)
    else:
        yield ok(f"Reviews go to {named}")


async def check_triggers(config: Config) -> AsyncIterator[Finding]:
    for name, trigger in config.settings.triggers.items():
        if len(trigger.secret) < SHORTEST_SECRET:
            fix = "Use a random one, such as `openssl rand -hex 32` prints."
            yield warning(f"The secret of the trigger {name} is short enough to guess", fix)
        yield await _check_trigger_chat(config, name, trigger.to)


async def _check_trigger_chat(config: Config, name: str, address: str) -> Finding:
    if fault := address_fault(config.settings, address):
        return error(f"triggers.{name}.to {fault}", "Correct that, or remove the trigger.")
    platform, to = parse_address(address)
    find = partial(look_up, settings=config.settings.platforms[platform], route=platform, to=to)
    known = await _read_store(config, find, find(None))
    if refusal := await _refusal_to_write(config, platform, to, known):
        fix = "Name a person who has written to the bot, or a group that the bot is in."
        return error(f"The trigger {name} cannot post to {address}: {refusal}", fix)
    url = f"{config.settings.http.url}/triggers/{name}"
    return ok(f"The trigger {name} posts to {address}, from {url}")


async def _refusal_to_write(
    config: Config, platform: str, to: str, known: Place | None
) -> PlatformError | None:
    """Show the typing indicator in a chat, which a platform refuses where it would a message."""
    async with adapter_for(platform, config) as adapter:
        try:
            place = await find_chat(adapter, to, known)
            if adapter.abilities.typing_seconds:
                await adapter.typing(place)
        except PlatformError as refusal:
            return refusal
    return None


async def _read_store(config: Config, query: Callable[[Tx], T], without_store: T) -> T:
    """Run a query without making or migrating the store."""
    url = config.settings.storage.url
    if url or (config.home / FILE).exists():
        with contextlib.suppress(StoreError):  # which the store's own check reports
            async with as_it_is(config.home, url) as db:
                return await db.read(query)
    return without_store
