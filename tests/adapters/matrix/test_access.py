"""Invitations, pairing, direct chats, and what the operator is told."""

import asyncio
import re

import pytest

from tests.adapters.matrix.talking import Room, eventually
from tests.gateway.chatting import heard
from tests.gateway.cli.shell import printed


async def invited_by(matrix, person, **how):
    return Room(matrix, person, await person.create_room(matrix.platform.bot, **how))


async def test_a_stranger_may_ask_for_pairing_in_a_direct_chat_and_nowhere_else(matrix):
    await matrix.start()
    eve = await matrix.platform.person("Eve")
    await (await invited_by(matrix, eve)).bot_is("leave")
    room = await invited_by(matrix, eve, direct=True, encrypted=True)
    await room.say("let me in")
    code = re.search(r"approve (\w{8})", (await room.sees("This bot is private")).text)[1]
    await printed(matrix, "pairing", "approve", code)
    await matrix.restart()
    await room.ask("hello", "Welcome.")
    assert heard(matrix) == ["hello"]


async def test_without_pairing_only_an_owner_or_a_paired_guest_can_start_a_chat(matrix):
    await matrix.start(platform={"pairing": False})
    bob, eve = [await matrix.platform.person(name) for name in ("Bob", "Eve")]
    pair = "INSERT INTO paired VALUES (?, '', 'guest') RETURNING id"
    await matrix.query(pair, f"matrix:{bob.id}")
    await (await invited_by(matrix, bob, direct=True)).bot_is("join")
    await (await invited_by(matrix, bob)).bot_is("leave")
    await (await invited_by(matrix, eve, direct=True)).bot_is("leave")
    await (await invited_by(matrix, matrix.owner)).bot_is("join")


async def test_a_public_bot_talks_to_anyone_who_is_not_blocked(matrix):
    bob, eve = [await matrix.platform.person(name) for name in ("Bob", "Eve")]
    await matrix.start(platform={"public": True, "blocked_users": [eve.id]})
    await (await invited_by(matrix, eve, direct=True)).bot_is("leave")
    await (await invited_by(matrix, bob, direct=True)).ask("hello", "Welcome.")
    group = await matrix.room(bob)
    await group.say("!block", reply_to=await bob.say(group.id, "spam"))
    await group.sees("Blocked")
    await (await invited_by(matrix, bob, direct=True)).bot_is("leave")


async def test_a_direct_chat_is_started_encrypted_found_again_and_left_when_empty(matrix):
    words = {"builtin": "words", "options": {"words": ["perhaps"], "action": "review"}}
    ann, bob = matrix.owner, await matrix.platform.person("Bob")
    await matrix.start({"agent": {"gates": [words]}}, platform={"allowed_users": [ann.id, bob.id]})
    adapter = matrix.node.services.adapters["matrix"]
    bobs = await matrix.room(by=bob)
    matrix.model.replies("Perhaps so.")
    await bobs.say("is it?")

    async def invitations():
        await ann.sync()
        return list(ann.client.invited_rooms)

    [made] = await eventually(invitations)
    await ann.join(made)

    async def request():
        await ann.sync()  # which may tell of the joined room later than its history does
        shown = await Room(matrix, ann, made).shown() if made in ann.client.rooms else []
        return next((it for it in shown if it.reactions), None)

    review = await eventually(request)
    assert ann.client.rooms[made].encrypted and "Perhaps so." in review.text
    await ann.react(made, review.id, review.reactions[0])
    await bobs.sees("Perhaps so.")
    assert [(await adapter.direct_chat(it.id)).chat for it in (ann, bob)] == [made, bobs.id]

    await bob.client.room_leave(bobs.id)
    bot = await matrix.platform.person(account=await ann.log_in_again(matrix.platform.bot))

    async def has_left():
        return bobs.id not in (await bot.call("GET", "joined_rooms"))["joined_rooms"]

    await eventually(has_left)
    assert (await adapter.direct_chat(bob.id)).chat != bobs.id


@pytest.mark.paced
async def test_the_live_check_passes_within_synapses_default_limits(matrix):
    await matrix.start()
    room = await matrix.room(encrypted=True)
    checking = asyncio.create_task(matrix.sluice("doctor", "--live"))

    async def question():
        return next((it for it in await room.shown() if it.reactions), None)

    asked = await eventually(question, 60)
    await room.person.react(room.id, asked.id, asked.reactions[0])
    status, output, _ = await checking
    assert status == 0 and "A button press arrived" in output, output
    assert all("Too Many" in it for it in matrix.platform.refused)
    matrix.platform.refused.clear()


async def test_setup_connects_it_and_doctor_names_a_bad_token(matrix, monkeypatch):
    monkeypatch.setenv("HERMES_HOME", str(matrix.home / "absent"))
    token, ann = matrix.platform.account["access_token"], matrix.owner.id
    matrix.configure(platform={"token": "", "allowed_users": []})
    output = await printed(matrix, "setup", "matrix", stdin=f"{matrix.url}\n{token}\n{ann}\n")
    assert matrix.platform.bot in output
    await matrix.start()
    await (await matrix.room(encrypted=True)).ask("hello", "Hello.")
    assert "has the key" in await printed(matrix, "doctor")

    await matrix.stop()
    monkeypatch.setenv("MATRIX_BOT_TOKEN", token[::-1])
    assert "Log the bot in again" in await printed(matrix, "doctor", status=1)
