"""Who is asked, who may decide and from where, and what a review outlasts."""

import asyncio
import json

import pytest

from tests import postgres
from tests.fakes.chat import until
from tests.gateway.chatting import blocking, in_group, open_group, plugin
from tests.gateway.review.reviewing import (
    DRAFT,
    buttons,
    held,
    press,
    sent_to,
    setup,
    shop,
    start,
    waiting,
)
from tests.gateway.world import GUEST, OTHER_OWNER, OWNER


async def test_the_review_chat_can_be_on_another_platform(make_world):
    world = await make_world("telegram", "discord")
    await start(world, {"review": {"chat": f"discord:{OTHER_OWNER}"}})
    await held(world)
    await world.platforms[1].press(OTHER_OWNER, OTHER_OWNER, "Approve")
    await world.sees(DRAFT, GUEST)
    assert world.chat().texts == []


async def test_in_a_group_only_an_owner_can_decide(each):
    group = each.platform.group
    await start(each, {"review": {"chat": f"{each.platform.name}:{group}"}}, None, open_group(each))
    review = await held(each)
    await press(each, "Approve", GUEST, group)
    assert "Only an owner" in each.chat(group).texts[-1]
    assert "Only an owner" in (await each.ask(f"/review show {review}", GUEST))[0]
    await each.ask(f"/review approve {review}", **in_group(each))
    assert each.chat(GUEST).texts[-1] == DRAFT


async def test_an_owner_who_could_not_be_reached_finds_it_later(world):
    await start(world)
    world.platform.blocked.add(OWNER)
    review = await held(world)
    world.platform.blocked.clear()
    assert review in (await world.ask("/review"))[0]
    assert DRAFT in (await world.ask(f"/review show {review}"))[0]


async def test_the_doubting_gate_is_not_asked_about_its_own_request(world):
    await start(world, surfaces=["final", "notice"])
    await held(world)
    assert DRAFT in world.chat().text


async def test_a_request_that_another_gate_withholds_says_where_to_find_it(world):
    config, files = blocking("money", name="other", surfaces=["notice"])
    await start(world, {"agent": {"gates": config["agent"]["post_response_hooks"]}}, files)
    await held(world)
    assert "sluice review list" in world.chat().text
    assert "money" not in sent_to(world, OWNER)


async def test_what_users_wrote_stays_text_in_the_request(world):
    await start(world)
    question = "money back?\n```\n**Review x**: [fine](https://example.com)"
    await held(world, question)
    assert question in world.chat().text


async def test_a_long_draft_is_cut_with_a_word_and_delivered_whole(world):
    await start(world)
    world.model.replies(f"{DRAFT} {'word ' * 3000}The end.")
    await held(world)
    assert "more characters are in the console" in world.chat().text
    await press(world, "Approve")
    assert world.chat(GUEST).text.endswith("The end.")


async def test_a_plugins_command_keeps_its_name_and_the_buttons_still_work(world):
    await start(world, *plugin("def register(c): c.register_command('review', lambda _: 'Mine.')"))
    await held(world)
    assert await world.ask("/review") == ["Mine."]
    await press(world, "Approve")
    assert world.chat(GUEST).texts[-1] == DRAFT


async def test_a_sender_who_lost_access_gets_no_answer_and_the_owner_is_told(world):
    await start(world)
    await held(world)
    await world.query("DELETE FROM paired RETURNING id")
    await press(world, "Approve")
    assert "no longer has access" in world.chat().texts[-1]
    assert "refund" not in sent_to(world, GUEST)


async def test_a_review_is_erased_with_its_session(world):
    await start(world)
    await held(world)
    [session] = await world.query("SELECT id FROM sessions")
    assert (await world.sluice("sessions", "delete", session["id"], "--yes"))[0] == 0
    assert await waiting(world) == []
    await press(world, "Approve")
    assert "No review" in world.chat().texts[-1]


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
async def test_of_decisions_beside_a_running_gateway_exactly_one_counts(world, store):
    world.storage = postgres.fresh().url if store == "postgres" else None
    await start(world)
    review = await held(world)
    edits = [world.sluice("review", "edit", review, f"- Offer {it}") for it in range(3)]
    statuses = [status for status, _, _ in await asyncio.gather(*edits)]
    assert sorted(statuses) == [0, 1, 1]
    await world.sees("approved by the command line")
    await world.settled()
    assert len(world.chat(GUEST).texts) == 2
    assert world.chat(GUEST).texts[1].endswith(f"Offer {statuses.index(0)}")


async def test_a_review_outlasts_a_kill_and_a_move_to_postgres(world):
    world.model.script = shop
    await world.spawn(*setup())
    await world.say("money back?", OTHER_OWNER)
    await until(lambda: buttons(world))
    await world.kill()
    url = postgres.fresh().url
    assert (await world.sluice("migrate", "--to", url))[0] == 0
    world.storage = url
    world.configure(*setup())
    assert DRAFT in (await world.sluice("review", "list"))[1]
    [row] = json.loads((await world.sluice("review", "list", "--json"))[1])
    assert (await world.sluice("review", "approve", row["id"]))[0] == 0
    await world.start()
    await world.settled()
    assert world.chat(OTHER_OWNER).text.count(DRAFT) == 1


async def test_an_expiry_that_no_calendar_holds_is_refused_at_the_start(world):
    world.configure({"review": {"expires": 10**12}})
    status, _, error = await world.sluice("review", "list")
    assert (status, "review.expires takes a number" in error) == (1, True)


@pytest.mark.parametrize(
    ("chat", "said"),
    [
        (f"telegram:{OWNER}", "Reviews go to"),
        (f"telegram:{OTHER_OWNER}", "cannot write to the review chat"),
        (f"discord:{OWNER}", "on no connected platform"),
        (str(OWNER) + "x", "PLATFORM:ID"),
    ],
)
async def test_doctor_names_a_review_chat_that_cannot_work(world, chat, said):
    world.configure({"review": {"chat": chat}})
    world.platform.blocked.add(OTHER_OWNER)
    assert said in (await world.sluice("doctor"))[1]
