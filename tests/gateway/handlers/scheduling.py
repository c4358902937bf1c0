"""What the tests of jobs share."""

import asyncio

from tests.gateway.chatting import use
from tests.gateway.world import OWNER

HOUR, DAY = 3600, 86_400


async def add(world, when, text="stretch", **more):
    return await use(world, "schedule", action="add", when=when, text=text, **more)


async def after(world, seconds, chat=OWNER):
    """What arrives when that much time has passed."""
    before = len(world.chat(chat).texts)
    world.clock.skip(seconds)
    async with asyncio.timeout(20):
        due = "SELECT 1 FROM jobs WHERE paused = 0 AND due <= ?"
        while await world.query(due, world.clock.now()):  # noqa: ASYNC110
            await asyncio.sleep(0.005)
    await world.settled()
    return world.chat(chat).texts[before:]
