"""The list of turns: its filters, its pages, and the Overview's counts that lead to it."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from gateway.console import conversations, turn_query
from tests.fakes.model import Reply
from tests.gateway.console.conftest import GATE, on_both_stores
from tests.gateway.world import OTHER_OWNER, OWNER

SHADOWED = {
    "post_response_hooks": [{"module": "policy"}, {"module": "trial", "shadow": True}],
    "gates": [{"builtin": "words", "surfaces": ["message"], "options": {"words": ["rude"]}}],
}


async def every(console, **search):
    """Follow the pages to their end."""
    found, place = [], {}
    while True:
        page = await console.get("turns", **search, **place)
        found += page["turns"]
        if not page["more"]:
            return found
        place = {"before": page["next"]["at"], "before_id": page["next"]["id"]}


async def texts(console, **search):
    return [it["text"] for it in await every(console, **search)]


@on_both_stores
@pytest.mark.parametrize("search", [{}, {"words": "QUESTION"}, {"outcome": "answered"}])
async def test_paging_skips_nothing_though_turns_share_a_time(console, monkeypatch, search):
    monkeypatch.setattr(conversations, "SCAN_TURNS", 70)
    await console.add_turns(150, ties=7)
    assert sorted(await texts(console, **search)) == [f"question {n:03}" for n in range(150)]


async def test_a_search_that_runs_out_of_time_says_where_to_go_on(console, monkeypatch):
    monkeypatch.setattr(conversations, "SCAN_TURNS", 20)
    monkeypatch.setattr(conversations, "SCAN_SECONDS", 0)
    await console.add_turns(100)
    first = await console.get("turns", words="answer 003")
    assert (first["turns"], first["more"]) == ([], True)
    assert await texts(console, words="answer 003") == ["answer 003"]


@on_both_stores
@pytest.mark.parametrize("few", [0, 100], ids=["many matches", "few matches"])
async def test_each_count_of_the_overview_is_that_of_its_filter(console, world, monkeypatch, few):
    monkeypatch.setattr(turn_query, "FEW", few)
    trial = GATE.replace("forbidden", "dubious")
    await console.reconfigure({"agent": SHADOWED}, {"hooks/trial.py": trial})
    world.model.replies("fine", "forbidden", "dubious", Reply(status=401), "utilise")
    for text in ("a", "b", "c", "d", "e", "rude", "/goal rude"):
        await world.ask(text)
    await console.audited()
    overview = await console.get("overview")
    for name, key, expected in [
        ("outcome", "answered", ["e", "c", "b", "a"]),
        ("outcome", "unanswered", ["rude", "d"]),
        ("outcome", "failed", ["d"]),
        ("verdict", "block", ["/goal rude", "rude", "b"]),
        ("verdict", "would_block", ["c"]),
        ("verdict", "rewrite", ["e"]),
    ]:
        assert await texts(console, **{name: key}, since=int(overview["bars"][0]["at"])) == expected
        assert sum((it["outcomes"] | it).get(key, 0) for it in overview["bars"]) == len(expected)
    blocks = {(it["hook"], it["verdict"]) for it in overview["hooks"] if "block" in it["verdict"]}
    assert blocks == {("policy", "block"), ("words", "block"), ("trial", "would_block")}
    assert await texts(console, hook="trial", verdict="block") == []
    [shadowed] = await every(console, hook="trial", verdict="objected")
    assert shadowed["verdicts"] == ["would_block"]
    assert (await console.get("filters"))["hooks"] == ["plain", "policy", "trial", "words"]
    assert len(await texts(console, platform="telegram")) == 6
    assert await texts(console, platform="tele") == []
    assert await texts(console, words="rude") == ["/goal rude", "rude"]
    command = (await every(console, verdict="block"))[0]
    assert (await console.get("turn", id=command["id"]))["timeline"][0]["hook"] == "words"


async def test_dates_are_whole_days_in_the_zone_of_the_bot(console, world):
    await console.reconfigure({"schedules": {"timezone": "Pacific/Auckland"}})
    await console.add_turns(3)
    midnight = datetime(2030, 1, 31, tzinfo=ZoneInfo("Pacific/Auckland")).timestamp()
    for number, at in enumerate((midnight - 1, midnight, midnight + 86_399)):
        sql = "UPDATE turns SET at = ? WHERE inbound LIKE ? RETURNING id"
        await world.query(sql, at, f"%question 00{number}%")
    day = {"since": "2030-01-31", "until": "2030-01-31"}
    assert await texts(console, **day) == ["question 002", "question 001"]
    assert await texts(console, until="2030-01-31T00:00") == ["question 000"]
    for bad in ("soon", "9999-12-31", "2030-13-01"):
        response = await console.http.get(f"{console.url}api/turns", params={"until": bad})
        assert (response.status, "2030-01-31" in await response.text()) == (400, True)


@on_both_stores
async def test_turns_are_narrowed_to_a_person(console):
    await console.add_turns(2, OWNER)
    await console.add_turns(1, OTHER_OWNER, "Bob")
    [turn] = await every(console, person=f"telegram:{OTHER_OWNER}")
    assert turn["sender"] == "Bob"
    assert await every(console, person=f"discord:{OTHER_OWNER}") == []
