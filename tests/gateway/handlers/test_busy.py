"""Messages that arrive during a turn, and those that arrive in parts."""

import asyncio
from unittest import mock

import pytest

from adapters.base import IntakeError
from adapters.types import Inbound, Place
from gateway.inbound.intake import RouteIntake
from gateway.store.database import StoreError
from tests.adapters.bots import on
from tests.fakes.chat import Fault, until
from tests.fakes.model import Reply
from tests.gateway.chatting import ECHO, TOOLS, ends, heard, mid_answer, requests
from tests.gateway.handlers.scheduling import HOUR, add
from tests.gateway.world import GUEST, OWNER

PHOTO = ("photo.jpg", "image/jpeg", b"\xff\xd8\xff a photo")


@pytest.fixture(autouse=True)
def _short_gathering(monkeypatch):
    monkeypatch.setattr("gateway.inbound.queueing.GATHER_SECONDS", 0.2)


async def queued(world, count):
    async with asyncio.timeout(20):
        while len(await world.query("SELECT 1 FROM inbox")) < count:  # noqa: ASYNC110
            await asyncio.sleep(0.005)


def images(ask):
    return str(ask.messages).count("data:image/jpeg")


async def test_by_default_a_message_waits_for_the_running_turn(each):
    go = await mid_answer(await each.start())
    await each.say("next")
    await queued(each, 2)
    await ends(each, go)
    assert each.chat().texts == ["First words, then the rest.", "Next answer."]


async def test_steering_joins_the_running_turn_after_its_tools(world):
    await world.start(files=TOOLS, platform={"busy": "steer", "progress": "off"})
    go = asyncio.Event()
    world.model.replies(Reply(pieces=[go], calls=ECHO), "In blue.")
    await world.say("paint it")
    await world.say("make it blue")
    await queued(world, 2)
    await ends(world, go)
    assert [it["role"] for it in world.model.asks[1].messages] == [
        "user",
        "assistant",
        "tool",
        "user",
    ]
    assert heard(world) == ["paint it", "make it blue"]
    assert world.chat().texts == ["In blue."]


async def test_steering_that_comes_too_late_gets_a_turn_of_its_own(world):
    go = await mid_answer(await world.start(platform={"busy": "steer"}))
    await world.say("next")
    await queued(world, 2)
    await ends(world, go)
    assert world.chat().texts == ["First words, then the rest.", "Next answer."]


async def test_a_message_does_not_steer_a_job_that_may_end_in_silence(world):
    await world.start(files=TOOLS, platform={"busy": "steer", "progress": "off"})
    await add(world, "in 1h", "look for news", agent=True)
    go = asyncio.Event()
    world.model.replies(Reply(pieces=[go], calls=ECHO), "NO_REPLY", "Hello to you.")
    world.clock.skip(HOUR)
    await until(lambda: "look for news" in heard(world)[-1])
    await world.say("hello")
    await queued(world, 2)
    await ends(world, go)
    assert world.chat().texts[-1] == "Hello to you."


async def test_an_interruption_keeps_what_was_seen_and_both_messages(each):
    go = await mid_answer(await each.start(platform={"busy": "interrupt"}))
    await each.say("no, this")
    await each.sees("Next answer.")
    await ends(each, go)
    assert each.chat().texts == ["First words,", "Next answer."]
    said = [it["content"].strip() for it in each.model.asks[-1].messages]
    assert said == ["hello", "First words,", "no, this"]


async def test_an_interruption_does_not_drop_a_photo_that_is_still_downloading(each):
    await each.start(platform={"busy": "interrupt"})
    each.platform.fault = on("download", Fault(200, hang=0.2))
    await each.say("", file=PHOTO)
    await until(lambda: requests(each, "download"))
    await each.ask("what is it?")
    assert images(each.model.asks[-1]) == 1
    assert "what is it?" in each.model.asks[-1].last_user


@pytest.mark.parametrize("busy", ["steer", "interrupt"])
async def test_a_guest_neither_steers_nor_interrupts_an_owners_turn(world, busy):
    group = world.platform.group
    shared = {"allowed_chats": [group], "shared_session": True, "busy": busy, "progress": "off"}
    await world.start(files=TOOLS, platform=shared)
    go = asyncio.Event()
    world.model.replies(Reply(pieces=[go], calls=ECHO), "For the owner.", "For the guest.")
    await world.say("work", chat=group, mention=True)
    await world.say("me too", GUEST, chat=group, mention=True)
    await queued(world, 2)
    await ends(world, go)
    assert heard(world) == ["[User101] work", "[User101] work", "[User201] me too"]
    assert world.chat(group).texts == ["For the owner.", "For the guest."]


@pytest.mark.parametrize("captioned", [0, 2])
@pytest.mark.parametrize("in_group", [False, True])
async def test_an_album_is_one_turn_whichever_part_has_the_caption(world, in_group, captioned):
    await world.start()
    chat = world.platform.group if in_group else None
    for part in range(3):
        text, mention = ("compare", in_group) if part == captioned else ("", False)
        await world.say(text, chat=chat, mention=mention, file=PHOTO, media_group_id="a")
    await until(lambda: world.model.asks)
    await world.settled()
    [ask] = world.model.asks
    assert (images(ask), "compare" in ask.last_user) == (3, True)


@pytest.mark.parametrize("in_group", [False, True])
async def test_a_message_that_the_client_split_is_one_turn(world, in_group):
    await world.start()
    chat = world.platform.group if in_group else None
    await world.say("a" * 4000, chat=chat, mention=in_group)
    await world.say("b" * 4000, chat=chat)
    await world.ask("the end", chat=chat)
    [text] = heard(world)
    assert text.endswith(f"{'a' * 4000}\n{'b' * 4000}\nthe end")


async def test_an_ordinary_message_does_not_wait_for_more(each, monkeypatch):
    monkeypatch.setattr("gateway.inbound.queueing.GATHER_SECONDS", 3600)
    assert await (await each.start()).ask("hello") == ["ready"]


async def test_a_backlog_does_not_join_messages_that_were_written_apart(world):
    earlier = int(world.clock.now()) - 600
    await world.say("a" * 4000, date=earlier)
    await world.say("something else")
    await world.start()
    await world.sees("ready", times=2)
    assert heard(world) == ["a" * 4000, "something else"]


async def test_a_batch_that_the_store_refused_keeps_its_order_when_it_comes_again(world):
    await world.start()
    intake = RouteIntake(world.node.services, "telegram")
    common = {"place": Place(str(OWNER)), "sender": str(OWNER), "at": world.clock.now()}
    batch = [
        Inbound(id="1", text="first", **common),
        Inbound(id="2", text="second", more_follows=True, **common),
    ]
    with (
        mock.patch.object(world.node.services.db, "write", side_effect=StoreError("locked")),
        pytest.raises(IntakeError),
    ):
        await intake.accept(batch)
    await intake.accept(batch)
    await until(lambda: len(world.model.asks) == 2)
    assert [ask.last_user for ask in world.model.asks] == ["first", "second"]
