"""People, and what the operator can do about one. `sluice people` calls the same functions."""

import asyncio
from collections.abc import Callable
from typing import Annotated, Literal

import structlog
from aiohttp import web
from msgspec import Meta, Struct
from msgspec.structs import asdict

from gateway.console.conversations import holds_words
from gateway.console.turn_query import Text
from gateway.services import Services
from gateway.store.database import Row, StoreError, Tx
from gateway.work import blocking, people

log = structlog.get_logger()
PAGE = 25


class PeopleSearch(Struct):
    words: Text = ""
    after: Text = ""  # the last id of the previous page
    blocked: bool = False
    limit: Annotated[int, Meta(ge=1, le=PAGE)] = PAGE


class PersonId(Struct):
    id: Text


class AccessChange(PersonId):
    action: Literal["deny", "revoke", "block", "unblock"]


async def listing(services: Services, search: PeopleSearch) -> Row:
    config, now = services.node.config, services.clock.now()
    words, size = search.words.strip().lower(), search.limit + 1

    def is_match(person: people.Person) -> bool:
        """Match the filtered name, so that a guess at what was removed finds nothing."""
        name = config.pipeline.filters.redact_data(person.name)
        return words in person.id.lower() or holds_words(name, [words])

    def read(tx: Tx) -> list[people.Person]:
        found: list[people.Person] = []
        after = search.after
        while len(found) < size:
            batch = people.search(
                tx, config.settings, now, words, after, size, blocked_only=search.blocked
            )
            found += filter(is_match, batch)
            if len(batch) < size:
                break
            after = batch[-1].id
        return found

    found = await services.db.read(read)
    rows = [asdict(it) | {"linked": [{"id": who} for who in it.linked]} for it in found]
    return {"people": rows[: search.limit], "more": len(rows) > search.limit}


async def change(services: Services, asked: AccessChange) -> None:
    settings, now = services.node.config.settings, services.clock.now()
    actions: dict[str, Callable[[Tx, str], object]] = {
        "deny": blocking.deny,
        "revoke": lambda tx, who: blocking.revoke(tx, settings, who),
        "block": lambda tx, who: blocking.block(tx, settings, who, now),
        "unblock": lambda tx, who: blocking.unblock(tx, settings, who),
    }
    try:
        await services.db.write(
            lambda tx: actions[asked.action](tx, people.resolve(tx, settings, asked.id))
        )
    except (blocking.Refused, people.UnknownPerson) as error:
        raise web.HTTPConflict(text=str(error)) from None
    log.info("changed a person's access from the console", action=asked.action, person=asked.id)


async def erase(services: Services, asked: PersonId) -> None:
    from gateway.privacy import erasing

    db, config = services.db, services.node.config.config
    try:
        who = await db.read(people.resolve, config.settings, asked.id)
        await asyncio.shield(erasing.erase(db, config, who))  # it goes on if the page is closed
    except people.UnknownPerson as error:
        raise web.HTTPConflict(text=str(error)) from None
    except (StoreError, OSError) as error:
        log.error("an erasure from the console is not finished", reason=str(error))
        why = "The erasure is not finished. The log has the cause. Try again once that is mended."
        raise web.HTTPServiceUnavailable(text=why) from None
