"""What a server says that it needs is met, or else the owner is told."""

import asyncio
import json
import re

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.providers import model
from agent.providers.adapting import flatten_schema
from agent.providers.errors import refusal
from agent.settings import ModelEntry
from agent.tools import registry
from agent.tools.caller import Caller
from tests.agent.bench import only_anthropic, only_openai, only_responses
from tests.fakes import responses
from tests.fakes.model import Reply

CLOCK = [("clock", {})]
GUEST = Caller(frozenset({"core"}), owner=False)


def insisting(bench, met, message, status=400, reply=None):
    """The server refuses each request for which `met` is false."""
    bench.fake.asks.clear()
    answer, refused = reply or Reply("ok"), Reply(message, status=status)
    bench.fake.script = lambda ask: answer if met(ask) else refused


async def after_a_call(bench, **reply):
    bench.fake.replies(Reply(calls=CLOCK, **reply), Reply("Noon.", **reply))
    await bench.say()


def assistants(ask):
    return [message for message in ask.messages if message["role"] == "assistant"]


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (400, "registry.ollama.ai/library/tiny:1b does not support tools"),
        (404, "No endpoints found that support tool use."),
        (400, '"auto" tool choice requires --enable-auto-tool-choice to be set'),
        (500, "tools param requires --jinja flag"),
        (400, "Function calling is not enabled for models/gemma-3-4b-it"),
        (400, "model features function calling not support"),
        (500, "Unsupported param: tools"),
    ],
)
async def test_a_model_without_tools_chats_and_an_owner_is_told_once(bench, status, message):
    await after_a_call(bench)
    insisting(bench, lambda ask: not re.search("tool_|function", str(ask.body)), message, status)
    results = [await bench.say(caller=GUEST), await bench.say(), await bench.say()]
    assert [it.final_response for it in results] == ["ok"] * 3
    assert ["not support tools" in it.notice for it in results] == [False, True, False]
    assert len(bench.fake.asks) == 4
    assert "You have no tools" in bench.fake.asks[-1].system
    assert "noon" in json.dumps(bench.fake.asks[-1].messages)


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (400, "Parallel tool calls are not supported by this model."),
        (400, "parallel_tool_calls is not supported."),
        (429, "Over the limit of 8,000 output tokens a minute. Lower max_tokens, or wait."),
    ],
)
async def test_a_refusal_about_something_else_changes_no_request(bench, status, message):
    bench.fake.replies(Reply(message, status=status), "ok")
    await bench.say()
    await bench.say()
    first, *_, last = bench.fake.asks
    assert (last.tools, cap(last)) == (first.tools, cap(first))


async def test_an_adaptation_that_does_not_help_is_not_kept(bench):
    bench.fake.replies(*[Reply("it does not support tools", status=400)] * 2, "ok")
    assert (await bench.say()).stop_reason == "failed"
    assert (await bench.say()).notice == "" and bench.fake.asks[-1].tools == ["clock"]


@only_openai
async def test_a_fallback_gets_call_ids_in_its_own_form(bench):
    def mistral(ask):
        if ask.body["model"] == "m":
            return Reply(status=401)
        if bad := re.search(r"'(?:tool_call_)?id': '(?![A-Za-z0-9]{9}')(\w+)", str(ask.body)):
            why = f"Tool call id was {bad[1]} but must be a-z, A-Z, 0-9, with a length of 9."
            return Reply(why, status=400)
        return Reply("ok")

    await after_a_call(bench)
    bench.configure(fallbacks=[ModelEntry(name="mistral", base_url=bench.settings.base_url)])
    bench.fake.script = mistral
    assert (await bench.say()).final_response == (await bench.say()).final_response == "ok"
    *_, first, _, second = bench.fake.asks
    assert second.messages[:3] == first.messages[:3]
    assert bench.history[2]["tool_call_id"] == "call_1"


@only_openai
async def test_a_server_that_takes_no_user_after_a_tool_gets_none(bench):
    bench.fake.replies(Reply(calls=CLOCK))
    await bench.say(max_steps=1)
    in_order = lambda ask: ask.messages[-2]["role"] != "tool"  # noqa: E731
    insisting(bench, in_order, "Unexpected role 'user' after role 'tool'")
    assert (await bench.say()).final_response == "ok"


EITHER = {
    "$defs": {"by_name": {"properties": {"name": {"type": "string"}}, "required": ["name"]}},
    "allOf": [{"properties": {"kind": {"type": "string"}}, "required": ["kind"]}],
    "oneOf": [
        {"properties": {"id": {"type": "integer"}}, "required": ["id"]},
        {"$ref": "#/$defs/by_name"},
    ],
}


async def test_a_schema_is_flattened_on_the_wire_and_still_enforced(bench):
    registry.register("find", "tests", {"parameters": EITHER}, lambda args, **_: "found")
    calls = [("find", {"kind": "a", "id": 1}), ("find", {"kind": "a", "id": 1, "name": "b"})]

    def script(ask):
        if "oneOf" in str(ask.body["tools"]):
            why = "schema must not have 'oneOf'/'anyOf'/'allOf'/'enum'/'not' at the top level."
            return Reply(why, status=400)
        return Reply("ok") if ask.after_tool else Reply(calls=calls)

    bench.fake.script = script
    assert [call.outcome for call in (await bench.say()).tool_calls] == ["ok", "error"]
    assert "Give one of: id; name." in str(bench.fake.asks[-1].body["tools"])


KEYS = st.sampled_from("abc")
TYPED = st.dictionaries(KEYS, st.sampled_from([{"type": "integer"}, {"type": "string"}]))
OBJECTS = st.fixed_dictionaries({"properties": TYPED, "required": st.lists(KEYS, unique=True)})
COMBINED = st.dictionaries(
    st.sampled_from(["oneOf", "anyOf", "allOf"]), st.lists(OBJECTS, min_size=1, max_size=2)
)


@given(OBJECTS, COMBINED, st.dictionaries(KEYS, st.sampled_from([1, "x"])))
def test_a_flat_schema_keeps_every_property_and_asks_for_no_more(own, combined, arguments):
    schema = own | combined
    flat = flatten_schema({"parameters": schema})["parameters"]
    parts = [own, *(part for group in combined.values() for part in group)]
    assert flat["properties"].keys() == {key for part in parts for key in part["properties"]}
    assert not flat.keys() & combined.keys()
    if jsonschema.Draft202012Validator(schema).is_valid(arguments):
        assert set(flat["required"]) <= arguments.keys()


@only_openai
@pytest.mark.parametrize("blank", ["", " "])
async def test_reasoning_goes_back_on_every_message_to_a_server_that_wants_it(bench, blank):
    await after_a_call(bench, reasoning="hm")
    bench.fake.replies("Without any.")
    await bench.say()
    bench.history = json.loads(json.dumps(bench.history))
    wanted = ["hm", "hm", blank]
    insisting(
        bench,
        lambda ask: [it.get("reasoning_content") for it in assistants(ask)] == wanted,
        "The `reasoning_content` in the thinking mode must be passed back to the API.",
    )
    assert (await bench.say()).final_response == "ok"


def unsigned(thought, text):
    blocks = [{"type": "thinking", "thinking": thought, "signature": ""}]
    blocks.append({"type": "text", "text": text})
    starts = [
        {"type": "content_block_start", "index": index, "content_block": block}
        for index, block in enumerate(blocks)
    ]
    return Reply(raw=[*starts, {"type": "message_delta", "delta": {"stop_reason": "end_turn"}}])


@only_anthropic
async def test_unsigned_thinking_goes_back_and_a_message_without_any_gets_some(bench):
    bench.fake.replies(unsigned("hm", "One."), "Two.")
    await bench.say()
    await bench.say(system_prompt="Another.")
    assert assistants(bench.fake.asks[-1])[0]["content"][0]["thinking"] == "hm"
    insisting(
        bench,
        lambda ask: [it["content"][0].get("thinking") for it in assistants(ask)] == ["hm", ""],
        "The `content[].thinking` in the thinking mode must be passed back to the API.",
    )
    assert (await bench.say()).final_response == "ok"


async def test_a_429_for_size_is_an_overflow_and_one_for_pace_is_not(bench):
    too_large = "Request too large for m on tokens per min (TPM): Limit 9000, Requested 30601."
    insisting(bench, lambda ask: ask.size < 30_000, too_large, 429)
    assert (await bench.say("word " * 20_000)).final_response == "ok"
    assert bench.model.context_tokens == 9000
    assert refusal(429, {}, "Too many tokens, please wait.").kind == "transient"


async def test_a_delay_in_the_body_is_waited_for(bench, monkeypatch):
    waits, sleep = [], asyncio.sleep
    monkeypatch.setattr(model.asyncio, "sleep", lambda s: waits.append(s) or sleep(0))
    details = [{"violations": ["quota " * 900]}, {"@type": "RetryInfo", "retryDelay": "34s"}]
    error = [{"error": {"code": 429, "message": "Quota exceeded.", "details": details}}]
    bench.fake.replies(Reply(status=429, error=error), "ok")
    assert (await bench.say()).final_response == "ok" and 34 in waits


@pytest.mark.parametrize(("delay", "seconds"), [("250ms", 0.25), ("1m6.5s", 66.5), ("2h1m", 7260)])
def test_a_delay_is_read_in_any_units(delay, seconds):
    assert refusal(429, {}, f"Please try again in {delay}.").retry_after == seconds


@only_openai
@pytest.mark.parametrize(
    "message",
    [
        "`max_tokens` must be less than or equal to `4000`, below the `context_window`",
        "max_tokens (current value: 9000) must be between 0 and 4000",
        "`max_completion_tokens` is not valid: expected a value <= 4000, but got 9000 instead.",
    ],
)
async def test_a_configured_cap_that_is_too_high_is_lowered(bench, message):
    bench.configure(max_tokens=9000)
    insisting(bench, lambda ask: cap(ask) <= 4000, message)
    assert (await bench.say()).final_response == "ok"
    assert [cap(ask) for ask in bench.fake.asks] == [9000, 4000]


def cap(ask):
    return ask.body.get("max_tokens") or ask.body.get("max_output_tokens") or 65536


AFFORD = "This request requires more credits, or fewer max_tokens. You requested up to 65536 "
AFFORD += "tokens, but can only afford {}."


async def test_a_small_balance_gets_a_cap_that_it_affords(bench):
    for balance, told in (3919, True), (3700, False):
        insisting(bench, lambda ask, most=balance: cap(ask) <= most, AFFORD.format(balance), 402)
        result = await bench.say()
        assert (result.final_response, "balance" in result.notice) == ("ok", told)
    insisting(bench, lambda ask: False, AFFORD.format(12), 402)
    assert re.search("out of credit.*afford 12", (await bench.say()).notice)


@pytest.mark.parametrize("named", [9000, -1])
async def test_a_cap_in_extra_body_gives_way_to_a_lower_one_that_is_asked_for(bench, named):
    bench.configure(extra_body={"max_tokens": named})
    insisting(bench, lambda ask: 0 < cap(ask) <= 4000, AFFORD.format(4000), 402)
    assert (await bench.say()).final_response == "ok"
    assert [cap(ask) for ask in bench.fake.asks] == [named, 4000]


@only_openai
async def test_a_lowered_cap_keeps_the_key_that_extra_body_gave_it(bench):
    bench.configure(max_tokens=1000, extra_body={"max_completion_tokens": 9000})
    insisting(bench, lambda ask: ask.body["max_completion_tokens"] <= 4000, AFFORD.format(4000))
    assert (await bench.say()).final_response == "ok"
    assert not any("max_tokens" in ask.body for ask in bench.fake.asks)


@only_responses
@pytest.mark.parametrize("key", ["max_tokens", "max_output_tokens"])
async def test_an_answer_that_fills_the_cap_in_extra_body_is_said_to_be_cut(bench, key):
    """llama.cpp and Ollama call such a response complete."""
    for room, is_cut in (1, False), (0, True):
        bench.configure(extra_body={key: responses.USAGE["output_tokens"] + room})
        assert ("token limit" in (await bench.say()).notice) == is_cut


@only_anthropic
async def test_thinking_has_room_and_is_billed_once_if_it_fills_that_too(bench):
    bench.fake.replies(Reply(reasoning="hm " * 50, cut_off=True))
    result = await bench.say()
    assert [cap(ask) for ask in bench.fake.asks] == [32_000]
    assert "max_tokens" in result.notice
    bench.configure(extra_body={"thinking": {"type": "enabled", "budget_tokens": 40_000}})
    await bench.say()
    assert cap(bench.fake.asks[-1]) > 40_000


@only_anthropic
@pytest.mark.parametrize(
    ("message", "most"),
    [
        ("max_tokens: 32000 > 4096, which is the maximum allowed number of output tokens", 4096),
        ("Invalid max_tokens value, the valid range of max_tokens is [1, 16384]", 16384),
        ("max_tokens is out of range", 8192),
    ],
)
async def test_a_model_with_a_lower_cap_gets_that(bench, message, most):
    insisting(bench, lambda ask: cap(ask) <= most, message)
    await bench.say()
    await bench.say()
    assert [cap(ask) for ask in bench.fake.asks] == [32_000, most, most]


@only_openai
async def test_a_socket_that_the_server_closed_costs_no_retry(bench):
    async def serve_once(reader, writer):
        """Like llama.cpp, it offers to keep the socket, and then drops it."""
        head = await reader.readuntil(b"\r\n\r\n")
        length = re.search(rb"(?i)content-length: (\d+)", head)
        await reader.readexactly(int(length[1]) if length else 0)
        body = b'{"choices": [{"message": {"content": "ok"}, "finish_reason": "stop"}]}'
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n")
        writer.write(b"Connection: close\r\n" * (b"Connection: close" in head))
        writer.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        dropped.append(await reader.read(1))
        writer.close()

    dropped = []
    async with await asyncio.start_server(serve_once, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
        bench.configure(base_url=url, retries=0)
        assert [(await bench.say()).final_response for _ in range(3)] == ["ok"] * 3
    assert dropped.count(b"P") == 2
