"""Requests to a running gateway that end without their answer."""

import asyncio
import time
from types import SimpleNamespace

import openai
import pytest

from tests.adapters.api.asking import ask
from tests.adapters.api.serving import answer, either_way
from tests.fakes.chat import until
from tests.fakes.model import Reply


@pytest.fixture
def one_minute(monkeypatch):
    """Every message counts towards the same minute."""
    now = time.time()
    monkeypatch.setattr("adapters.api.completion.time", SimpleNamespace(time=lambda: now))


async def test_a_failing_model_is_an_error_and_is_asked_once(start, model):
    client = await start()
    model.replies(Reply("boom", status=500))
    with pytest.raises(openai.InternalServerError) as raised:
        await ask(client, "hello")
    assert (raised.value.code, len(model.asks)) == ("turn_failed", 1)


async def test_a_model_that_breaks_off_ends_the_stream_with_an_error(start, model):
    client = await start()
    model.replies(Reply("Half of an ", broken="error", gap=0.05))
    with pytest.raises(openai.APIError, match="model"):
        await answer(client, "hello", True)


async def test_a_message_that_is_too_long_is_refused_with_the_reason(start, model):
    client = await start(limits={"message_chars": 10})
    with pytest.raises(openai.BadRequestError, match="too long"):
        await answer(client, "word " * 10, True)
    assert model.asks == []


@pytest.mark.parametrize(
    ("limit", "code"),
    [
        ("messages_per_minute", "rate_limit_exceeded"),
        ("user_tokens_per_day", "insufficient_quota"),
        ("bot_tokens_per_day", "insufficient_quota"),
    ],
)
async def test_a_rate_or_token_limit_is_a_429(start, one_minute, limit, code):
    client = await start(limits={limit: 1})
    await ask(client, "hello")
    with pytest.raises(openai.RateLimitError) as raised:
        await ask(client, "hello")
    assert raised.value.code == code


@either_way
@pytest.mark.parametrize("text", ["hello", "/goal count to ten"])
async def test_a_client_that_leaves_stops_its_work(start, world, model, text, stream):
    client, never = await start(), asyncio.Event()
    model.replies(Reply(pieces=["Working ", never], calls=[("echo", {})]))
    asking = asyncio.create_task(answer(client, text, stream))
    await until(lambda: model.asks)
    asking.cancel()
    await world.settled()
    never.set()
    assert await world.query("SELECT outcome FROM turns") == [{"outcome": "stopped"}]
    assert await world.query("SELECT 1 FROM sessions WHERE goal NOT LIKE '%paused%'") == []


async def test_a_turn_whose_denial_meets_the_rate_limit_is_stopped(start, world, model, one_minute):
    client = await start(limits={"messages_per_minute": 1})
    model.replies(Reply(calls=[("risky", {}), ("risky", {"again": 1})]), "I may not.")
    with pytest.raises(openai.RateLimitError, match="a minute"):
        await ask(client, "try it")
    await world.settled()
    assert await world.query("SELECT outcome FROM turns") == [{"outcome": "stopped"}]


@either_way
async def test_a_gateway_that_stops_tells_its_open_requests(
    start, world, model, monkeypatch, stream
):
    monkeypatch.setattr("gateway.app.TURN_GRACE", 0)
    client, never = await start(), asyncio.Event()
    model.replies(Reply(pieces=["Working ", never]))
    asking = asyncio.create_task(answer(client, "hello", stream))
    await until(lambda: model.asks)
    await world.stop()
    never.set()
    with pytest.raises(openai.APIError, match="stopped before"):
        await asking


async def test_an_error_carries_what_was_said_before_it(start, model):
    client = await start()
    model.replies(Reply("A long report.", calls=[("echo", {})]), Reply("boom", status=500))
    with pytest.raises(openai.InternalServerError) as raised:
        await ask(client, "hello")
    [segment] = raised.value.response.json()["content_segments"]
    assert segment["content"] == "A long report."
