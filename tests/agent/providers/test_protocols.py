"""Each protocol as real servers bend it, and the fake as the vendors' own SDKs read it."""

import asyncio
import json

import pytest

from tests.agent.bench import only_anthropic, only_openai
from tests.fakes.model import Reply

CLOCK = [("clock", {})]
FULL = Reply("It is nearly noon here.", [("clock", {"zone": "UTC"})], reasoning="hm")
HI = [{"role": "user", "content": "hi"}]


def chunk(finish=None, **delta):
    return {"choices": [{"delta": delta, "finish_reason": finish}]}


def fragment(arguments, name=None, **rest):
    return chunk(tool_calls=[{"function": {"name": name, "arguments": arguments}, **rest}])


@only_openai
async def test_the_openai_sdk_reads_the_fake(bench):
    import openai

    bench.fake.replies(FULL)
    async with openai.AsyncOpenAI(base_url=bench.settings.base_url, api_key="k") as client:
        async with client.chat.completions.stream(model="m", messages=HI) as stream:
            message = (await stream.get_final_completion()).choices[0].message
        heard = await client.audio.transcriptions.create(model="m", file=("a.ogg", b"x"))
        assert (await client.models.list()).data
        with pytest.raises(openai.BadRequestError):
            orphan = [*HI, {"role": "tool", "tool_call_id": "a", "content": "x"}]
            await client.chat.completions.create(model="m", messages=orphan, stream=True)
    assert (message.content, heard.text) == (FULL.text, bench.fake.transcript)
    assert json.loads(message.tool_calls[0].function.arguments) == {"zone": "UTC"}
    assert bench.fake.refusals.pop()


@only_anthropic
async def test_the_anthropic_sdk_reads_the_fake(bench):
    import anthropic

    bench.fake.replies(FULL)
    url = bench.settings.base_url.removesuffix("/v1")
    async with (
        anthropic.AsyncAnthropic(base_url=url, api_key="k") as client,
        client.messages.stream(model="m", messages=HI, max_tokens=9) as stream,
    ):
        thinking, text, use = (await stream.get_final_message()).content
    assert (thinking.thinking, text.text, use.input) == ("hm", FULL.text, {"zone": "UTC"})


@only_openai
@pytest.mark.parametrize(
    "fragments",
    [
        [fragment('{"n":1}', "clock", id="a"), fragment('{"n":2}', "clock", id="b")],
        [fragment('{"n":1}', "clock", index=0), fragment('{"n":2}', "clock", index=0)],
        [
            fragment({"n": 1}, "clock", id="a", index=0),
            fragment({"n": 2}, "clock", id="a", index=1),
        ],
        [fragment('{"n"', "clock"), fragment(":1}"), fragment("", "clock"), fragment('{"n":2}')],
        [
            *(fragment('{"n":', "clock", id=f"c{n}", index=n) for n in (1, 2)),
            *(fragment(f"{n}}}", "clock", id=f"c{n}", index=n) for n in (1, 2)),
        ],
    ],
    ids=["no index", "one index", "one id", "neither", "interleaved"],
)
async def test_parallel_calls_are_told_apart(bench, fragments):
    bench.fake.replies(Reply(raw=[*fragments, chunk("stop")]), "ok")
    result = await bench.say()
    assert [call.arguments for call in result.tool_calls] == [{"n": 1}, {"n": 2}]


@only_openai
async def test_events_are_read_however_they_are_framed_and_cut(bench):
    body = (
        ': PROCESSING\r\n\r\ndata:{"choices":\r\ndata: [{"delta":{"content":"é","reasoning":"x"}}]}'
        "\r\n\r\ndata:\n\ndata: [DONE]\n\n"
    ).encode()
    bench.fake.replies(Reply(raw=[*(bytes([byte]) for byte in body), asyncio.Event()], gap=1e-4))
    result = await bench.say()
    assert result.final_response == "é" and result.usage.total_tokens


@only_openai
async def test_a_server_that_does_not_stream_is_understood(bench):
    body = {"choices": [{"message": {"content": "ok"}, "finish_reason": "stop"}]}
    raw = [json.dumps(body, indent=1).encode()]
    bench.fake.replies(Reply(raw=raw, headers={"Content-Type": "application/json"}))
    assert (await bench.say()).final_response == "ok"


@only_openai
@pytest.mark.parametrize(
    "error", [{"error": "busy"}, {"object": "error", "code": 503}, chunk("error"), {"choices": [3]}]
)
async def test_an_error_inside_a_stream_is_retried(bench, error):
    bench.fake.replies(Reply(raw=[chunk(content="Half"), error, b"data: [DONE]\n\n"]), "ok")
    assert (await bench.say()).final_response == "ok"


@only_openai
async def test_reasoning_goes_back_to_its_own_model_only_and_never_shows(bench):
    signed = {"google": {"thought_signature": "sig"}}
    detail = {"type": "reasoning.text", "index": 0}
    raw = [
        chunk(reasoning_content="", reasoning_details=[detail | {"text": "need "}]),
        chunk(reasoning_details=[detail | {"text": "clock", "signature": "s"}]),
        fragment("{}", "clock", id="a", extra_content=signed),
        chunk("tool_calls"),
    ]
    bench.fake.replies(Reply(raw=raw), "ok")
    assert "need" not in json.dumps((await bench.say()).as_dict())
    bench.history = json.loads(json.dumps(bench.history))
    bench.configure()  # as after a restart
    await bench.say()
    echoed = bench.fake.asks[-1].messages[1]
    assert echoed["reasoning_content"] == ""
    assert echoed["reasoning_details"] == [detail | {"text": "need clock", "signature": "s"}]
    assert echoed["tool_calls"][0]["extra_content"] == signed
    bench.configure(name="another")
    await bench.say()
    assert "sig" not in json.dumps(bench.fake.asks[-1].messages)


@only_openai
@pytest.mark.parametrize(
    ("refusal", "wanted"),
    [
        ("The reasoning_content must be passed back", lambda body: "reasoning_content" in body),
        ("Function call is missing a thought_signature", lambda body: "skip_thought" in body),
        ("Unsupported parameter: 'max_tokens'", lambda body: "max_completion_tokens" in body),
        ("Unknown field stream_options", lambda body: "stream_options" not in body),
    ],
)
async def test_a_refusal_that_names_its_cure_is_met_once_and_remembered(bench, refusal, wanted):
    bench.configure(max_tokens=50)
    bench.fake.replies(Reply(calls=CLOCK), "ok")
    await bench.say()
    bench.fake.script = lambda ask: (
        Reply("ok") if wanted(str(ask.body)) else Reply(refusal, status=400)
    )
    assert (await bench.say()).stop_reason == (await bench.say()).stop_reason == "answered"
    assert len(bench.fake.asks) == 5


def stopped(reason, text):
    return Reply(
        raw=[
            {"type": "something_new"},
            {
                "type": "content_block_start",
                "index": 0,
                "content_block": {"type": "text", "text": text},
            },
            {"type": "message_delta", "delta": {"stop_reason": reason}},
        ]
    )


@only_anthropic
async def test_a_paused_turn_is_continued_and_a_refusal_is_reported(bench):
    bench.fake.replies(stopped("pause_turn", "One, "), "two.", stopped("refusal", ""))
    result = await bench.say()
    assert (result.final_response, result.usage.cached_tokens) == ("One, two.", 40)
    assert "content filter" in (await bench.say()).notice
    assert len(bench.fake.asks) == 3


@only_anthropic
async def test_a_failed_call_is_marked_as_an_error(bench):
    bench.fake.replies(Reply(calls=[*CLOCK, ("nothing", {})]), "ok")
    await bench.say()
    results = bench.fake.asks[-1].messages[-1]["content"]
    assert [result.get("is_error") for result in results] == [None, True]
