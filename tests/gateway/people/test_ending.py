"""A block ends all that a person has under way, tells them nothing, and spares everyone else."""

import asyncio

import pytest

from gateway.store.opening import FILE
from tests.fakes.chat import Fault, until
from tests.fakes.model import Reply
from tests.gateway.chatting import echo, heard, in_group, open_group, use
from tests.gateway.either_store import storage  # noqa: F401
from tests.gateway.outside import sql
from tests.gateway.review import reviewing
from tests.gateway.runtime.cluster import Cluster
from tests.gateway.world import GUEST, OTHER_OWNER, OWNER, STRANGER

PUBLIC = {"public": True}


async def rows(world, table):
    return await world.query(f"SELECT * FROM {table}")


async def queued(world, count):
    async with asyncio.timeout(20):
        while len(await rows(world, "inbox")) != count:  # noqa: ASYNC110
            await asyncio.sleep(0.01)


def hanging(world):
    """Have the model wait on whatever holds "slow", until the returned event is set."""
    go = asyncio.Event()
    world.model.script = lambda ask: (
        Reply(pieces=[go, "Too late."]) if "slow" in ask.last_user.splitlines()[-1] else echo(ask)
    )
    return go


@pytest.mark.parametrize("way", ["chat", "config"])
async def test_turns_tasks_goals_and_jobs_end_in_silence(world, storage, way):  # noqa: F811
    world.storage, config = storage, {"agent": {"guest_toolsets": ["schedule"]}}
    await world.start(config, platform=PUBLIC)
    await use(world, "schedule", GUEST, action="add", when="in 1 hour", text="stretch")
    assert await rows(world, "jobs")
    go, asks = hanging(world), len(world.model.asks)
    for text in ("/background slow task", "slow turn", "waiting", "/goal slow goal"):
        await world.say(text, GUEST)
    await until(lambda: len(world.model.asks) == asks + 2)
    await world.sees("Goal set", GUEST)
    before = world.chat(GUEST).texts

    if way == "config":
        world.configure(config, platform=PUBLIC | {"blocked_users": [GUEST]})
    await world.ask("/reload" if way == "config" else f"/block {GUEST}")
    go.set()
    assert await rows(world, "inbox") == await rows(world, "jobs") == []
    assert not await world.query("SELECT 1 FROM sessions WHERE goal IS NOT NULL")
    assert (world.chat(GUEST).texts, len(world.model.asks)) == (before, asks + 2)


async def test_the_command_line_stops_a_turn_that_another_process_runs(world):
    await world.spawn(platform=PUBLIC)
    go = hanging(world)
    await world.say("slow", GUEST)
    await until(lambda: world.model.asks)
    assert (await world.sluice("people", "block", str(GUEST)))[0] == 0
    async with asyncio.timeout(10):  # the gateway's own look at the store would come later
        while sql(world.home / FILE, "SELECT 1 FROM inbox"):  # noqa: ASYNC110
            await asyncio.sleep(0.02)
    go.set()
    await world.say("hi")
    await world.sees("re hi")
    assert world.chat(GUEST).texts == []


async def test_a_block_on_one_node_ends_a_turn_on_another(world, monkeypatch):
    cluster = Cluster(world, monkeypatch)
    try:
        holder, other = await cluster.start(platform=PUBLIC)
        cluster.pin(other, commands=holder)
        hanging(world)
        await world.say("slow", GUEST)
        await until(lambda: world.model.asks)
        await world.ask(f"/block {GUEST}")
        assert await rows(world, "inbox") == world.chat(GUEST).texts == []
    finally:
        await cluster.stop()


async def test_an_answer_that_waits_for_the_platform_is_not_delivered(world):
    await world.start(platform=PUBLIC | {"streaming": False})
    world.platform.fault = lambda it: Fault(503) if (it.chat, it.kind) == (GUEST, "send") else None
    await world.say("hi", GUEST)
    await until(lambda: any(it.status == 503 for it in world.platform.requests))
    await world.say(f"/block {GUEST}")
    await world.sees("Blocked")
    world.platform.fault = lambda _: None
    await world.settled()
    assert world.chat(GUEST).texts == []


async def test_a_review_is_withdrawn_and_a_blocked_owner_is_asked_nothing(world):
    await reviewing.start(world)
    await reviewing.held(world)
    await world.ask(f"/block {GUEST}")
    assert await reviewing.waiting(world) == reviewing.buttons(world) == []
    assert "withdrawn" in world.chat().text
    assert world.chat(GUEST).texts == [reviewing.WAIT]

    await world.ask(f"/unblock {GUEST}")
    await world.ask(f"/block {OWNER}", OTHER_OWNER)
    await reviewing.held(world)
    assert reviewing.buttons(world, OTHER_OWNER)
    assert not reviewing.buttons(world)


async def test_in_a_shared_session_the_others_are_still_answered(world):
    await world.start(platform=open_group(world, shared_session=True))
    hanging(world)
    for text, user in (("slow", GUEST), ("mine", STRANGER), ("spam", GUEST)):
        await world.say(text, user, **in_group(world))
    await queued(world, 3)
    await until(lambda: world.model.asks)
    await world.ask(f"/block {GUEST}")
    [answer] = world.chat(world.platform.group).texts
    assert "mine" in answer
    assert "spam" not in str(heard(world))
