"""However many guests there are, an owner has tokens, money, a slot and a turn to be sent."""

import asyncio
import dataclasses

import pytest

from adapters.base import Rate
from adapters.telegram.adapter import Telegram
from tests.fakes.chat import until
from tests.fakes.model import NAME, Reply
from tests.gateway.chatting import echo, heard, in_group
from tests.gateway.either_store import storage  # noqa: F401
from tests.gateway.world import GUEST, OWNER, STRANGER

PUBLIC = {"public": True}


def holding_guests(world):
    """Have the model wait on each message "wait", until the returned event is set."""
    go = asyncio.Event()
    world.model.script = lambda ask: (
        Reply(pieces=[go, "Done."]) if ask.last_user.endswith("wait") else echo(ask)
    )
    return go


@pytest.mark.parametrize("limit", [{"bot_tokens_per_day": 10}, {"bot_cost_per_day": 0.001}])
async def test_guests_who_overspend_leave_the_owner_their_part_and_no_more(world, limit):
    prices = {NAME: {"input": 1000, "output": 1000}}
    await world.start({"limits": limit, "prices": prices}, platform=PUBLIC)
    go = holding_guests(world)
    for user in range(GUEST, GUEST + 5):
        await world.say("wait", user)
    await until(lambda: len(world.model.asks) == 5)
    go.set()
    await world.settled()
    assert "all guests' limit" in (await world.ask("hi", STRANGER))[0]
    assert await world.ask("hi") == ["re hi"]
    assert "this bot's limit" in (await world.ask("more"))[0]


async def test_guests_fill_only_their_share_of_the_slots(world, storage):  # noqa: F811
    world.storage = storage
    await world.start({"limits": {"concurrent_turns": 5}}, platform=PUBLIC)
    go = holding_guests(world)
    for user in range(GUEST, GUEST + 8):
        await world.say("wait", user)
    await until(lambda: len(world.model.asks) >= 4)
    await world.say("mine")
    await world.sees("re mine")
    assert heard(world) == ["wait"] * 4 + ["mine"]
    go.set()
    await world.settled()
    assert len(heard(world)) == 9


async def test_an_owner_is_claimed_ahead_of_guests_who_wrote_first(world):
    await world.start({"limits": {"concurrent_turns": 1}}, platform=PUBLIC)
    go = holding_guests(world)
    for user in range(GUEST, GUEST + 4):
        await world.say("wait", user)
    await until(lambda: world.model.asks)
    await world.say("mine")
    await world.say("/status")
    await until(lambda: world.chat().texts)
    go.set()
    await world.settled()
    assert heard(world)[:2] == ["wait", "mine"]


@pytest.mark.parametrize("budget", ["bot_rate", "group_rate"])
async def test_an_owners_answer_does_not_queue_behind_the_guests(world, monkeypatch, budget):
    slow = dataclasses.replace(Telegram.abilities, **{budget: Rate(2, 1)})
    monkeypatch.setattr(Telegram, "abilities", slow)
    await world.start(platform=PUBLIC | {"streaming": False})
    how = in_group(world) if budget == "group_rate" else {}
    world.model.script = echo
    for user in range(GUEST, GUEST + 30):
        await world.say("theirs", user, **how)
    async with asyncio.timeout(20):
        while len(await world.query("SELECT 1 FROM turns")) < 30:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
    await world.say("mine", **how)
    await world.sees("mine", how.get("chat", OWNER))
    assert len(await world.query("SELECT 1 FROM outbox")) > 10
