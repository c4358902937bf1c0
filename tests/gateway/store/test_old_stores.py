"""A store made by any release opens, and all that was under way in it carries on."""

import itertools
import json
import shutil

import pytest

from gateway.store.opening import open_store
from tests.fakes.model import Reply
from tests.gateway.outside import sql
from tests.gateway.store.make_store import STORES
from tests.gateway.world import GUEST, OTHER_OWNER
from tests.postgres import fresh


@pytest.fixture(params=sorted(it.name for it in STORES.glob("format-?.db")))
def store(request, world):
    return shutil.copy(STORES / request.param, world.home / "sluice.db")


def script(ask):
    if "You judge" in ask.system:
        return Reply(json.dumps({"done": True, "reason": "It is painted."}))
    return Reply("Carried on.")


@pytest.mark.parametrize("moved", [False, True], ids=["sqlite", "moved to postgres"])
async def test_all_that_was_under_way_carries_on(world, store, moved):
    [(made,)] = sql(store, "SELECT max(at) FROM messages")
    if moved:
        world.storage = fresh().url
        status, _, error = await world.sluice("migrate", "--to", world.storage)
        assert (status, error) == (0, "")
    world.clock.skip(made + 60 - world.clock.now())
    world.platform.message_ids = itertools.count(5000)  # the store has seen the first ones
    world.platform.update_ids = itertools.count(5000)
    world.model.script = script
    await world.start()
    await world.settled()
    assert world.chat().texts == ["This letter was never delivered."]
    assert world.chat(OTHER_OWNER).texts == ["Carried on."]
    [resumed] = world.model.asks
    assert resumed.after_tool and resumed.last_user == "look it up"

    await world.ask("hello")
    assert [it["content"] for it in world.model.asks[-1].messages[:2]] == [
        "remember and remind",
        "On it.",
    ]
    assert await world.ask("hello", GUEST) == ["Carried on."]
    assert "Paint the fence." in (await world.ask("/goal status"))[0]
    assert "Goal done" in (await world.ask("/goal resume"))[-1]
    await world.ask("/new")
    await world.ask("hello")
    assert "Prefers green tea." in world.model.asks[-1].system
    world.clock.skip(86_400)
    await world.sees("Water the ferns.")


async def test_no_released_migration_has_been_edited(world, store, tmp_path):
    def tables(folder):
        found = sql(folder / "sluice.db", "SELECT sql FROM sqlite_master WHERE sql IS NOT NULL")
        return {" ".join(statement.split()) for (statement,) in found}

    async with open_store(world.home), open_store(tmp_path):
        assert tables(world.home) == tables(tmp_path)
