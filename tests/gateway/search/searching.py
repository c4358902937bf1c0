"""What the tests of search share."""

import asyncio
import json

from adapters.types import Place
from gateway.store import sessions
from tests.gateway.chatting import use
from tests.gateway.world import OWNER

MANY_MESSAGES = {"limits": {"messages_per_minute": 1000}}


async def memory(world, action, text, user=OWNER, how=None):
    return json.loads(await use(world, "memory", user, how, action=action, text=text))


async def recall(world, question, user=OWNER, how=None):
    """Return the text of each passage that `memory` finds."""
    return [it["text"] for it in (await memory(world, "search", question, user, how))["found"]]


async def look_up(world, query, user=OWNER, how=None):
    return json.loads(await use(world, "search_documents", user, how, query=query))["found"]


def add_past(tx, route, user, said):
    """Store the messages of ended conversations, each as its time, role and text."""
    session = sessions.enter(tx, route, Place(str(user), "", True), str(user), said[-1][0])
    for number, (at, role, text) in enumerate(said):
        tx.insert(
            "messages", session=session, turn=f"{user}-{at}-{number}", role=role, text=text,
            rest="{}", live=0, original=1, at=at,
        )  # fmt: skip
    return session


async def had_said(world, said, user=OWNER):
    return await world.node.services.db.write(add_past, world.platform.name, user, said)


async def indexed(world, rows):
    """Wake the indexer, and wait until the index has this many passages."""
    world.node.indexer.wake.set()
    async with asyncio.timeout(30):
        while len(await world.query("SELECT 1 FROM search_passages")) != rows:  # noqa: ASYNC110
            await asyncio.sleep(0.02)
