"""An erasure holds when the person's work runs on one node and is erased from another."""

import asyncio

import pytest

from gateway.privacy import erasing
from gateway.store import erasures
from tests.fakes.chat import until
from tests.gateway.chatting import in_group
from tests.gateway.privacy.traces import (
    ANN,
    BOB,
    WORD,
    forget,
    hanging,
    history_of,
    rows_become,
    said_in_group,
    setup,
    traces,
)
from tests.gateway.runtime.cluster import Cluster

FILE = (f"{WORD}.txt", "text/plain", f"A file on the {WORD}.".encode())


@pytest.fixture
async def cluster(world, monkeypatch):
    """Two nodes, of which the one without the platform runs the turns."""
    cluster = Cluster(world, monkeypatch)
    config, files, platform = setup(world, shared_session=True, group_context=5)
    world.write(files)
    cluster.nodes = holder, other = await cluster.start(config, platform)
    cluster.pin(other, commands=holder)
    yield cluster
    await cluster.stop()


async def leave_traces(world):
    """Return the id of a message of Ann's in the group."""
    for text in (f"note: likes the {WORD}", f"find: {WORD}", f"rude {WORD}@example.com"):
        await world.ask(text, ANN)
    await world.ask("read this", ANN, file=FILE)
    await world.ask("my own wombat", BOB, **in_group(world))
    await world.say(f"idle talk of the {WORD}", ANN, chat=world.platform.group)
    return await said_in_group(world, f"hello {WORD}")


async def traces_on_all(cluster):
    for node in cluster.nodes:
        await node.audit.flush()
    return await traces(cluster.world)


async def test_work_on_the_other_node_writes_nothing_back(cluster, world):
    holder, other = cluster.nodes
    said = await leave_traces(world)
    go, asked = hanging(world), len(world.model.asks)
    await world.say(f"/background {WORD} slow", ANN)
    await world.say(f"{WORD}@example.com slow", ANN)
    await world.say("slow", BOB, reply_to=said, **in_group(world))
    await until(lambda: len(world.model.asks) == asked + 3 and other.dispatcher.running == 3)
    assert await traces_on_all(cluster)

    await erasing.erase(holder.services.db, holder.config.config, f"telegram:{ANN}")
    go.set()
    await world.sees("I know of nothing.", world.platform.group)
    await until(lambda: not other.dispatcher.running)
    await world.settled()
    assert await traces_on_all(cluster) == {}
    assert f"I know of {WORD}" not in world.chat(ANN).text
    assert "my own wombat" in await history_of(world, **in_group(world))


async def test_a_request_that_both_nodes_see_is_answered_once(cluster, world):
    await leave_traces(world)
    await forget(world)
    await rows_become(world, "SELECT 1 FROM erasures WHERE compacted = 1 AND asker = 'null'", 1)
    await world.settled()
    assert world.chat(ANN).text.count("I have erased what") == 1
    assert await traces_on_all(cluster) == {}


async def test_both_nodes_can_carry_out_one_erasure_at_once(cluster, world):
    await leave_traces(world)
    erasure = await world.node.services.db.write(erasures.begin, [f"telegram:{ANN}"])
    await asyncio.gather(
        *(erasing.erase_rows(it.services.db, it.config.config, erasure) for it in cluster.nodes)
    )
    assert await traces_on_all(cluster) == {}
    assert "my own wombat" in await history_of(world, **in_group(world))
    assert await history_of(world, ANN) == "and now?"
