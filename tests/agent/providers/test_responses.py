"""OpenAI's Responses protocol, and the fake as OpenAI's own SDK reads it."""

import json
from typing import get_type_hints

import pytest
from pydantic import TypeAdapter

from agent.events import Finished, Responded
from agent.providers.endpoint import Endpoint
from agent.settings import ModelEntry
from tests.agent.bench import only_openai, only_responses
from tests.fakes import responses
from tests.fakes.model import Reply

CLOCK = [("clock", {})]
IMAGE = "data:image/png;base64,AAAA"
USE_RESPONSES = (
    "Function tools with reasoning_effort are not supported for m in /v1/chat/completions. "
    "To use function tools, use /v1/responses or set reasoning_effort to 'none'."
)


def sent(bench):
    """The last request's items, each by its phase, role or type."""
    items = bench.fake.asks[-1].body["input"]
    return [item.get("phase") or item.get("role") or item["type"] for item in items]


def restart(bench):
    bench.history = json.loads(json.dumps(bench.history))
    bench.configure()


@only_responses
async def test_the_sdk_reads_the_fake(bench):
    import openai

    reply = Reply("It is nearly noon.", [("clock", {"zone": "UTC"})], reasoning="hm")
    bench.fake.replies(reply)
    hello = [{"type": "message", "role": "user", "content": "hi"}]
    async with (
        openai.AsyncOpenAI(base_url=bench.settings.base_url, api_key="k") as client,
        client.responses.stream(model="m", input=hello, store=False) as stream,
    ):
        response = await stream.get_final_response()
    reasoning, message, call = response.output
    assert (response.output_text, message.phase) == (reply.text, "commentary")
    assert json.loads(call.arguments) == {"zone": "UTC"} and reasoning.encrypted_content


@pytest.mark.parametrize("ending", [{}, {"cut_off": True}, {"broken": "error"}])
def test_each_event_of_the_fake_has_the_type_that_the_sdk_declares(ending):
    from openai.types.responses import ResponseStreamEvent

    reply = Reply("Noon.", CLOCK, reasoning="hm", commentary=["Looking."], **ending)
    events = list(responses.events(None, reply, None))
    declared = TypeAdapter(ResponseStreamEvent)
    assert [declared.validate_python(it).type for it in events] == [it["type"] for it in events]


@only_responses
async def test_a_request_has_the_shape_that_the_sdk_declares(bench):
    from openai.types.responses import FunctionToolParam, ResponseInputItemParam
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

    bench.fake.replies(Reply("Looking.", CLOCK, reasoning="hm"), "Noon.")
    await bench.say(images=[IMAGE])
    body = bench.fake.asks[-1].body
    assert body.keys() | responses.KEYS <= get_type_hints(ResponseCreateParamsStreaming).keys()
    assert TypeAdapter(list[FunctionToolParam]).validate_python(body["tools"]) == body["tools"]
    for item in body["input"]:  # the SDK wants reasoning's id, which only a stored item can have
        item = item | {"id": "rs"} if item["type"] == "reasoning" else item
        assert TypeAdapter(ResponseInputItemParam).validate_python(item).keys() == item.keys()


@only_responses
async def test_reasoning_and_phases_go_back_in_order_after_a_restart(bench):
    bench.fake.replies(Reply("Looking.", CLOCK, reasoning="a"), Reply("Noon.", reasoning="b"))
    result = await bench.say()
    assert result.usage.cached_tokens == 80 and "encrypted" not in json.dumps(result.as_dict())
    restart(bench)
    await bench.say()
    assert sent(bench) == [
        *("user", "reasoning", "commentary", "function_call", "function_call_output"),
        *("reasoning", "final_answer", "user"),
    ]
    before, after = (ask.body["input"] for ask in bench.fake.asks[1:])
    assert after[: len(before)] == before
    bench.configure(name="another")
    await bench.say()
    assert "reasoning" not in sent(bench)


@only_responses
async def test_reasoning_is_left_out_where_a_gate_took_what_followed_it(bench):
    bench.gate("HookResult('BIRD' not in response, 'block', 'No.')")
    bench.fake.replies(Reply("BIRD", CLOCK, reasoning="a"), Reply("BIRD", reasoning="b"), "ok")
    await bench.say()
    await bench.say()
    assert sent(bench) == ["user", "function_call", "function_call_output", "final_answer", "user"]


@only_responses
async def test_reasoning_that_cannot_be_verified_is_dropped_once_and_for_good(bench):
    bench.fake.replies(Reply("One.", reasoning="a"))
    await bench.say()
    bench.history[-1]["native"]["layout"][0]["encrypted_content"] = "another key's"
    assert (await bench.say()).final_response == "One."
    assert bench.fake.refusals.pop() == "invalid_encrypted_content"
    restart(bench)
    await bench.say()
    assert sent(bench) == ["user", "final_answer", "user", "reasoning", "final_answer", "user"]


@only_responses
async def test_commentary_and_answer_in_one_response_each_get_their_surface(bench):
    bench.fake.replies(Reply("Noon.", commentary=["Let me see.", "Nearly."], reasoning="a"))
    result = await bench.say()
    shown = [(it.shown.surface, it.shown.text) for it in bench.seen(Responded | Finished)]
    assert shown == [("commentary", "Let me see."), ("commentary", "Nearly."), ("final", "Noon.")]
    assert (result.final_response, result.total_turns) == ("Noon.", 1)
    await bench.say()
    assert sent(bench) == ["user", "reasoning", "commentary", "commentary", "final_answer", "user"]


@only_responses
async def test_commentary_is_not_repeated_when_the_answer_after_it_breaks(bench):
    bench.fake.replies(Reply("No", commentary=["Let me see."], broken="error"), "Noon.")
    result = await bench.say()
    assert [it.content for it in result.content_segments] == ["Let me see.", "Noon."]
    assert sent(bench) == ["user", "commentary"]


@only_responses
async def test_commentary_alone_does_not_end_the_turn_or_go_on_for_ever(bench):
    bench.fake.replies(Reply("Let me see.", phase="commentary"), "Noon.")
    assert (await bench.say()).final_response == "Noon."
    assert sent(bench) == ["user", "commentary"]
    bench.fake.replies(Reply("Let me see.", phase="commentary"))
    assert (await bench.say()).total_turns == 3


@only_responses
async def test_a_final_answer_beside_a_call_is_checked_as_final_and_ends_the_turn(bench):
    bench.fake.replies(Reply("Noon.", CLOCK, phase="final_answer"), "")
    result = await bench.say()
    assert bench.seen(Responded)[0].shown.surface == "final"
    assert (result.stop_reason, result.final_response, result.notice) == ("answered", "Noon.", "")


@only_responses
async def test_a_response_that_comes_whole_is_read(bench):
    *_, end = responses.events(None, Reply("Noon.", commentary=["Hm."]), None)
    body = [json.dumps(end["response"]).encode()]
    bench.fake.replies(Reply(raw=body, headers={"Content-Type": "application/json"}))
    assert [it.content for it in (await bench.say()).content_segments] == ["Hm.", "Noon."]


def failed(code):
    return {"type": "response.failed", "response": {"error": {"code": code, "message": "No."}}}


@only_responses
@pytest.mark.parametrize(
    ("event", "retried"),
    [
        (failed("server_error"), True),
        (failed("rate_limit_exceeded"), True),
        (failed("invalid_prompt"), False),
        ({"type": "error", "code": "server_error", "message": "No."}, True),
        ({"type": "error", "code": "bio_policy", "message": "No."}, False),
        ({"type": "error", "error": {"code": "insufficient_quota", "message": "No."}}, False),
    ],
)
async def test_a_failure_is_retried_only_if_it_may_pass(bench, event, retried):
    bench.fake.replies(Reply(raw=[event]), "ok")
    result = await bench.say()
    assert result.final_response == "ok" if retried else result.notice.endswith("It said: No.")


@only_openai
async def test_a_server_that_asks_for_responses_gets_it_with_the_config_translated(bench):
    schema = {"name": "answer", "schema": {"type": "object"}}
    extra_body = {
        "reasoning_effort": "low",
        "verbosity": "high",
        "response_format": {"type": "json_schema", "json_schema": schema},
        "tool_choice": {"type": "function", "function": {"name": "clock"}},
        "max_completion_tokens": 500,
        "temperature": 1,
        "seed": 7,
    }
    bench.configure(extra_body=extra_body)
    refusal = Reply(USE_RESPONSES, status=400)
    bench.fake.script = lambda ask: Reply("ok") if "input" in ask.body else refusal
    first, second = await bench.say(), await bench.say()
    assert (first.final_response, second.final_response, len(bench.fake.asks)) == ("ok", "ok", 3)
    assert "seed" in first.notice and not second.notice
    wanted = {
        "reasoning": {"effort": "low"},
        "text": {"verbosity": "high", "format": {"type": "json_schema", **schema}},
        "tool_choice": {"type": "function", "name": "clock"},
        "max_output_tokens": 500,
        "temperature": 1,
    }
    assert wanted.items() <= bench.fake.asks[-1].body.items()


@only_openai
async def test_a_protocol_that_the_operator_chose_is_kept(bench):
    bench.configure(protocol="chat")
    bench.fake.replies(Reply(USE_RESPONSES, status=400))
    assert "use /v1/responses" in (await bench.say()).notice
    assert len(bench.fake.asks) == 1


@pytest.mark.parametrize(
    ("settings", "protocol"),
    [
        ({}, "responses"),
        ({"base_url": "https://api.openai.com/v1/"}, "responses"),
        ({"protocol": "chat"}, "chat"),
        ({"extra_body": {"stop": ["END"]}}, "chat"),
        ({"base_url": "https://openrouter.ai/api/v1"}, "chat"),
    ],
)
def test_responses_is_the_default_at_openai_alone(settings, protocol):
    assert Endpoint(ModelEntry(name="m", **settings), http=None).protocol == protocol
