"""A preview that a gate blocks is taken back while the model is still writing."""

import asyncio

import pytest

from tests.adapters.bots import on
from tests.fakes.chat import Fault, until
from tests.fakes.model import Reply
from tests.gateway.chatting import blocking, ends, requests, shows, without_drafts
from tests.gateway.world import OWNER

GATE = blocking("BLUEBIRD", stream="sentence")


async def blocked_mid_stream(world, chat=OWNER):
    """Wait until a blocked preview has gone. The stream stays open until the result is set."""
    block, finish = asyncio.Event(), asyncio.Event()
    pieces = ["One sentence. ", "It ", block, "is BLUEBIRD. ", "And ", finish, "so on."]
    world.model.replies(Reply(pieces=pieces))
    await world.say("hello", chat=chat, mention=chat != OWNER)
    await shows(world, "One sentence.", chat)
    block.set()
    shown = world.chat(chat)
    await until(lambda: "One sentence" not in " ".join([*shown.texts, *shown.drafts.values()]))
    assert shown.texts == []
    return finish


@pytest.mark.parametrize("in_group", [False, True])
async def test_a_blocked_preview_goes_before_the_stream_ends(each, in_group):
    chat = each.platform.group if in_group else OWNER
    await ends(each, await blocked_mid_stream(await each.start(*GATE), chat))
    assert each.chat(chat).texts == ["No."]
    assert not any("BLUEBIRD" in it.raw for it in each.platform.requests)


async def test_taking_a_draft_back_is_tried_again_after_a_failure(world):
    await world.start(*GATE)
    outage = on("draft", Fault(502))
    world.platform.fault = lambda it: outage(it) if world.chat().drafts else None
    await ends(world, await blocked_mid_stream(world))
    assert [it.status for it in requests(world, "draft")] == [200, 502, 200]
    assert world.chat().texts == ["No."]


async def test_a_server_without_drafts_is_not_asked_to_withdraw_one(world):
    await without_drafts(world).start(*GATE)
    await ends(world, await blocked_mid_stream(world))
    calls = requests(world, "draft", "send", "delete")
    assert [it.kind for it in calls] == ["draft", "send", "delete", "send"]


@pytest.mark.parametrize("arrived", [True, False])
async def test_a_preview_whose_send_was_in_doubt_is_withdrawn_too(make_world, arrived):
    world, broken = await make_world("discord"), asyncio.Event()
    await world.start()
    world.platform.fault = on("send", Fault(drop=True, after=arrived))
    world.model.replies(Reply(pieces=["A false start ", broken], broken="eof"), "The answer.")
    await world.say("hello")
    await until(lambda: requests(world, "send"))
    await ends(world, broken)
    assert world.chat().texts == ["The answer."]
