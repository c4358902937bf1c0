"""People are found and managed, and their cost is that of the ledger."""

from gateway.console import people
from tests.fakes.model import NAME
from tests.gateway.console.conftest import on_both_stores
from tests.gateway.review.reviewing import admit_guest, setup, shop
from tests.gateway.world import GUEST, OTHER_OWNER, OWNER, STRANGER


async def listed(console, **search):
    return {it["id"]: it["status"] for it in (await console.get("people", **search))["people"]}


@on_both_stores
async def test_a_person_is_found_under_their_latest_name_but_not_a_removed_one(console):
    await console.add_turns(1, GUEST, "Old Name")
    await console.add_turns(1, GUEST, "Öl 100% redwing@corp.example")
    for words in ("öl 100%", str(GUEST)):
        [found] = (await console.get("people", words=words))["people"]
        assert found["name"] == "Öl 100% ‹redacted›"
    for words in ("old name", "redwing", "_"):
        assert await listed(console, words=words) == {}


async def test_people_past_a_page_are_on_the_next(console):
    for user in range(500, 500 + people.PAGE):
        await console.add_turns(1, user)
    first = await console.get("people")
    second = await console.get("people", after=first["people"][-1]["id"])
    assert (first["more"], second["more"]) == (True, False)
    assert len({it["id"] for it in first["people"] + second["people"]}) == people.PAGE + 2


@on_both_stores
async def test_each_action_changes_one_persons_access_or_says_why_not(console, world):
    await admit_guest(world)
    await world.ask("let me in", STRANGER)
    guest, stranger = f"telegram:{GUEST}", f"telegram:{STRANGER}"
    for action, status in (("block", "blocked"), ("unblock", "guest"), ("revoke", None)):
        await console.post("person", id=guest, action=action)
        assert (await listed(console)).get(guest) == status
    await console.post("person", id=stranger, action="deny")
    assert "not waiting" in await console.post("person", 409, id=stranger, action="deny")
    assert "PLATFORM:ID" in await console.post("person", 409, id="Ann", action="block")
    await console.post("person", id=f"telegram:{OTHER_OWNER}", action="block")
    assert "last owner" in await console.post("person", 409, id=f"telegram:{OWNER}", action="block")
    assert await listed(console, blocked="true") == {f"telegram:{OTHER_OWNER}": "blocked"}


@on_both_stores
async def test_an_erased_person_is_on_no_page(console, world):
    await console.reconfigure(*setup())
    await admit_guest(world)
    world.model.script = shop
    for text in ("zebra", "/zebra", "zebra: money back?"):
        await world.ask(text, GUEST)
    review = (await console.get("reviews"))[0]["id"]
    for text in ("/review list", f"/review show {review}"):
        await world.ask(text)

    async def shown():
        await console.audited()
        pages = [await console.get(it) for it in ("turns", "people", "reviews", "manage", "cost")]
        return str([*pages, await console.get("transcript", person=f"telegram:{OWNER}")])

    assert "zebra" in await shown()
    await console.post("erase", id=f"telegram:{GUEST}")
    await world.settled()
    left = await shown()
    assert ("zebra" in left, f"User{GUEST}" in left) == (False, False)


@on_both_stores
async def test_judges_and_summaries_count_on_the_overview_and_the_cost_page(console, world):
    await world.ask("hello", OTHER_OWNER)
    await console.reconfigure({"prices": {NAME: {"input": 1000, "output": 0}}})
    for _ in range(3):
        await world.ask("word " * 800)
    assert "Compressed" in (await world.ask("/compress"))[0]
    await console.add_goal("tidy up")
    tokens = 700  # of five turns, a summary and a judgement
    for period in ("hour", "week"):
        overview = await console.get("overview", period=period)
        assert sum(it["input"] for it in overview["bars"]) == tokens
        assert overview["spent"]["cost"] == "$0.60 + unknown"
    by_person = await console.get("cost")
    assert [(it["name"], it["cost"]) for it in by_person["groups"]] == [
        ("User101", "$0.60"),
        ("User102", "unknown"),
    ]
    for by in ("chat", "model", "day", "week", "month"):
        report = await console.get("cost", by=by)
        assert sum(it["input_tokens"] for it in report["groups"]) == tokens
        assert report["total"] == by_person["total"]
