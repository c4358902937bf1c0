"""Downtime, lost answers from the server, and the keys of encrypted rooms."""

import shutil
import time

import pytest

from adapters.matrix import feed
from gateway.store.arrivals import move_cursor
from gateway.store.opening import open_store
from tests.adapters.bots import on
from tests.adapters.matrix.people import ENCRYPTION
from tests.adapters.matrix.talking import Room
from tests.fakes.chat import Fault, until
from tests.gateway.chatting import echo, heard, requests
from tests.postgres import postgres  # noqa: F401

NO_KEY = "encryption key has not reached me"


async def test_a_gap_is_filled_in_order_and_nothing_is_answered_twice(matrix, monkeypatch):
    monkeypatch.setitem(feed.TIMELINES["room"], "timeline", {"limit": 2})
    monkeypatch.setattr(feed, "PAGE", 2)
    await matrix.start(platform={"streaming": False})
    room = await matrix.room()
    matrix.model.script = echo
    await room.say("m0")
    await room.sees("re m0")
    await matrix.stop()
    await room.say("m1")
    for number in range(5):
        await room.person.send(room.id, {"number": number}, "org.example.noise")
    await room.say("m2")
    await matrix.start()
    await room.sees("re m2")
    await matrix.restart()
    await room.say("m3")
    await room.sees("re m3")
    assert await room.texts() == [f"re m{number}" for number in range(4)]


async def test_an_invitation_and_its_messages_wait_through_downtime(matrix):
    await matrix.start()
    await matrix.stop()
    ann, matrix.model.script = matrix.owner, echo
    made = await ann.create_room(matrix.platform.bot, encrypted=True, direct=True)
    await (room := Room(matrix, ann, made)).say("early")
    matrix.platform.fault = on("join", Fault(503), 1000)
    await matrix.start()
    await room.say("later")
    await until(lambda: requests(matrix, "join"))
    await matrix.stop()
    matrix.platform.fault = lambda request: None
    await matrix.start()
    await room.sees("re later")
    assert await room.texts() == ["re early", "re later"]


@pytest.mark.parametrize("token", [None, "from-another-server"])
async def test_a_first_start_answers_only_what_came_after_the_bots_last_message(matrix, token):
    if token:
        async with open_store(matrix.home, None) as db:
            await db.write(move_cursor, "matrix", f"sync:{matrix.platform.bot}", token, time.time())
    earlier_bot = await matrix.platform.person(
        account=await matrix.owner.log_in_again(matrix.platform.bot)
    )
    room = Room(matrix, matrix.owner, await matrix.owner.create_room(matrix.platform.bot))
    await earlier_bot.join(room.id)
    await room.say("old")
    await earlier_bot.say(room.id, "Answered long ago.")
    await room.say("waiting")
    matrix.model.script = echo
    await matrix.start()
    await room.sees("re waiting")
    assert heard(matrix) == ["waiting"]
    assert not token or matrix.platform.refused.pop()


@pytest.mark.parametrize("moment", ["keys/upload", "sendToDevice"])
async def test_keys_survive_a_kill_just_after_the_server_has_taken_some(matrix, moment):
    matrix.model.script = echo
    matrix.platform.fault = on(moment, Fault(hang=60, after=True))
    matrix.configure()
    await matrix.launch()
    await until(lambda: any(it.status for it in requests(matrix, "keys/upload")), 60)
    made = await matrix.owner.create_room(matrix.platform.bot, encrypted=True, direct=True)
    await (room := Room(matrix, matrix.owner, made)).say("one")
    await until(lambda: any(it.status for it in requests(matrix, moment)))
    await matrix.kill()
    await room.say("two")
    await matrix.spawn()
    await room.sees("re two")
    assert await room.texts() == ["re one", "re two"]


async def test_keys_that_come_in_pages_after_downtime_are_waited_for(matrix):
    await matrix.start()
    room, bot = await matrix.room(encrypted=True), matrix.platform.bot
    await matrix.stop()
    for number in range(105):  # the server hands over 100 at a time
        noise = {"messages": {bot: {"*": {"number": number}}}}
        await room.person.call("PUT", f"sendToDevice/m.room.encrypted/{number}", noise)
    await room.say("hello")
    matrix.model.script = echo
    await matrix.start()
    await room.sees("re hello")


async def test_lost_keys_are_named_and_a_new_device_says_what_it_cannot_read(matrix, monkeypatch):
    monkeypatch.setattr(feed, "KEY_SECONDS", 0)
    await matrix.start()
    room = await matrix.room(encrypted=True)
    await room.ask("one", "One.")
    await matrix.stop()
    shutil.rmtree(matrix.home / "platforms")
    await room.say("for the old device")
    matrix.platform.requests.clear()
    await matrix.enter()
    status = matrix.node.platforms
    await until(lambda: "matrix" in status and "keys that are not in" in status["matrix"].trouble)
    assert not requests(matrix, "sync", "keys/upload")
    await matrix.stop()

    matrix.platform.account = await matrix.owner.log_in_again(matrix.platform.bot)
    matrix.configure()
    await matrix.start()
    await room.sees(NO_KEY)
    await room.ask("two", "Two.")
    assert heard(matrix) == ["one", "two"]


async def test_a_node_without_the_keys_leaves_matrix_to_one_that_has_them(matrix, postgres):  # noqa: F811
    matrix.storage, keys, aside = postgres.url, matrix.home / "platforms", matrix.home / "aside"
    await matrix.start()
    room = await matrix.room(encrypted=True)
    await matrix.stop()
    keys.rename(aside)
    await matrix.enter()
    status = matrix.node.platforms
    await until(lambda: "matrix" in status and status["matrix"].failed)
    shutil.rmtree(keys)
    aside.rename(keys)
    await matrix.spawn()
    await room.ask("hello", "Hello.")


async def test_a_rooms_key_follows_its_members_and_their_devices(matrix):
    await matrix.start()
    bob, bot = await matrix.platform.person("Bob"), matrix.platform.bot
    room = await matrix.room(bob)
    await room.ask("plain", "One.", mention=bot)
    await room.person.call("PUT", f"rooms/{room.id}/state/m.room.encryption", ENCRYPTION["content"])
    await room.ask("secret", "Two.", mention=bot)
    assert (await Room(matrix, bob, room.id).texts())[-1] == "Two."
    assert not [it for it in requests(matrix, "send") if "Two." in it.raw]

    phone = await matrix.platform.person(account=await room.person.log_in_again())
    await Room(matrix, phone, room.id).ask("from my phone", "Three.", mention=bot)
    await bob.client.room_leave(room.id)
    await room.ask("without Bob", "Four.")
    await bob.sync()
    wire = await room.person.wire(room.id)
    sessions = [it["content"].get("session_id") for it in wire if it["sender"] == bot]
    bobs_keys = {it.id for it in bob.client.olm.inbound_group_store}
    assert sessions[-1] not in bobs_keys and bobs_keys & set(sessions)
