"""What is for one person reaches them, and them alone, whatever became of their rooms."""

import pytest

from tests.adapters.matrix.talking import Room, eventually
from tests.gateway.cli.shell import printed

DOUBTING = {"builtin": "words", "options": {"words": ["perhaps"], "action": "review"}}


async def send(matrix, person, text):
    await printed(matrix, "send", f"matrix:{person.id}", text)
    await matrix.settled()


async def joins_the_bots_room(matrix, person):
    async def invitations():
        await person.sync()
        return list(person.client.invited_rooms)

    [made] = await eventually(invitations)
    await person.join(made)
    return Room(matrix, person, made)


async def left(matrix, room):
    await room.person.client.room_leave(room.id)
    return await matrix.room()


async def upgraded(matrix, room):
    answer = await room.person.call("POST", f"rooms/{room.id}/upgrade", {"new_version": "12"})
    new = Room(matrix, room.person, answer["replacement_room"])
    await room.person.client.room_invite(new.id, matrix.platform.bot)
    await new.bot_is("join")
    return new


@pytest.mark.parametrize("change", [left, upgraded])
async def test_a_post_follows_its_person_to_their_next_direct_chat(matrix, change):
    await matrix.start()
    old = await matrix.room()
    await old.ask("hello", "Hello.")
    new = await change(matrix, old)
    await send(matrix, matrix.owner, "The backup is done.")
    assert await new.texts() == ["The backup is done."]


async def test_a_review_stays_out_of_a_direct_chat_that_has_gained_a_member(matrix):
    ann, bob, eve = matrix.owner, *[await matrix.platform.person(it) for it in ("Bob", "Eve")]
    await matrix.start({"agent": {"gates": [DOUBTING]}}, platform={"public": True})
    anns, bobs = await matrix.room(), await matrix.room(by=bob)
    await anns.ask("hello", "Hello.")
    await ann.client.room_invite(anns.id, eve.id)
    matrix.model.replies("Perhaps so.")
    await bobs.say("is it?")
    await (await joins_the_bots_room(matrix, ann)).sees("Perhaps so.")
    assert await anns.texts() == ["Hello."]


async def test_a_room_of_two_that_is_not_marked_direct_serves_unless_it_is_a_listed_group(matrix):
    ann, bob, bot = matrix.owner, await matrix.platform.person("Bob"), matrix.platform.bot
    anns, bobs = [Room(matrix, it, await it.create_room(bot)) for it in (ann, bob)]
    await matrix.start(platform={"allowed_chats": [bobs.id]})
    for room in (anns, bobs):
        await room.bot_is("join")
    await send(matrix, ann, "For Ann.")
    await send(matrix, bob, "For Bob, who has never written.")
    assert (await anns.texts(), await bobs.texts()) == (["For Ann."], [])
    await (await joins_the_bots_room(matrix, bob)).sees("For Bob")
