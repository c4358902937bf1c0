"""A transcript has all that was said in a chat, in order, and nothing that was not."""

import asyncio
import shutil

import pytest

from gateway.config.settings import StorageSettings
from gateway.console import transcripts
from gateway.handlers import message
from gateway.store import retention
from tests.adapters.bots import on
from tests.fakes.chat import Fault, until
from tests.fakes.model import Reply
from tests.gateway.console.conftest import CONFIG, on_both_stores, signed_in
from tests.gateway.review.reviewing import DRAFT, WAIT, admit_guest, held, setup, shop
from tests.gateway.store.make_store import STORES
from tests.gateway.triggers.posting import posted, triggers
from tests.gateway.world import GUEST, OTHER_OWNER, OWNER

ANN, GUS = f"telegram:{OWNER}", f"telegram:{GUEST}"
GROUP = -1001000000002


async def bot_lines(console, person=ANN):
    items = (await console.get("transcript", person=person))["items"]
    return [it["text"] for it in items if it["side"] == "bot"]


@on_both_stores
async def test_commands_notices_failures_and_reminders_stand_in_order(console, world):
    world.model.replies("We utilise it.", Reply("no", status=401))
    for text in ("hello", "/nonsense", "again", "/new"):
        await world.ask(text)
    await console.add_job("stretch")
    world.clock.skip(7200)
    await world.sees("⏰ stretch")
    await world.settled()
    said = await console.said(person=ANN)
    assert [it[0] for it in said] == [
        *("person", "bot", "command", "notice", "person", "failure", "notice", "command"),
        *("notice", "conversation", "person", "progress", "notice", "bot", "reminder", "bot"),
    ]
    assert said[:3] == [("person", "hello"), ("bot", "We use it."), ("command", "/nonsense")]
    assert (said[4], said[7]) == (("person", "again", "failed"), ("command", "/new"))
    assert [it.replace("`", "") for it in await bot_lines(console)] == world.chat().texts


async def test_an_ordinary_turn_stores_no_second_copy_of_its_answer(console, world):
    await world.ask("hello")
    assert await world.query("SELECT 1 FROM transcript") == []
    assert await bot_lines(console) == world.chat().texts


async def test_what_the_chat_did_not_get_is_not_shown_as_said(console, world):
    await console.reconfigure({}, platform={"commentary": False, "progress": "off"})
    world.model.replies(Reply("Aside.", calls=[("echo", {})]), "Done.", "NO_REPLY", "forbidden")
    await world.ask("one")
    await world.say("two")
    await world.ask("three")
    assert await bot_lines(console) == world.chat().texts == ["Done.", "Not allowed."]
    assert ("person", "two", "silent") in await console.said(person=ANN)


async def test_the_operator_gets_a_cause_that_a_guest_is_not_told(console, world, monkeypatch):
    await admit_guest(world)
    world.model.replies(Reply("the card was declined", status=402))
    await world.ask("hello", GUEST)

    async def broken(_):
        raise ValueError("out of cheese")

    monkeypatch.setattr(message.MessageHandler, "opening", broken)
    await world.ask("again", GUEST)
    first, second = (it[1] for it in await console.said(person=GUS) if it[0] == "failure")
    assert ("declined" in first, "out of cheese" in second) == (True, True)
    assert not {"declined", "cheese"} & set(world.chat(GUEST).text.split())


@on_both_stores
async def test_a_refused_answer_is_not_delivered_on_every_page(console, world):
    world.model.replies("Lost.", "Found.")
    world.platform.blocked.add(OWNER)
    for text in ("hello", "/usage"):
        await world.say(text)
        await until(lambda: any(it.status == 403 for it in world.platform.requests))
        await world.settled()
        world.platform.requests.clear()
    world.platform.blocked.clear()
    await world.ask("again")
    items = (await console.get("transcript", person=ANN))["items"]
    assert [it.get("outcome") for it in items[:4]] == ["undelivered"] * 2 + ["", "undelivered"]
    assert (items[1]["text"], "blocked" in items[1]["cause"]) == ("Lost.", True)
    assert [it["text"] for it in items[4:]] == ["again", "Found."]
    assert [it["outcome"] for it in (await console.get("turns"))["turns"]] == [
        "answered",
        "undelivered",
    ]
    overview = await console.get("overview")
    assert [sum(it[key] for it in overview["bars"]) for key in ("answered", "unanswered")] == [1, 1]
    lost = (await console.get("turns", outcome="undelivered"))["turns"]
    assert [it["kind"] for it in lost] == ["notice", "message"]
    assert overview["undelivered"] == len(lost)


async def test_an_answer_that_expires_in_the_outbox_was_not_delivered(console, world):
    await console.reconfigure({}, platform={"streaming": False})
    world.platform.fault = on("send", Fault(429, retry_after=600))
    await world.say("hello")
    await until(lambda: any(it.status == 429 for it in world.platform.requests))
    much_later = world.clock.now() + 31 * 86_400
    await world.node.services.db.write(retention.prune, StorageSettings(), much_later)
    assert [it[-1] for it in await console.said(person=ANN)] == ["undelivered"] * 2


async def test_what_is_under_way_or_waits_to_be_sent_says_so(console, world):
    await console.reconfigure({}, platform={"streaming": False})
    world.platform.fault = on("send", Fault(429, retry_after=600))
    world.model.replies("Slow post.", Reply(pieces=[go := asyncio.Event(), "Late."]))
    await world.say("one")
    await until(lambda: any(it.status == 429 for it in world.platform.requests))
    for text in ("two", "three"):
        await world.say(text)
    await until(lambda: len(world.model.asks) == 2)
    async with asyncio.timeout(20):
        while len(said := await console.said(person=ANN)) < 4:
            continue
    assert said == [
        ("person", "one", "sending"),
        ("bot", "Slow post.", "sending"),
        ("person", "two", "working"),
        ("person", "three", "queued"),
    ]
    go.set()


async def test_a_message_over_a_limit_is_shown_as_skipped_and_a_flood_is_not_kept(console, world):
    await console.reconfigure({"limits": {"message_chars": 10}})
    for _ in range(8):
        await world.say("long " * 1000 + "tail")
    await world.ask("fine")
    await world.sees("ready")
    skipped = [it for it in await console.said(person=ANN) if it[-1] == "skipped"]
    assert len(skipped) == world.chat().text.count("too long") < 8
    assert skipped[0][1].endswith("long [Cut: 1,005 more characters.]")


async def test_an_answer_that_went_as_a_file_can_be_read(console, world):
    await console.reconfigure({}, platform={"file_over": 10})
    world.model.replies("A rather long answer.")
    await world.ask("hello")
    answer = (await console.get("transcript", person=ANN))["items"][-1]
    assert (answer["text"], answer["files"]) == ("A rather long answer.", ["answer.md"])


async def test_posts_and_tasks_appear_once_in_the_chat_that_got_them(console, world):
    await console.reconfigure(triggers(world))
    world.model.replies("Hi.", "It is 42.", "Yes.")
    await world.ask("hello")
    await posted(world, "plain", b"Build 7 passed.")
    await world.ask("/background count sheep")
    await world.sees("It is 42.")
    await world.ask("really?")
    assert await bot_lines(console) == world.chat().texts
    said = await console.said(person=ANN)
    assert {("post", "Build 7 passed."), ("task", "count sheep")} < set(said)


async def test_a_review_shows_its_request_and_only_the_text_that_was_released(console, world):
    await console.reconfigure(*setup())
    await admit_guest(world)
    world.model.script = shop
    await console.post("review", id=await held(world), verdict="edited", text="Half of it.")
    await world.sees("Half of it.", GUEST)
    await world.settled()
    items = (await console.get("transcript", person=GUS))["items"]
    assert [it["text"] for it in items if "to" not in it] == ["money back?", WAIT, "Half of it."]
    request, result = (it for it in items if it.get("to") == {"id": ANN})
    assert (DRAFT in request["text"], "by the console" in result["text"]) == (True, True)


@on_both_stores
async def test_a_shared_chat_says_who_wrote_what_and_is_found_by_each(console, world):
    await console.reconfigure({}, platform={"shared_session": True})
    for user in (OWNER, OTHER_OWNER):
        await world.ask("hello", user, chat=GROUP, mention=True)
    await world.ask("/usage", OTHER_OWNER, chat=GROUP)
    await world.ask("in private")
    private = await console.get("transcript", person=ANN)
    assert [it["shared"] for it in private["chats"]] == [False, True]
    items = (await console.get("transcript", session=private["chats"][1]["id"]))["items"]
    names = [it["person"]["name"] for it in items if it["side"] == "person"]
    assert names == ["User101", "User102", "User102"]
    assert {it["sender"] for it in await world.query("SELECT sender FROM transcript")} == {"102"}


@on_both_stores
@pytest.mark.parametrize("way", ["earlier", "later"])
async def test_paging_either_way_skips_and_repeats_nothing(console, monkeypatch, way):
    monkeypatch.setattr(transcripts, "PAGE", 10)
    await console.add_turns(43, ties=3)
    pages, place = [], {"after": 1} if way == "later" else {}
    while True:
        page = await console.get("transcript", person=ANN, **place)
        pages.append([it["text"] for it in page["items"]])
        if page[way] is None:
            break
        place = {"after" if way == "later" else "before": page[way]}
    assert len(pages) > 3
    texts = [text for it in (pages if way == "later" else pages[::-1]) for text in it]
    assert sorted(texts) == [f"{it} {n:03}" for it in ("answer", "question") for n in range(43)]
    assert [int(it[-3:]) // 3 for it in texts] == [n // 6 for n in range(86)]


async def test_a_store_of_the_first_release_reads_as_a_transcript(world):
    shutil.copy(STORES / "format-1.db", world.home / "sluice.db")
    await world.start(CONFIG | {"agent": {}, "plugins": {}, "storage": {"history_days": None}})
    async with signed_in(world) as console:
        page = await console.get("transcript", person=ANN)
        assert page["person"] == {"id": ANN, "name": "User101"}
        said = await console.said(person=ANN)
    assert said[:2] == [("person", "remember and remind"), ("bot", "On it.")]
