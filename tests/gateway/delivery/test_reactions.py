"""A message that waits behind a long turn gets a reaction, and nothing else does."""

import asyncio

import pytest

from gateway.delivery import reactions
from tests.fakes.chat import Fault, until
from tests.fakes.model import Reply
from tests.gateway.chatting import ends, in_group, mid_answer, requests
from tests.gateway.world import OWNER


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(reactions, "LONG_TURN_SECONDS", 0.2)


@pytest.mark.paced
async def test_each_waiting_message_is_acknowledged_without_a_message(either):
    await either.start()
    go = await mid_answer(either)
    waiting = [await either.say("and this"), await either.say("/usage")]
    await until(lambda: len(either.chat().reactions) == 2)
    assert either.chat().reactions == dict.fromkeys(waiting, "👀")
    assert all("First words" in text for text in either.chat().shown)
    await ends(either, go)


async def test_a_message_in_a_thread_is_acknowledged_there(each):
    await each.start()
    where = in_group(each) | {"thread": 77}
    go = await mid_answer(each, **where)
    waiting = await each.say("and this", **where)
    await until(lambda: each.chat(where["chat"]).reactions == {waiting: "👀"})
    await ends(each, go)


async def test_a_message_that_is_being_answered_or_has_been_gets_none(world, monkeypatch):
    monkeypatch.setattr(reactions, "LONG_TURN_SECONDS", 1)
    await world.start()
    go = asyncio.Event()
    world.model.script = lambda ask: Reply(pieces=[*[go] * (ask.last_user == "slow"), "Done."])
    *_, last = [await world.say(text) for text in ("quick", "quick", "slow", "last")]
    await until(lambda: world.chat().reactions)
    assert list(world.chat().reactions) == [last]
    await ends(world, go)


@pytest.mark.parametrize("fault", [Fault(403, "Forbidden"), Fault(429, retry_after=600)], ids=str)
async def test_a_refused_reaction_holds_up_no_answer(each, fault):
    await each.start()
    each.platform.fault = lambda request: fault if request.kind == "react" else None
    go = await mid_answer(each)
    await each.say("and this")
    await until(lambda: requests(each, "react"))
    await ends(each, go)
    assert each.chat(OWNER).texts == ["First words, then the rest.", "Next answer."]
    assert len(requests(each, "react")) == 1
