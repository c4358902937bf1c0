"""`memory`'s search of past conversations."""

import itertools
import json
import shutil
import time
from datetime import UTC, datetime

import pytest

from gateway.schedule import DAY
from gateway.search import background
from gateway.store import links
from tests.gateway.chatting import calling, last_result
from tests.gateway.search.searching import MANY_MESSAGES, had_said, indexed, memory, recall
from tests.gateway.store.make_store import STORES
from tests.gateway.world import OTHER_OWNER, OWNER

ANSWERS = {
    "Who is my landlord?": "Mr Okafor is our landlord.",
    "what did I buy for my mother": "I bought Mum a teapot.",
    "Which pets do I have?": "The kitten is called Miso.",
    "Where are the cafes?": "Café Lumière is by the station.",
    "Wann kommen die Handwerker?": "Der Handwerker kommt am Montag.",
    "versicherung": "Die Hausratversicherung kostet 90 Euro.",
    "Где мои ключи?": "Я оставил ключ у соседки.",
    "我的房东叫什么名字？": "房东是王先生，住在楼上。",
    "猫の名前は何ですか": "うちの猫はタマです。",
    "집주인은 누구야?": "우리 집주인이 김철수입니다.",
    "เจ้าของบ้านชื่ออะไร": "เจ้าของบ้านคือคุณสมชาย",
    "أين المفتاح؟": "وضعت مفتاح البيت في الدرج",
    "Has order ZX-4471 come?": "They confirmed zx-4471 by mail.",
    "The Who": "I heard the who live.",
    'NEAR("rent" OR *) -x:y \\ {0} 100%_!': "The rent is due.",
}


def sittings(texts, began=None):
    """Each text is a user's message on a day of its own."""
    began = began or time.time() - 80 * DAY
    return [(began + n * DAY, "user", text) for n, text in enumerate(texts)]


async def test_a_question_is_taken_as_it_is_typed_in_any_script(either):
    await either.start(MANY_MESSAGES)
    await had_said(either, sittings(ANSWERS.values()))
    for question, answer in ANSWERS.items():
        assert (await recall(either, question))[0] == f"user: {answer}"
    assert "2,000" in (await memory(either, "search", "why " * 600))["error"]


async def test_what_was_just_said_is_found_with_its_answer_and_its_local_time(either):
    await either.start({"schedules": {"timezone": "Etc/GMT-14"}})
    either.model.replies("It is 4711.")
    await either.ask("What is the door code?")
    [(at,)] = [it.values() for it in await either.query("SELECT min(at) FROM messages")]
    assert (await memory(either, "search", "door code"))["found"] == [
        {
            "when": f"{datetime.fromtimestamp(at + 14 * 3600, UTC):%a %Y-%m-%d %H:%M}",
            "text": "user: What is the door code?\nassistant: It is 4711.",
        }
    ]


async def test_a_date_in_the_question_chooses_among_equal_matches(world):
    await world.start({"storage": {"history_days": None}})
    march = datetime(2024, 3, 1, 12, tzinfo=UTC).timestamp()
    await had_said(world, sittings([f"Dinner was dish{n}x." for n in range(1, 61)], march))
    for asked in ("on 12 March 2024", "on March 12th, 2024", "2024-03-12"):
        assert (await recall(world, f"What was dinner {asked}?"))[0] == "user: Dinner was dish12x."


async def test_a_result_is_filled_to_its_limit_and_a_long_message_is_searched_to_its_end(world):
    await world.start()
    long = " ".join(f"The ferry {n} was late again." for n in range(2000))
    await had_said(world, sittings([f"{long} Then came the zeppelin."]))
    assert "came the zeppelin" in (await recall(world, "Was it a ferry or a zeppelin?"))[0]
    assert 5000 < len(last_result(world)) <= 6000


async def test_earlier_searches_do_not_crowd_out_the_answer(world):
    await world.start(MANY_MESSAGES)
    await had_said(world, sittings(["The landlord is Mr Okafor."]))
    calling(world, "memory", action="search", text="landlord")
    for number in range(3):
        await world.ask(f"Who is my landlord, number {number}?")
    assert "Okafor" in (await recall(world, "Who is my landlord, number 4?"))[0]


async def test_linked_accounts_search_each_others_past_until_they_are_unlinked(either):
    await either.start()
    await had_said(either, sittings(["My diagnosis is gout."]), OTHER_OWNER)
    await memory(either, "save", "The diagnosis is secret", OTHER_OWNER)
    assert len(await recall(either, "diagnosis", OTHER_OWNER)) == 2
    assert await recall(either, "diagnosis") == await recall(either, "iagnos") == []
    names = [f"{either.platform.name}:{it}" for it in (OWNER, OTHER_OWNER)]
    db = either.node.services.db
    await db.write(links.join, [links.Account(it, "", "owner") for it in names], "both")
    assert len(await recall(either, "diagnosis")) == 2
    assert "is secret" in either.model.asks[-1].system
    await db.write(links.leave, names[0])
    assert await recall(either, "diagnosis") == []


async def test_a_store_of_the_first_release_is_searchable_at_once(world):
    shutil.copy(STORES / "format-1.db", world.home / "sluice.db")
    world.platform.message_ids = itertools.count(5000)  # the store has seen the first ones
    world.platform.update_ids = itertools.count(5000)
    await world.start()
    await world.settled()
    found = json.dumps(await recall(world, "Which tea did I ask you to remember?"))
    assert "Prefers green tea." in found and "remember and remind" in found


async def test_a_long_backlog_is_indexed_in_the_background_and_only_once(either, monkeypatch):
    monkeypatch.setattr(background, "BUSY_SECONDS", 0)
    await either.start()
    now = time.time()
    await had_said(either, [(now, "user", f"Item number{n}x") for n in range(250)])
    await indexed(either, 250)
    assert "number249x" in (await recall(either, "number249x"))[0]
    await indexed(either, 250)


@pytest.mark.parametrize("what", ["messages", "notes"])
async def test_a_search_that_cannot_catch_up_says_so(world, monkeypatch, what):
    await world.start()
    await (world.ask("rhubarb") if what == "messages" else memory(world, "save", "rhubarb"))
    if what == "notes":
        await world.query("DELETE FROM messages RETURNING id")
    with monkeypatch.context() as patch:
        patch.setattr("gateway.search.indexing.PATIENCE", 0)
        assert "not indexed yet" in (await memory(world, "search", "rhubarb"))["incomplete"]
    assert "rhubarb" in (await recall(world, "rhubarb"))[0]
