import pytest

from tests import postgres


@pytest.fixture(params=["telegram", "discord", "telegram-postgres", "discord-postgres"])
async def everywhere(request, make_world):
    """A world on either platform and either store."""
    platform, _, store = request.param.partition("-")
    world = await make_world(platform)
    world.storage = postgres.migrated().url if store else None
    return world
