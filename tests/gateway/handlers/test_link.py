"""Linked accounts share what is a person's, only by the will of both, and gain no rights."""

import asyncio

import pytest

from gateway.store import pairing
from tests.fakes.shapes import forward
from tests.gateway.chatting import in_group, use
from tests.gateway.either_store import storage  # noqa: F401
from tests.gateway.linking import get_code, link, on
from tests.gateway.review.reviewing import admit_guest, press
from tests.gateway.world import GUEST, OTHER_OWNER, OWNER, STRANGER

THIRD = 103
BUSY = {"limits": {"messages_per_minute": 1000}}
THREE_OWNERS = {"allowed_users": [OWNER, OTHER_OWNER, THIRD]}


async def linked(world):
    return {row["id"] for row in await world.query("SELECT id FROM links")}


async def known(world, user=OWNER):
    """Return which of the things that `live_a_little` leaves this account reaches."""
    await world.ask("/new", user)
    found = await use(world, "memory", user, action="search", text="landlord")
    reached = {
        "past": "Okafor" in found,
        "notes": "rhubarb" in world.model.asks[-1].system,
        "zone": "Asia/Tokyo" in world.model.asks[-1].time_lines[-1],
        "jobs": "ferns" in (await world.ask("/cron list", user))[0],
    }
    return {name for name, is_reached in reached.items() if is_reached}


async def live_a_little(world):
    await world.ask("My landlord is Okafor.")
    await world.ask("/timezone tokyo")
    await use(world, "memory", action="save", text="Likes rhubarb")
    await use(world, "schedule", action="add", when="every 2h", text="Water the ferns.")


ALL = {"past", "notes", "zone", "jobs"}


@pytest.mark.parametrize(
    ("first", "second", "storage"),
    [("telegram", "discord", "sqlite"), ("discord", "telegram", "postgres")],
    indirect=["storage"],
)
async def test_all_follows_the_person_until_it_is_undone(make_world, storage, first, second):  # noqa: F811
    world = await make_world(first, second)
    world.storage = storage
    await world.start(BUSY)
    await live_a_little(world)
    code = await get_code(world)
    [question] = await on(world, second).ask(f"/link {code.lower()}")
    assert f"{first}:{OWNER}" in question and f"User{OWNER}" in question
    assert f"{second}:{OWNER}" in on(world, first).chat().texts[-1]
    await press(on(world, second), "Confirm")
    assert await linked(world) == set()
    await press(on(world, first), "Confirm")
    await world.restart()
    assert await known(on(world, second)) == ALL
    assert await known(world, OTHER_OWNER) == set()
    await use(world, "memory", action="save", text="Plays the oboe")

    await world.ask("/link undo")
    assert await known(world) == set()
    assert "oboe" in world.model.asks[-1].system
    assert "no longer linked" in on(world, first).chat().texts[-1]
    assert await known(world) == ALL
    assert "oboe" not in world.model.asks[-1].system


async def test_either_account_changes_the_zone_and_the_jobs_of_both(world):
    await world.start(BUSY)
    await live_a_little(world)
    await link(world)
    await world.ask("/timezone oslo", OTHER_OWNER)
    assert "Europe/Oslo" in (await world.ask("/timezone"))[0]
    await world.ask("/cron remove 1", OTHER_OWNER)
    assert "ferns" not in (await world.ask("/cron list"))[0]


async def test_a_conversation_under_way_gets_the_other_account_s_new_notes_and_files(world):
    await world.start(BUSY)
    await link(world)
    await world.ask("hello", OTHER_OWNER)
    await use(world, "memory", action="save", text="Likes rhubarb")
    await world.ask("read", file=("lease.txt", "text/plain", b"The deposit is 900 crowns."))
    assert "900 crowns" in await use(world, "search_documents", OTHER_OWNER, query="deposit")
    assert "rhubarb" in world.model.asks[-1].system
    await world.ask("/link undo")
    assert "900 crowns" not in await use(world, "search_documents", OTHER_OWNER, query="deposit")
    assert "rhubarb" not in world.model.asks[-1].system


async def test_a_group_learns_nothing_from_a_link(world):
    await world.start(BUSY)
    await live_a_little(world)
    await link(world)
    how = in_group(world)
    assert "Okafor" not in await use(
        world, "memory", OTHER_OWNER, how, action="search", text="landlord"
    )
    assert "rhubarb" not in world.model.asks[-1].system
    assert "ferns" not in (await world.ask("/cron list", OTHER_OWNER, **how))[0]


async def test_a_code_works_once_for_ten_minutes_and_only_the_newest(world):
    await world.start(BUSY, platform=THREE_OWNERS)

    async def is_refused(code, user=OTHER_OWNER):
        return "wrong, used or expired" in (await world.ask(f"/link {code}", user))[0]

    replaced, code = await get_code(world), await get_code(world)
    assert await is_refused(replaced) and await is_refused("A" * 12) and await is_refused("%")
    assert "own code" in (await world.ask(f"/link {code}"))[0]
    assert "send the code first" in (await world.ask("/link confirm"))[0]
    assert not await is_refused(code)
    assert await is_refused(code, THIRD)
    assert "No such request" in (await world.ask(f"/link confirm {code}", THIRD))[0]
    await world.ask("/link confirm")
    world.clock.skip(601)
    assert "No such request" in (await world.ask("/link confirm", OTHER_OWNER))[0]
    code = await get_code(world)
    world.clock.skip(601)
    assert await is_refused(code)
    assert await linked(world) == set()


async def test_a_code_counts_neither_in_a_group_nor_in_a_forward(each):
    await each.start()
    assert "only in a private chat" in (await each.ask("/link", **in_group(each)))[0]
    code = await get_code(each)
    await forward(each.platform, OTHER_OWNER, STRANGER, f"/link {code}")
    await each.sees("ready", OTHER_OWNER)
    assert len(await each.query("SELECT 1 FROM link_requests")) == 1
    await each.ask(f"/link {code}", OTHER_OWNER, **in_group(each))
    assert "wrong, used or expired" in (await each.ask(f"/link {code}", OTHER_OWNER))[0]


async def test_either_side_cancels_and_an_old_button_confirms_no_later_request(world):
    await world.start(platform=THREE_OWNERS)
    old = await get_code(world)
    await world.ask(f"/link {old}", THIRD)
    await world.ask("/link confirm", THIRD)
    await press(world, "Cancel")
    assert "cancelled" in world.chat(THIRD).texts[-1]
    await world.ask(f"/link {await get_code(world)}", OTHER_OWNER)
    await world.ask("/link confirm", OTHER_OWNER)
    assert "No such request" in (await world.ask(f"/link confirm {old}"))[0]
    assert await linked(world) == set()


async def test_confirmations_at_the_same_moment_link_once(make_world, storage):  # noqa: F811
    world = await make_world("telegram", "discord")
    world.storage = storage
    await world.start()
    code = await get_code(world)
    await on(world, "discord").ask(f"/link {code}")
    await asyncio.gather(*(it.say(OWNER, "/link confirm") for it in world.platforms))
    await world.sees("is linked with")
    await world.settled()
    assert [it.chats[OWNER].text.count("is linked with") for it in world.platforms] == [1, 1]


async def test_roles_must_be_equal_until_the_last_confirmation(world):
    await world.start()
    await admit_guest(world)
    assert "same role" in (await world.ask(f"/link {await get_code(world)}", GUEST))[0]
    assert "same role" in (await world.ask(f"/link {await get_code(world, GUEST)}"))[0]
    await world.query("UPDATE paired SET role = 'owner' RETURNING id")
    await world.ask(f"/link {await get_code(world)}", GUEST)
    await world.ask("/link confirm", GUEST)
    await world.query("UPDATE paired SET role = 'guest' RETURNING id")
    assert "same role" in (await world.ask("/link confirm"))[0]
    assert await linked(world) == set()


async def test_a_link_is_paused_while_the_roles_differ(world):
    await world.start(BUSY | {"agent": {"guest_toolsets": ["memory"]}})
    await admit_guest(world)
    await live_a_little(world)
    await world.query("UPDATE paired SET role = 'owner' RETURNING id")
    await link(world, OWNER, GUEST)
    await world.query("UPDATE paired SET role = 'guest' RETURNING id")
    assert await known(world, GUEST) == set()
    assert "Only an owner" in (await world.ask("/model", GUEST))[0]
    assert "Only an owner" in (await world.ask(f"/link undo telegram:{OWNER}", GUEST))[0]
    assert "paused" in (await world.ask("/link status"))[0]
    await world.query("UPDATE paired SET role = 'owner' RETURNING id")
    assert await known(world, GUEST) == ALL

    await world.node.services.db.write(pairing.revoke, f"telegram:{GUEST}")
    assert "is private" in (await world.ask("hello", GUEST))[0]
    await world.ask(f"/link undo telegram:{GUEST}")
    assert await linked(world) == set()


async def test_neither_linking_nor_undoing_resets_a_limit(world):
    await world.start({"limits": {"user_tokens_per_day": 1}})
    for user in (OWNER, OTHER_OWNER):
        await world.ask("hello", user)
    for change in (link(world), world.ask("/link undo")):
        await change
        for user in (OWNER, OTHER_OWNER):
            assert "limit of 1 tokens" in (await world.ask("hello", user))[0]


async def test_a_third_account_is_shown_all_others_and_the_rest_stay_linked(world):
    await world.start(BUSY, platform=THREE_OWNERS)
    await live_a_little(world)
    await link(world)
    assert "already" in (await world.ask(f"/link {await get_code(world)}", OTHER_OWNER))[0]
    await link(world, THIRD, OTHER_OWNER)
    assert f"telegram:{OWNER}" in world.chat(THIRD).texts[1]
    assert f"telegram:{THIRD}" in world.chat().texts[-1]
    await world.ask("/link undo", OTHER_OWNER)
    assert await known(world, THIRD) == ALL
    assert await known(world, OTHER_OWNER) == set()


async def test_nobody_is_linked_who_was_not_named_in_the_question(world):
    await world.start(BUSY, platform=THREE_OWNERS)
    await link(world)
    await world.ask(f"/link {await get_code(world)}", THIRD)
    await world.ask("/link undo", OTHER_OWNER)
    assert "have changed" in (await world.ask("/link confirm", THIRD))[0]
