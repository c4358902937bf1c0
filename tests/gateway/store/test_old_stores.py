"""A store made by any release opens, and all that was under way in it carries on."""

import itertools
import json
import shutil

import pytest

from gateway.store.opening import open_store
from tests.fakes.model import Reply
from tests.gateway.chatting import in_group
from tests.gateway.outside import sql
from tests.gateway.store import make_store
from tests.gateway.store.make_store import ASKED, FILED, REVIEWER, SETTLED, STORES, WAITS_IN
from tests.gateway.world import GUEST, OTHER_OWNER
from tests.postgres import fresh

FORMATS = sorted(it.name for it in STORES.glob("format-?.db"))
# A part of each message that a kind of work sends, unless it is just the model's answer.
GOES_ON_AS = {
    "command": ["Asia/Tokyo"],
    "goal": ["Carried on.", "Goal done"],
    "judge": ["Goal done"],
    "job": ["Job 2", "Carried on."],
    "reminder": ["Stretch."],
    "task": ["Count the sheep.", "Carried on."],
    "task_result": ["Count the goats.", "Noted."],
    "incoming_post": ["The build is red."],
    "post": ["The build is red."],
    "review": [],
    "late_answer": [],
}
on_either_store = pytest.mark.parametrize("moved", [False, True], ids=["sqlite", "to postgres"])


@pytest.fixture(params=FORMATS)
def store(request, world):
    return shutil.copy(STORES / request.param, world.home / "sluice.db")


def script(ask):
    if "You judge" in ask.system:
        return Reply(json.dumps({"done": True, "reason": "It is painted."}))
    return Reply("Carried on.")


async def carry_on(world, store, moved):
    [(made,)] = sql(store, "SELECT max(at) FROM messages")
    if moved:
        world.storage = fresh().url
        status, _, error = await world.sluice("migrate", "--to", world.storage)
        assert (status, error) == (0, "")
    world.clock.skip(made + 60 - world.clock.now())
    world.platform.message_ids = itertools.count(5000)  # the store has seen the first ones
    world.platform.update_ids = itertools.count(5000)
    world.model.script = script
    await make_store.start(world)
    await world.settled()


@on_either_store
async def test_all_that_was_under_way_carries_on(world, store, moved):
    await carry_on(world, store, moved)
    assert world.chat().texts == ["This letter was never delivered."]
    assert world.chat(OTHER_OWNER).texts == ["Carried on."]
    [resumed] = [ask for ask in world.model.asks if ask.last_user == "look it up"]
    assert resumed.after_tool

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


@on_either_store
@pytest.mark.parametrize("store", FORMATS[1:], indirect=True)  # `test_killed_store` has format 1
async def test_each_kind_of_work_and_each_choice_carries_on(world, store, moved):
    assert set(WAITS_IN) == {kind for (kind,) in sql(store, "SELECT kind FROM inbox")}
    await carry_on(world, store, moved)
    for kind, chat in WAITS_IN.items():
        expected, got = GOES_ON_AS.get(kind, ["Carried on."]), world.chat(chat).texts
        assert len(got) == len(expected) and all(map(str.__contains__, got, expected)), (kind, got)
    [sent] = world.chat(FILED).messages.values()
    assert sent.file[1].decode().strip() == make_store.LONG_ANSWER.strip()

    [review] = await world.query("SELECT turn FROM inbox WHERE kind = 'review'")
    await world.ask(f"/review approve {review['turn']}", REVIEWER)
    assert world.chat(WAITS_IN["review"]).texts == ["Carried on."]
    assert (await world.ask("/approve", ASKED))[-1] == "Carried on."
    await world.ask("and now?", WAITS_IN["late_answer"])
    assert "I doubt it." in [it["content"] for it in world.model.asks[-1].messages]
    assert "Europe/Paris" in (await world.ask("/timezone", make_store.LINKED))[0]
    await world.ask("and now?", SETTLED)
    assert "at six" in str(world.model.asks[-1].messages)
    await world.ask("and now?", SETTLED, **in_group(world))
    assert "idle talk" in str(world.model.asks[-1].messages)


async def test_no_released_migration_has_been_edited(world, store, tmp_path):
    def tables(folder):
        found = sql(folder / "sluice.db", "SELECT sql FROM sqlite_master WHERE sql IS NOT NULL")
        return {" ".join(statement.split()) for (statement,) in found}

    async with open_store(world.home), open_store(tmp_path):
        assert tables(world.home) == tables(tmp_path)
