"""Several nodes behave as one gateway."""

import asyncio

import pytest

from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.gateway.chatting import echo
from tests.gateway.masking.planted import MASKING, NAME, SAID, placeholders, repeating
from tests.gateway.runaway import mid_delivery
from tests.gateway.runtime.cluster import WITH_GATE, status_of
from tests.gateway.world import OTHER_OWNER, OWNER

on_each_platform = pytest.mark.parametrize("cluster", ["telegram", "discord"], indirect=True)


@on_each_platform
async def test_a_turn_on_another_node_streams_and_stops(cluster):
    world = cluster.world
    holder, other = await cluster.start()
    cluster.pin(other, commands=holder)
    world.model.replies(Reply(pieces=["First words, ", asyncio.Event()]))
    await world.say("hello")
    await until(lambda: any("First words" in shown for shown in world.chat().shown))
    await world.ask("/stop")
    assert [text.strip() for text in world.chat().texts] == ["First words,", "Stopped."]


@on_each_platform
async def test_stop_on_one_node_ends_an_answer_that_another_is_delivering(cluster):
    world = cluster.world
    _, other = await cluster.start(platform={"streaming": False})
    cluster.pin(other, commands=other)
    await mid_delivery(world)
    await world.ask("/stop")
    assert "THE END" not in world.chat().text
    assert world.chat().texts[-1].startswith("Stopped. The rest of the answer was not sent")


@on_each_platform
async def test_an_approval_reaches_the_node_that_runs_the_turn(cluster):
    world = cluster.world
    holder, other = await cluster.start()
    cluster.pin(other, commands=holder)
    world.model.replies(Reply(calls=[("risky", {})]), "Done.")
    await world.say("do it")
    await world.sees("/approve")
    assert cluster.runs == 0
    await world.platform.press(OWNER, OWNER, "Approve once")
    await world.sees("Done.")
    assert cluster.runs == 1


async def test_a_node_with_other_hooks_says_so_until_a_reload_reaches_all(cluster):
    world = cluster.world
    holder, other = await cluster.start()
    world.configure(WITH_GATE)
    newest = await cluster.add()
    await until(lambda: holder.leases.unlike_nodes == [newest.services.node.name])
    cluster.pin(other, commands=holder)
    assert f"differ from those of: {newest.services.node.name}" in (await world.ask("/status"))[0]
    await world.ask("/reload")
    await until(lambda: not newest.leases.unlike_nodes)
    assert await world.ask("hello") == ["Vetoed."]


async def test_any_node_accepts_a_webhook_and_a_redelivery_is_answered_once(cluster):
    world = cluster.world
    world.model.script = echo
    hook = {"webhook_url": "https://bot.example/hook", "webhook_secret": "word"}
    nodes = await cluster.start(platform=hook)
    world.platform.webhook = {}  # the test is the load balancer
    for text in "ab":
        await world.say(text)
    headers = {"X-Telegram-Bot-Api-Secret-Token": "word"}
    for update, order in zip(world.platform.pending, (nodes, nodes[::-1]), strict=True):
        for running in order:
            assert await status_of(running, "/hook", json=update, headers=headers) == 200
    await world.settled()
    assert world.chat().texts == ["re a", "re b"]


async def test_a_masked_value_has_one_placeholder_on_every_node(cluster):
    world = cluster.world
    world.model.script = repeating
    for node in await cluster.start(MASKING):
        cluster.pin(node)
        assert await world.ask(SAID) == [SAID]
    assert len({it for ask in world.model.asks for it in placeholders(ask)}) == 1
    assert NAME not in str([ask.body for ask in world.model.asks])


async def test_a_schedule_fires_once_in_the_cluster(cluster):
    world = cluster.world
    await cluster.start()
    await cluster.add()
    add = {"action": "add", "when": "every 1h", "text": "Stretch"}
    world.model.replies(Reply(calls=[("schedule", add)]), "Set.")
    await world.ask("remind me")
    for times in (1, 2):
        world.clock.skip(3601)
        await world.sees("Stretch", times=times)
        await world.settled()
    assert world.chat().text.count("Stretch") == 2
    await world.ask("/cron remove 1")
    assert await world.query("SELECT 1 FROM jobs") == []


async def test_a_goal_and_the_commands_on_history_work_across_nodes(cluster):
    world = cluster.world
    holder, other = await cluster.start()
    cluster.pin(other, commands=holder)
    verdicts = ('{"done": false, "reason": "No."}', '{"done": true, "reason": "Yes."}')
    world.model.replies("Step 1.", verdicts[0], "Step 2.", verdicts[1])
    *_, first, second, done = await world.ask("/goal write it")
    assert (first, second, done[:11]) == ("Step 1.", "Step 2.", "✓ Goal done")
    world.model.replies("One.", "Two.", "Three.")
    assert await world.ask("a") + await world.ask("/retry") == ["One.", "Two."]
    await world.ask("/undo")
    await world.ask("b")
    assert [it["content"] for it in world.model.asks[-1].messages[-2:]] == ["Step 2.", "b"]
    await world.ask("/new")
    await world.ask("c")
    assert len(world.model.asks[-1].messages) == 1
    assert "110" in (await world.ask("/usage"))[0]


@pytest.mark.paced
async def test_the_nodes_together_keep_to_a_chats_rate(cluster):
    """The fake refuses a call over the rate, and a refusal fails the test."""
    world = cluster.world
    holder, other = await cluster.start()
    world.model.script = echo
    for number in range(5):
        cluster.pin((holder, other)[number % 2])
        await world.ask(str(number))
    assert world.chat().texts == [f"re {number}" for number in range(5)]
    assert other.services.node.platforms == {}


@on_each_platform
async def test_a_rolling_restart_under_load_loses_nothing(cluster):
    world, users, sent = cluster.world, (OWNER, OTHER_OWNER), []
    old = await cluster.start({"limits": {"messages_per_minute": 10_000}})
    world.model.script = lambda ask: Reply(f"re {ask.last_user}", gap=0.005)
    for user in users:
        await world.ask("first", user)

    async def talk():
        while True:
            sent.append(f"re {len(sent)}")
            for user in users:
                await world.say(str(len(sent) - 1), user)
            await world.sees("re ", times=len(sent) - 2)  # which keeps a few waiting

    talking = asyncio.create_task(talk())
    for leaving in old:
        await world.sees("re ", times=len(sent) + 2)
        await cluster.stop(leaving)
        await cluster.add()
    await world.sees("re ", times=len(sent) + 2)
    talking.cancel()
    await until(lambda: all(sent[-1] in world.chat(user).texts for user in users))
    assert [world.chat(user).texts[1:] for user in users] == [sent, sent]
