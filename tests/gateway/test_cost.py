"""Each model call is recorded once, and all that reports on spending agrees."""

import asyncio
import re
from types import SimpleNamespace

import pytest
from aiohttp import web

from agent.messages import Meter, ModelCall, Usage
from gateway.store import ledger
from gateway.store.database import StoreError
from gateway.store.ledger import Payer
from gateway.work.spending import UnrecordedCalls
from tests.fakes.chat import until
from tests.fakes.model import NAME, Reply
from tests.fakes.server import serving
from tests.gateway.chatting import Cast, verdict
from tests.gateway.cli.shell import data, printed, refusal
from tests.gateway.outside import get
from tests.gateway.world import OTHER_OWNER, OWNER

# A usual call of the fake, with 100 tokens in and 10 out, then costs 12 cents.
PRICED = {"prices": {NAME: {"input": 1000, "output": 2000}}}


async def metric(world, name):
    _, page = await get(world, "/metrics")
    return sum(map(float, re.findall(rf"(?m)^sluice_{name}_total\S* (\S+)$", page)))


async def test_a_goal_and_a_summary_count_alike_wherever_they_are_shown(each):
    await each.start(PRICED)
    for text in ("old " * 900, "older " * 600, "recent"):
        await each.ask(text)
    await each.ask("/compress")
    Cast(each, judge=[verdict(False), verdict(True)])
    await each.ask("/goal Paint the fence.")
    calls = len(each.model.asks)
    assert calls == 8
    [said] = await each.ask("/usage")
    assert said.count("880") == said.count("Cost: $0.96") == 3
    [row] = await data(each, "usage", "--by", "person", "--by", "model")
    assert (row["person"], row["model"]) == (f"{each.platform.name}:{OWNER}", NAME)
    assert (row["calls"], row["input_tokens"], row["cost_usd"]) == (8, 800, 0.96)
    assert await metric(each, "tokens") == 880 and await metric(each, "model_calls") == 8
    assert await metric(each, "cost_dollars") == pytest.approx(0.96)


async def test_a_broken_call_and_the_fallback_that_answered_each_have_their_own_price(world):
    spare = {"name": "spare", "base_url": f"{world.url}/v1", "api_key": "fake-model-key"}
    await world.start(PRICED | {"model": {"retries": 0, "fallbacks": [spare]}})
    world.model.replies(Reply("Half of", broken="reset"), "an answer.")
    await world.ask("hello")
    broken, answered = await data(world, "usage")
    assert (broken["model"], broken["calls"]) == (NAME, 1) and broken["cost_usd"] > 0
    assert (answered["model"], answered["cost_usd"], answered["cost"]) == ("spare", None, "unknown")
    assert re.search(r"Total +2 .* \$[\d.]+ \+ unknown", await printed(world, "usage"))
    assert "+ unknown" in (await world.ask("/usage"))[0]


async def test_cached_and_cache_write_tokens_have_their_own_rates(world):
    rates = {"input": 1000, "output": 2000, "cached": 100, "cache_write": 1250}
    await world.start({"prices": {NAME: rates}, "model": {"provider": "anthropic"}})
    usage = {"input_tokens": 10, "cache_read_input_tokens": 100, "cache_creation_input_tokens": 40}
    events = [
        {"type": "message_start", "message": {"model": NAME, "usage": usage}},
        {
            "type": "content_block_start",
            "index": 0,
            "content_block": {"type": "text", "text": "A."},
        },
        {
            "type": "message_delta",
            "delta": {"stop_reason": "end_turn"},
            "usage": {"output_tokens": 5},
        },
        {"type": "message_stop"},
    ]
    world.model.replies(Reply(raw=events))
    await world.ask("hello")
    [row] = await data(world, "usage")
    assert (row["input_tokens"], row["cached_tokens"], row["cache_write_tokens"]) == (150, 100, 40)
    assert row["cost"] == "$0.08"


async def test_a_hosted_call_is_priced_by_the_list_under_the_name_that_the_server_gave(world):
    await world.start()
    meter, stated = Meter(), "gpt-4o-2024-08-06"
    meter.add(ModelCall("https://api.openai.com/v1", "gpt-4o", Usage(10**6, 0), stated))
    await UnrecordedCalls(world.node.services, Payer(), meter).record()
    assert re.search(
        rf"{stated} +\(the bot\) .* \$2\.50",
        await printed(world, "usage", "--by", "model", "--by", "person"),
    )


async def test_a_recording_is_priced_by_its_length(world):
    async def transcribe(request):
        await request.read()
        return web.json_response({"text": "hi", "usage": {"type": "duration", "seconds": 90}})

    service = SimpleNamespace(routes=lambda: [web.post("/audio/transcriptions", transcribe)])
    async with serving(service) as url:
        prices = {"whisper-1": {"minute": 0.5}}
        await world.start({"transcription": {"base_url": url}, "prices": prices})
        await world.ask("", file=("talk.mp3", "audio/mpeg", b"ID3\4\0\0"))
    [row] = await data(world, "usage", "--model", "whisper-1", "--by", "person")
    assert (row["person"], row["cost"]) == (f"telegram:{OWNER}", "$0.75")


async def test_a_commit_that_is_repeated_counts_its_call_once(world, monkeypatch):
    await world.start(PRICED)
    failures, record = [StoreError("the connection was lost")], ledger.record

    def fail_once(*arguments):
        record(*arguments)
        if failures:
            raise failures.pop()

    monkeypatch.setattr(ledger, "record", fail_once)
    await world.ask("hello")
    assert [it["calls"] for it in await data(world, "usage")] == [1] and not failures
    assert await metric(world, "tokens") == 110


async def test_a_call_whose_session_is_deleted_under_it_still_counts(world):
    await world.start(PRICED)
    world.model.replies(Reply(pieces=["Some ", rest := asyncio.Event(), "words."]))
    await world.say("hello")
    await until(lambda: world.model.asks)
    [session] = await world.query("SELECT id FROM sessions")
    await printed(world, "sessions", "delete", session["id"], "--yes")
    rest.set()
    async with asyncio.timeout(20):
        while not (rows := await data(world, "usage")):
            pass
    assert [it["calls"] for it in rows] == [1]


async def test_a_call_that_a_shutdown_cuts_off_counts(world):
    await world.start(PRICED)
    world.model.replies(Reply(pieces=["word " * 600, asyncio.Event()]))
    await world.say("write a lot")
    await until(lambda: world.chat().shown)
    await world.node.dispatcher.stop(0)
    [row] = await data(world, "usage")
    assert row["output_tokens"] > 900


@pytest.mark.parametrize(
    ("limit", "whose", "others_go_on"),
    [("user_cost_per_day", "your", True), ("bot_cost_per_day", "this bot's", False)],
)
async def test_a_limit_in_money_holds_until_the_next_day(world, limit, whose, others_go_on):
    await world.start(PRICED | {"limits": {limit: 0.24}})
    for _ in range(2):
        await world.ask("hello")
    for text in ("hello", "/compress"):
        assert f"That is {whose} limit of $0.24 a day" in (await world.ask(text))[0]
    assert "Cost: $0.24 of $0.24" in (await world.ask("/usage"))[0]
    await world.ask("hello", OTHER_OWNER)
    assert len(world.model.asks) == 2 + others_go_on
    world.clock.skip(86_400 - world.clock.now() % 86_400 + 1)
    assert "limit" not in (await world.ask("hello"))[0]


async def test_an_unknown_cost_is_shown_beside_its_limit(world):
    await world.start({"limits": {"bot_cost_per_day": 2}})
    await world.ask("hello")
    assert "Cost: unknown, with a limit of $2.00." in (await world.ask("/usage"))[0]


async def test_doctor_warns_that_a_limit_in_money_misses_a_model_without_a_price(world):
    capped = {"limits": {"bot_cost_per_day": 5}, "goals": {"judge": "small"}}
    world.configure(PRICED | capped)
    _, out, _ = await world.sluice("doctor")
    assert f"The price of {NAME} at 127.0.0.1 is known" in out
    assert re.search(r"warning +The price of small .* unknown, so the daily limits", out)


@pytest.mark.parametrize("price", [{"input": 1}, {"input": -1, "output": 1}, {"inptu": 1}])
async def test_a_wrong_price_is_refused_by_name(world, price):
    world.configure({"prices": {NAME: price}})
    assert "prices" in await refusal(world, "usage")


async def test_a_judge_that_a_command_asks_is_the_bots_own_call(world):
    gate = {"builtin": "policy", "options": {"rule": "Be kind."}}
    world.configure(PRICED | {"agent": {"gates": [gate]}})
    await world.sluice("hooks", "test", "policy", "Hello.")
    [row] = await data(world, "usage", "--by", "person")
    assert (row["person"], row["calls"]) == ("", len(world.model.asks))
