import pytest

from tests.fakes.model import Reply
from tests.gateway.chatting import ECHO, TOOLS, requests, use
from tests.gateway.handlers.scheduling import HOUR, add, after

PRICE = {
    "tools/shop.py": """
import itertools
from agent.tools import registry
prices = itertools.count(90, -1)
registry.register(
    "price", "shop", {"description": "Price."}, lambda args, **_: f"EUR {next(prices)}",
    untrusted=True,
)
"""
}


async def outcomes(world):
    rows = await world.query("SELECT outcome FROM turns WHERE kind = 'job' ORDER BY at")
    return [it["outcome"] for it in rows]


@pytest.mark.parametrize("nothing", ["NO_REPLY", "", " \n"])
async def test_a_job_with_nothing_to_report_shows_nothing_and_does_not_fail(each, nothing):
    await each.start(files=TOOLS)
    await add(each, "every 1h", "tell me only if the price drops", agent=True)
    looking = Reply(pieces=["Let me ", "look."], calls=ECHO, gap=0.02)
    each.model.script = lambda ask: Reply(nothing) if ask.after_tool else looking
    each.platform.requests.clear()
    each.model.asks.clear()
    for seconds in (HOUR, HOUR, 1.5 * HOUR, HOUR):  # the last two are late
        await after(each, seconds)
    assert requests(each, "send", "edit", "draft", "typing") == []
    assert await outcomes(each) == ["silent"] * 4
    assert len(each.model.asks) == 8
    assert "answer only NO_REPLY" in each.model.asks[0].last_user
    assert await each.query("SELECT paused, failures FROM jobs") == [{"paused": 0, "failures": 0}]


async def test_a_job_with_news_says_all_that_it_held_back(each):
    await each.start(files=TOOLS)
    await add(each, "every 1h", agent=True)
    each.model.replies(Reply("It dropped.", calls=ECHO), "Buy now.")
    late, *said = await after(each, 1.5 * HOUR)
    assert "Job 1 (late" in late
    assert said == ["It dropped.", "Buy now."]


async def test_a_job_whose_model_ran_out_of_tokens_is_not_taken_for_quiet(world):
    await world.start()
    await add(world, "every 1h", agent=True)
    world.model.replies(Reply("", cut_off=True))
    assert "token limit" in (await after(world, HOUR))[0]


async def test_a_job_knows_what_it_saw_last_time_even_in_a_new_conversation(world):
    await world.start(files=PRICE)
    await add(world, "every 1h", agent=True)
    checking = Reply(calls=[("price", {})])
    world.model.script = lambda ask: Reply("NO_REPLY") if ask.after_tool else checking
    await after(world, HOUR)
    await after(world, HOUR)
    assert str(world.model.asks[-2].messages).count("EUR 90") == 1
    await world.ask("/new")
    world.model.replies("NO_REPLY")
    await after(world, HOUR)
    assert "> EUR 89" in world.model.asks[-1].last_user
    assert "EUR 90" not in str(world.model.asks[-1].messages)
    [mark] = await world.query(
        "SELECT source FROM marks JOIN sessions s ON conversation = marks.id"
    )
    assert mark["source"] == "the last run of job 1"


async def test_one_job_is_not_told_what_another_saw(world):
    await world.start()
    await add(world, "every 1h", "first", agent=True)
    world.model.replies("The first one's news.")
    await after(world, HOUR)
    await world.ask("/new")
    await use(world, "schedule", action="add", when="in 5m", text="second", agent=True)
    world.model.replies("Done.")
    await after(world, 301)
    assert "first one" not in str(world.model.asks[-1].messages)
