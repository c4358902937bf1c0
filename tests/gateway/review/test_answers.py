"""A doubted answer waits for an owner, and is delivered once if it is approved."""

import asyncio
import secrets

import openai
import pytest

from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.gateway.chatting import ECHO, TOOLS, Cast, calling, last_result, verdict
from tests.gateway.review.reviewing import (
    DRAFT,
    WAIT,
    buttons,
    held,
    history,
    press,
    sent_to,
    shop,
    start,
    waiting,
)
from tests.gateway.world import GUEST, OTHER_OWNER, OWNER


async def test_an_answer_waits_while_its_sender_chats_on_and_arrives_once_approved(each):
    await start(each)
    review = await held(each)
    assert await each.ask("hello", GUEST) == ["re hello"]
    assert "refund" not in sent_to(each, GUEST)
    assert DRAFT not in await history(each)
    assert all(part in each.chat().text for part in ("money back?", DRAFT, f"guard: {WAIT}"))
    assert buttons(each) == ["Approve", "Edit", "Reject"]

    await press(each, "Approve")
    assert each.chat(GUEST).texts == [WAIT, "re hello", "re and now?", DRAFT]
    assert buttons(each) == []
    assert each.chat().text.count(f"{review} was approved by {each.platform.name}:{OWNER}") == 1
    assert (await history(each))[-1] == DRAFT


async def test_a_request_gives_its_expiry_in_the_bots_time_zone(world):
    await start(world, {"schedules": {"timezone": "Asia/Tokyo"}})
    await held(world)
    assert world.chat().text.endswith("Asia/Tokyo.")


async def test_the_question_is_what_the_model_read_and_not_only_what_was_typed(each):
    await start(each, {"transcription": {"base_url": f"{each.url}/v1"}})
    each.model.transcript = "I want my money back"
    await held(each, "", file=("voice.ogg", "audio/ogg", b"OggS"))
    assert "[Voice note] I want my money back" in each.chat().text
    await held(each, "see this", file=("a.txt", "text/plain", b"money back for order 7"))
    assert "money back for order 7" in each.chat().text


async def test_a_long_quote_does_not_push_the_senders_words_out_of_the_request(world):
    await start(world)
    quoted = await world.say("terms " * 400, GUEST)
    await world.sees("re terms", GUEST)
    await held(world, "so, money back?", reply_to=quoted)
    assert "Question:\nso, money back?\n\n[In reply to" in world.chat().text


async def test_the_first_decision_wins_and_the_audit_trail_says_whose_it_was(world):
    await start(world)
    review = await held(world)
    await world.say(f"/review approve {review}", OTHER_OWNER)
    await world.sees("was approved", OTHER_OWNER)
    for late in ("approve", "reject"):
        assert "No review" in (await world.ask(f"/review {late} {review}"))[-1]
    assert world.chat(GUEST).texts == [WAIT, DRAFT]
    assert f"approved by telegram:{OTHER_OWNER}" in world.chat().text
    [row] = await world.query("SELECT * FROM audit WHERE stage = 'review'")
    assert row["detail"] == f"{review} approved by telegram:{OTHER_OWNER}"


async def test_an_edit_passes_the_filters_and_no_gate_and_replaces_the_draft(each):
    await start(each, {"filters": {"pii": ["email"]}})
    review = await held(each)
    await press(each, "Edit")
    assert f"/review edit {review}" in each.chat().texts[-1]
    await each.ask(f"/review edit {review} Half a refund.\nAsk ann@example.com")
    assert each.chat(GUEST).texts[1].startswith("Half a refund.\nAsk")
    said = "".join(await history(each))
    assert "Half a refund" in said
    assert "ann@" not in said + sent_to(each, GUEST)
    assert DRAFT not in said + sent_to(each, GUEST)


async def test_a_rejection_tells_the_sender_and_the_model(each):
    await start(each)
    await held(each)
    await press(each, "Reject")
    assert "rejected my answer to “money back?”" in each.chat(GUEST).texts[-1]
    said = await history(each)
    assert "rejected" in said[-1]
    assert "refund" not in "".join(said) + sent_to(each, GUEST)


async def test_expiry_rejects_and_tells_both_sides(each):
    await start(each, {"review": {"expires": 600}})
    review = await held(each)
    each.clock.skip(601)
    await each.sees("Nobody decided in time", GUEST)
    await each.sees(f"{review} has expired")
    assert buttons(each) == []
    assert "No review" in (await each.ask(f"/review approve {review}"))[0]
    assert "refund" not in sent_to(each, GUEST)


async def test_an_approved_answer_waits_for_no_turn_and_enters_history_after_it(world):
    await start(world, files=TOOLS)
    await held(world, user=OTHER_OWNER)
    go = asyncio.Event()
    world.model.replies(Reply(pieces=[go], calls=ECHO), "Over.")
    await world.say("work", OTHER_OWNER)
    await until(lambda: len(world.model.asks) == 2)
    await world.platform.press(OWNER, OWNER, "Approve")
    await world.sees(DRAFT, OTHER_OWNER)
    go.set()
    await world.settled()
    world.model.script = shop
    said = await history(world, OTHER_OWNER)
    assert (said[-3], said[-1]) == ("Over.", DRAFT)


async def test_after_new_it_is_still_sent_and_stays_out_of_the_new_conversation(world):
    await start(world)
    await held(world)
    await world.ask("/new", GUEST)
    await press(world, "Approve")
    assert world.chat(GUEST).texts[-1] == DRAFT
    assert await history(world) == []


@pytest.mark.parametrize(("command", "left"), [("/undo", 0), ("/retry", 1)])
async def test_taking_a_turn_back_withdraws_its_review(world, command, left):
    await start(world)
    review = await held(world)
    await world.ask(command, GUEST)
    assert f"{review} was withdrawn" in world.chat().text
    assert len(await waiting(world)) == left == buttons(world).count("Approve")


async def test_a_long_answer_goes_as_a_file_once_approved(world):
    await start(world, platform={"file_over": 10})
    await held(world)
    await press(world, "Approve")
    assert [*world.chat(GUEST).messages.values()][-1].file == ("answer.md", DRAFT.encode())


async def test_a_doubted_file_is_withheld_and_the_model_is_told(world):
    await start(world, files={"workspace/offer.txt": DRAFT})
    calling(world, "send_file", path="offer.txt")
    await world.ask("send it")
    assert "withheld" in last_result(world)
    assert await waiting(world) == []


async def test_a_reminder_waits_too(world):
    await start(world)
    calling(world, "schedule", action="add", when="in 5m", text="Ask for the refund")
    await world.ask("remind me", OTHER_OWNER)
    world.clock.skip(301)
    await world.sees(WAIT, OTHER_OWNER)
    await world.settled()
    await press(world, "Approve")
    assert world.chat(OTHER_OWNER).texts[-1] == "⏰ Ask for the refund"


async def test_a_goal_waits_for_the_decision_and_its_judge_reads_what_was_delivered(world):
    await start(world)
    cast = Cast(world, [DRAFT], [verdict(done=True)])
    review = await held(world, "/goal settle it", OTHER_OWNER)
    assert (len(cast.turns), cast.judged) == (1, [])
    await world.ask(f"/review edit {review} It is settled.")
    assert "It is settled." in cast.judged[0].last_user
    assert "Goal done (1/20 turns)" in world.chat(OTHER_OWNER).text


async def test_a_rejection_pauses_the_goal(world):
    await start(world)
    cast = Cast(world, [DRAFT])
    await held(world, "/goal settle it", OTHER_OWNER)
    await press(world, "Reject")
    assert "Goal paused" in world.chat(OTHER_OWNER).texts[-1]
    assert len(cast.turns) == 1


async def test_past_a_guests_cap_a_review_is_a_block_that_says_so(world):
    await start(world, {"limits": {"queued_messages": 2}})
    for _ in range(10):
        await held(world)
    [said] = await world.ask("money back?", GUEST)
    assert "already have 10 waiting" in said
    assert "Model:" in (await world.ask("/status", GUEST))[0]
    await press(world, "Reject")
    assert await world.ask("money back?", GUEST) == [WAIT]


async def test_with_nobody_to_ask_a_review_is_a_block(world, caplog):
    await start(world, platform={"allowed_users": []})
    assert await world.ask("money back?", GUEST) == [WAIT]
    assert "nobody to ask" in caplog.text
    assert await waiting(world) == []


async def test_over_the_api_a_review_is_a_block(world):
    key = secrets.token_hex(12)
    api = {"platforms": {"api": {"keys": [{"key": key}]}}}
    await start(world, api | {"review": {"chat": f"telegram:{OWNER}"}})
    url, asked = (
        f"http://127.0.0.1:{world.node.port}/v1",
        {"role": "user", "content": "money back?"},
    )
    async with openai.AsyncOpenAI(base_url=url, api_key=key, max_retries=0) as client:
        answer = await client.chat.completions.create(model="sluice", messages=[asked])
    assert answer.choices[0].message.content == WAIT
    assert await waiting(world) == []
