"""A doubted message reaches the model only as an owner has approved it."""

import asyncio

from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.fakes.shapes import edit
from tests.gateway.chatting import ECHO, TOOLS, Cast, heard, verdict
from tests.gateway.review.reviewing import WAIT, held, press, shop, start, waiting
from tests.gateway.world import GUEST, OTHER_OWNER

ON_MESSAGES = {"surfaces": ["message"]}


def reached_the_model(world, text):
    return text in str([ask.body for ask in world.model.asks])


async def test_an_approved_message_is_answered_without_a_second_review(each):
    await start(each, **ON_MESSAGES)
    await held(each, "a refund please")
    assert await each.ask("hello", GUEST) == ["re hello"]
    assert not reached_the_model(each, "refund")
    assert "a refund please" in each.chat().text
    await press(each, "Approve")
    assert each.chat(GUEST).texts == [WAIT, "re hello", "re a refund please"]
    assert await waiting(each) == []


async def test_a_rejected_message_is_never_read(world):
    await start(world, **ON_MESSAGES)
    await held(world, "a refund please")
    await press(world, "Reject")
    assert "will not be answered" in world.chat(GUEST).texts[-1]
    await world.ask("hello", GUEST)
    assert not reached_the_model(world, "refund")


async def test_a_file_is_out_of_reach_until_it_is_approved(world):
    await start(world, **ON_MESSAGES)
    await held(world, "read it", file=("a.txt", "text/plain", b"my refund"))
    assert list(world.home.glob("workspace/.attachments/*/*/*")) == []
    await press(world, "Approve")
    assert "my refund" in heard(world)[0]


async def test_an_owners_edit_replaces_the_whole_message(world):
    await start(world, **ON_MESSAGES)
    review = await held(world, "read it", file=("a.txt", "text/plain", b"my refund"))
    await world.ask(f"/review edit {review} What are your terms?")
    assert heard(world) == ["What are your terms?"]


async def test_the_sender_cannot_change_a_message_under_an_approval(each):
    await start(each, **ON_MESSAGES)
    message = await each.say("a small refund", GUEST)
    await each.sees("a small refund")
    await edit(each.platform, message, "a huge refund", chat=GUEST)
    await each.ask("/status", GUEST)
    await press(each, "Approve")
    assert heard(each) == ["a small refund"]

    assert await each.ask("hello", GUEST) == [WAIT, "re hello"]
    assert not reached_the_model(each, "huge")
    await press(each, "Approve")
    assert "a huge refund" in heard(each)[-1]


async def test_a_doubted_message_steers_no_turn_and_gets_its_own(world):
    await start(world, {"agent": {"busy": "steer"}}, TOOLS, **ON_MESSAGES)
    go = asyncio.Event()
    world.model.replies(Reply(pieces=[go], calls=ECHO), "Over.")
    await world.say("begin", OTHER_OWNER)
    await until(lambda: world.model.asks)
    for text in ("and a refund", "/status"):
        await world.say(text, OTHER_OWNER)
    await world.sees("Model:", OTHER_OWNER)
    go.set()
    await world.settled()
    assert not reached_the_model(world, "refund")
    world.model.script = shop
    await press(world, "Approve")
    assert world.chat(OTHER_OWNER).texts[-3:] == [WAIT, "Over.", "re and a refund"]


async def test_a_goal_starts_once_its_text_is_approved(world):
    await start(world, **ON_MESSAGES)
    cast = Cast(world, judge=[verdict(done=True)])
    await held(world, "/goal get a refund", OTHER_OWNER)
    assert (world.chat(OTHER_OWNER).texts, cast.turns) == ([WAIT], [])
    await press(world, "Approve")
    assert "Goal done (1/20 turns): get a refund" in world.chat(OTHER_OWNER).text
