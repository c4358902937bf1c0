import pytest

from tests import postgres


@pytest.fixture(params=["telegram", "discord", "telegram-postgres", "discord-postgres"])
async def everywhere(request, make_world):
    """A world on either platform and either store."""
    return await _world(make_world, request.param)


@pytest.fixture(params=["telegram", "discord-postgres"])
async def either(request, make_world):
    """Both platforms and both stores in two runs, for what hangs on neither's details."""
    return await _world(make_world, request.param)


async def _world(make_world, name):
    platform, _, store = name.partition("-")
    world = await make_world(platform)
    world.storage = postgres.migrated().url if store else None
    return world
