import pytest

from tests.postgres import migrated


@pytest.fixture(params=["sqlite", "postgres"])
async def either(request, make_world):
    """Runs a test on Telegram with SQLite, and on Discord with PostgreSQL."""
    on_postgres = request.param == "postgres"
    world = await make_world("discord" if on_postgres else "telegram")
    world.storage = migrated().url if on_postgres else None
    return world
