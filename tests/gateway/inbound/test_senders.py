"""Senders and places that are not what they first seem: chats that post, and group DMs."""

import time

import pytest

from tests.fakes.chat import until
from tests.fakes.telegram import BOT
from tests.gateway.chatting import heard, in_group, open_group
from tests.gateway.world import OWNER, STRANGER

STAND_IN = {"id": 1087968824, "is_bot": True, "first_name": "Group"}
CHANNEL, GROUP_DM = -1001000000002, 555


def as_the_group(world):
    chat = {"id": world.platform.group, "type": "supergroup", "title": "Allotments"}
    return {"sender_chat": chat, "from": STAND_IN, **in_group(world)}


async def test_an_anonymous_admin_is_a_guest_and_never_an_owner(world):
    await world.start(platform=open_group(world))
    await world.ask("hello", author_signature="Chair", **as_the_group(world))
    assert (heard(world), world.model.asks[0].tools) == (["[Allotments (Chair)] hello"], [])
    assert "Only an owner" in (await world.ask("/reload", **as_the_group(world)))[0]


async def test_an_anonymous_admin_elsewhere_and_a_copied_post_are_not_answered(world):
    await world.start(platform={"allowed_chats": [-5], "free_chats": [-5]})
    await world.say("hello", **as_the_group(world))
    await world.say("news", **as_the_group(world) | {"chat": -5}, is_automatic_forward=True)
    await world.ask("/status")
    assert await world.query("SELECT * FROM inbox") == world.model.asks == []


async def test_a_mention_in_an_admitted_channel_is_a_guests_message(world):
    await world.start(platform={"allowed_chats": [CHANNEL]})
    chat, name = {"id": CHANNEL, "type": "channel", "title": "News"}, f"@{BOT['username']}"
    post = {"date": int(time.time()), "chat": chat, "sender_chat": chat}
    mention = [{"type": "mention", "offset": 0, "length": len(name)}]
    world.platform.push({"channel_post": post | {"message_id": 1, "text": "Rain today."}})
    call = {"message_id": 2, "text": f"{name} sum up", "entities": mention}
    world.platform.push({"channel_post": post | call})
    await world.sees("ready", CHANNEL)
    assert (heard(world), world.model.asks[0].tools) == (["[News] sum up"], [])


@pytest.mark.parametrize("told", [{}, {"channel_type": 3}], ids=["looked up", "in the event"])
async def test_a_discord_group_dm_is_a_group_and_gets_no_pairing_code(make_world, told):
    world = await (await make_world("discord")).start()
    world.platform.group_dms.add(GROUP_DM)
    await world.say("let me in", STRANGER, chat=GROUP_DM, mention=True, **told)
    await world.platform.slash(STRANGER, "help", chat=GROUP_DM)
    await world.say("just talking", OWNER, chat=GROUP_DM, **told)
    await world.ask("hello", chat=GROUP_DM, mention=True, **told)
    await until(lambda: any(it.kind == "defer" for it in world.platform.requests))
    assert (world.chat(GROUP_DM).texts, heard(world)) == (["ready"], ["[User101] hello"])
    assert await world.query("SELECT * FROM pairing_codes") == []
