"""The context size is asked for, or found out, and a request is never cut in silence."""

import json

import pytest

from agent.compaction import SUMMARY_PROMPT
from agent.messages import assistant_message, estimate_tokens, user_message
from tests.agent.bench import only_openai
from tests.fakes.model import Reply

PROPS = {"default_generation_settings": {"n_ctx": 4096}}
LOADED = {"models": [{"name": "m:latest", "context_length": 4096}]}


def chatter(turns, words="Rows of leeks and kale grow in the garden. "):
    return [m for _ in range(turns) for m in (user_message(words * 20), assistant_message("Yes."))]


def cutting_at(size):
    """Like Ollama, which reads what fits, and says so only in its count."""

    def script(ask):
        whole = ask.size // 4 <= size
        text = "GIST" if ask.system.startswith(SUMMARY_PROMPT[:20]) else f"whole={whole}"
        return Reply(text, read=ask.size // 4 if whole else int(size * 0.8))

    return script


@pytest.mark.parametrize(
    ("pages", "advice"),
    [
        ({"/v1/models": {"data": [{"id": "m", "context_length": 4096}]}}, "at the server"),
        ({"/v1/models": {"data": [{"id": "m", "max_model_len": 4096}]}}, "at the server"),
        ({"/props": PROPS}, "--ctx-size"),
        ({"/api/ps": LOADED}, "OLLAMA_CONTEXT_LENGTH"),
        ({"/api/ps": {"models": []}, "/api/show": {"parameters": "num_ctx   4096"}}, "OLLAMA"),
        ({"/api/v0/models": {"data": [{"id": "m", "loaded_context_length": 4096}]}}, "LM Studio"),
    ],
)
async def test_the_server_is_asked_and_the_owner_hears_once_when_it_matters(bench, pages, advice):
    bench.fake.pages |= pages
    assert (await bench.say()).notice == ""
    for told in True, False:
        bench.history = chatter(30)
        result = await bench.say()
        assert estimate_tokens(result.messages) < 4096
        assert (advice in result.notice and "4,096" in result.notice) == told
    assert max(ask.size for ask in bench.fake.asks) < 4096 * 3


@pytest.mark.parametrize("listed", [1_000_000, "many", -1, None])
async def test_a_server_never_raises_the_configured_size(bench, listed):
    bench.fake.pages["/v1/models"] = {"data": [{"id": "m", "context_length": listed}, "junk"]}
    await bench.say()
    assert bench.model.context_tokens == 128_000


@only_openai
async def test_a_template_without_tools_is_reported_though_the_server_would_take_them(bench):
    abilities = {"supports_tools": False, "supports_tool_calls": False}
    bench.fake.pages["/props"] = PROPS | {"chat_template_caps": abilities}
    assert "not support tools" in (await bench.say()).notice
    assert bench.fake.asks[0].tools == []


@only_openai
@pytest.mark.parametrize("says", [True, False], ids=["once it has loaded", "never"])
async def test_an_answer_to_a_cut_request_is_replaced(bench, says):
    def script(ask):
        if says:
            bench.fake.pages["/api/ps"] = LOADED
        return cutting_at(4096)(ask)

    bench.fake.pages["/api/ps"] = {"models": []} if says else None
    bench.fake.script, bench.history = script, chatter(80)
    result = await bench.say()
    assert result.final_response == "whole=True" and "GIST" in json.dumps(result.messages)
    assert "False" not in bench.live.rpartition("|")[2]
    assert "OLLAMA_CONTEXT_LENGTH" in result.notice and bench.model.context_tokens == 4096
    assert result.usage.output_tokens == 10 * len(bench.fake.asks)


@only_openai
async def test_an_answer_that_cannot_be_taken_back_says_that_the_request_was_cut(bench):
    bench.history = chatter(80)
    bench.fake.script = lambda ask: Reply("It was leeks, I think. ", read=3277)
    assert "read only a part" in (await bench.say(live="append")).notice


@only_openai
@pytest.mark.parametrize(
    ("words", "bytes_a_token"),
    [("Rows of leeks. ", 5), ("-" * 40, 30), ("Ряды капусты и моркови. ", 9), ("1,2,", 4)],
)
async def test_a_text_that_takes_few_tokens_is_not_taken_for_cut(bench, words, bytes_a_token):
    bench.fake.script = lambda ask: Reply("ok", read=ask.size // bytes_a_token)
    bench.history = chatter(100, words)
    result = await bench.say()
    assert (result.notice, len(bench.fake.asks)) == ("", 1)


@pytest.mark.parametrize(
    "refusal",
    [
        "request (9031 tokens) exceeds the available context size (4096 tokens)",
        "This model's maximum context length is 4096 tokens. However, you requested 9031.",
        "prompt is too long: 9031 tokens > 4096 maximum",
        "The maximum context length is 4,096 tokens.",
        "Prompt contains 9031 tokens, too large for model with 4096 maximum context length",
    ],
)
async def test_the_size_that_a_refusal_names_spares_the_next_one(bench, refusal):
    bench.fake.script = lambda ask: Reply(refusal, status=400) if ask.size > 16_000 else Reply("ok")
    for _ in range(2):
        bench.history = chatter(40)
        assert (await bench.say()).final_response == "ok"
    assert sum(ask.size > 16_000 for ask in bench.fake.asks) == 1


@pytest.mark.parametrize(("size", "tokens"), [("100,000", 100_000), ("100k", 128_000)])
async def test_the_first_digits_of_a_size_are_not_taken_for_the_size(bench, size, tokens):
    bench.fake.replies(Reply(f"The context length is {size} tokens.", status=400), "ok")
    await bench.say()
    assert bench.model.context_tokens == tokens
