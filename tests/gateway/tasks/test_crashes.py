"""A task goes on after its process is killed, on whichever node is there."""

import asyncio

from gateway.handlers.delegation import Delegator
from tests.fakes.chat import until
from tests.gateway.outside import idle
from tests.gateway.runtime.cluster import Cluster
from tests.gateway.tasks.working import Obedient, left, runs, setup, start
from tests.gateway.world import OTHER_OWNER, OWNER


async def test_after_a_kill_each_task_ends_once_and_no_tool_runs_again(make_world):
    world = await make_world("telegram", "discord")
    model = Obedient(world)
    await world.spawn(*setup())
    for platform in world.platforms:
        await platform.say(OWNER, f"/background use note then hold {platform.name}")
        await platform.say(OTHER_OWNER, "delegate use hang")
    await model.holds("telegram", "discord")
    await until(lambda: len(runs(world)) == 4)
    await until(lambda: all("has started" in it.chats[OWNER].text for it in world.platforms))
    await world.kill()
    await world.spawn()
    for platform in world.platforms:
        model.release(platform.name)
    await idle(world)
    assert sorted(runs(world)) == ["hang", "hang", "note", "note"]
    for platform in world.platforms:
        assert platform.chats[OWNER].text.count(f"did {platform.name}") == 1
        [answer] = platform.chats[OTHER_OWNER].texts
        assert answer.startswith("did did")  # the task's own call is unknown, and `delegate` is not


async def test_a_call_that_was_cut_off_before_its_task_began_starts_it(world, monkeypatch):
    reached = asyncio.Event()

    async def cut_off(*_):
        reached.set()
        await asyncio.Event().wait()

    await start(world)
    with monkeypatch.context() as patch:
        patch.setattr(Delegator, "run", cut_off)
        await world.say("delegate use note")
        await reached.wait()
        await world.stop()
    await world.start()
    await world.sees("did did note ran")
    assert runs(world) == ["note"]


async def test_another_node_takes_over_a_task_and_the_turn_that_waits_for_it(world, monkeypatch):
    cluster, model = Cluster(world, monkeypatch), Obedient(world)
    try:
        holder, other = await cluster.start()
        cluster.pin(other, holder)
        await world.say("delegate use mark; hold it")
        await model.holds("it")
        cluster.pin(holder)
        await cluster.stop(other)
        world.node = holder
        model.release("it")
        await world.sees("did did it")
        assert await left(world) == []
        assert (cluster.runs, world.chat().texts) == (1, ["did did it"])
    finally:
        await cluster.stop()
