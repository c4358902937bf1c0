"""Nodes work behind a real PgBouncer, and `doctor` says what its mode costs."""

import asyncio

import pytest

from tests import postgres
from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.gateway.chatting import echo
from tests.gateway.world import OTHER_OWNER, OWNER


@pytest.fixture
async def pooled(cluster):
    with postgres.pooled(cluster.world.storage) as cluster.world.storage:
        yield cluster
        await cluster.stop()


async def test_one_node_streams_and_answers_through_transaction_mode(pooled):
    world, rest = pooled.world, asyncio.Event()
    await world.start()
    world.platform.enforce_rates = False
    world.model.replies(Reply(pieces=["First words, ", rest, "and the last."]))
    await world.say("hello")
    await until(lambda: any("First words" in shown for shown in world.chat().shown))
    rest.set()
    await world.sees("First words, and the last.")
    world.model.script = echo
    for number in range(3):  # often enough for statements to be prepared on a direct connection
        await asyncio.gather(*(world.ask(f"n{number}", user) for user in (OWNER, OTHER_OWNER)))
    assert "n2" in world.chat(OWNER).texts[-1] and "n2" in world.chat(OTHER_OWNER).texts[-1]
    assert not world.node.services.db.trouble
    await world.stop()


async def test_nodes_that_cannot_hear_each_other_still_answer_and_stop(pooled):
    world = pooled.world
    holder, other = await pooled.start()
    pooled.pin(other, commands=holder)
    world.model.replies("An answer.", Reply(pieces=[asyncio.Event()]))
    assert await world.ask("hello") == ["An answer."]
    await world.say("and again")
    await until(lambda: len(world.model.asks) == 2)
    await world.say("/stop")
    await world.sees("Stopped.")


@pytest.mark.parametrize("mode", ["transaction", "session"])
async def test_doctor_names_a_pooler_only_if_it_drops_signals(cluster, mode):
    world = cluster.world
    with postgres.pooled(world.storage, mode) as world.storage:
        world.configure()
        _, report, _ = await world.sluice("doctor")
    assert "The store in PostgreSQL" in report
    assert ("PgBouncer" in report) == (mode == "transaction")
