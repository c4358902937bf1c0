"""The steps of `/link`, and a way to speak on either platform of one world."""

import re

from tests.gateway.world import OTHER_OWNER, OWNER


def on(world, platform):
    world.platform = next(it for it in world.platforms if it.name == platform)
    return world


async def get_code(world, user=OWNER, **how):
    return re.search(r"/link (\w{12})\b", (await world.ask("/link", user, **how))[0])[1]


async def link(world, first=OWNER, second=OTHER_OWNER, **how):
    await world.ask(f"/link {await get_code(world, first, **how)}", second)
    await world.ask("/link confirm", first)
    assert "is linked with" in (await world.ask("/link confirm", second))[0]
