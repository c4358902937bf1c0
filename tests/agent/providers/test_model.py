import asyncio
import json
from email.utils import formatdate

import pytest

from agent.providers import ModelError, model
from agent.providers.errors import refusal
from tests.agent.bench import KEY
from tests.fakes.model import Reply


def add_fallback(bench):
    entry = {key: getattr(bench.settings, key) for key in ("provider", "protocol", "base_url")}
    bench.configure(fallbacks=[type(bench.settings)(name="spare", **entry)])


@pytest.mark.parametrize("status", [408, 409, 429, 500, 529])
async def test_a_passing_error_is_retried(bench, status):
    bench.fake.replies(Reply(status=status), "ok")
    assert (await bench.model.complete("", "hi")).text == "ok"


@pytest.mark.parametrize(
    ("status", "headers", "asks"),
    [(401, {}, 1), (400, {}, 1), (404, {}, 1), (503, {}, 3), (500, {"x-should-retry": "false"}, 1)],
)
async def test_a_failure_is_one_sentence_without_the_key(bench, status, headers, asks):
    bench.fake.replies(Reply(f"Bad key {KEY}.\nTraceback", status=status, headers=headers))
    with pytest.raises(ModelError, match=rf"^[^.\n]*\(HTTP {status}\)[^.\n]*\.$"):
        await bench.model.complete("", "hi")
    assert len(bench.fake.asks) == asks


def test_retry_after_is_read_in_each_of_its_forms(monkeypatch):
    monkeypatch.setattr("time.time", lambda: 1000)
    forms = [{"retry-after-ms": "7000", "retry-after": "9"}, {"retry-after": "7"}]
    forms += [{"retry-after": formatdate(1007, usegmt=True)}, {"retry-after": "nan"}]
    assert [refusal(429, headers, "").retry_after for headers in forms] == [7, 7, 7, 0]


async def test_the_wait_is_what_the_provider_asked_for(bench, monkeypatch):
    waits, sleep = [], asyncio.sleep
    monkeypatch.setattr(model.asyncio, "sleep", lambda s: waits.append(s) or sleep(0))
    bench.fake.replies(Reply(status=429, headers={"retry-after": "7"}), "ok")
    await bench.say()
    assert 7 in waits


async def test_a_long_wait_goes_to_a_notice_or_to_the_fallback(bench):
    limited = Reply(status=429, headers={"retry-after": "3600"})
    bench.fake.script = lambda ask: limited if ask.body["model"] == "m" else Reply("ok")
    assert "limiting" in (await bench.say()).notice
    add_fallback(bench)
    assert (await bench.say()).model_used == (await bench.say()).model_used == "spare"
    assert [ask.body["model"] for ask in bench.fake.asks] == ["m", "m", "spare", "spare"]


async def test_a_fallback_answers_in_place_of_half_a_minutes_wait(bench):
    add_fallback(bench)
    bench.fake.replies(Reply(status=429, headers={"retry-after": "30"}), "ok")
    assert (await bench.say()).model_used == "spare"


@pytest.mark.parametrize("broken", ["eof", "reset", "error"])
async def test_a_broken_stream_is_taken_back_and_begun_again(bench, broken):
    bench.fake.replies(Reply("Half of it, and ", broken=broken, gap=0.005), "All of it.")
    result = await bench.say()
    assert result.final_response == "All of it."
    assert bench.live.startswith("Half") and "Half" not in bench.live.partition("|")[2]


@pytest.mark.parametrize("rest", ["four five.", "two three four five.", "One two three four five."])
async def test_text_that_cannot_be_taken_back_is_continued_without_repeats(bench, rest):
    bench.configure(retries=0)
    add_fallback(bench)
    bench.fake.replies(Reply("One two three ", broken="eof"), Reply(pieces=list(rest)))
    result = await bench.say(live="append")
    assert result.final_response == "One two three four five."
    assert result.final_response.startswith(bench.live)
    assert "One two three" in json.dumps(bench.fake.asks[1].messages)


@pytest.mark.parametrize("signs_of_life", [0, 9999])
async def test_a_stalled_stream_is_noticed(bench, signs_of_life):
    stall = Reply(raw=[b": alive\n\n"] * signs_of_life + [asyncio.Event()], gap=0.01)
    bench.configure(timeout=0.1, retries=5)
    bench.fake.replies(stall, "ok")
    assert (await bench.say()).final_response == "ok"


@pytest.mark.parametrize("raw", [b"<html>", b"data: {oops\n\n", b"data: 3\n\n", b""])
async def test_nonsense_from_the_server_becomes_a_notice(bench, raw):
    bench.fake.replies(Reply(raw=[raw]))
    assert (await bench.say()).stop_reason == "failed"


@pytest.mark.parametrize("change", [{"base_url": "nowhere"}, {"api_key": "a\nb"}])
async def test_a_malformed_setting_becomes_a_notice(bench, change):
    bench.configure(**change)
    assert "malformed" in (await bench.say()).notice


async def test_surrogates_are_joined_or_replaced(bench):
    split = Reply(pieces=["a\ud83c", "\udf32 \ud83c b"], reasoning="\ud800")
    split.calls = [("clock", '{"a": "\\ud800"}')]
    bench.fake.replies(split, "ok")
    result = await bench.say()
    assert (result.content_segments[0].content, result.final_response) == ("a🌲 \ufffd b", "ok")
    assert json.dumps(result.messages, ensure_ascii=False).encode()
