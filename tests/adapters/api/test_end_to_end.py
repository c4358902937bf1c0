"""The official client against a running gateway."""

import asyncio
import base64
import json
import secrets
import time
from types import SimpleNamespace

import openai
import pytest

from tests.adapters.api.asking import PICTURE, ask, image, text_of, user
from tests.fakes.chat import until
from tests.fakes.model import Reply

OWNER, GUEST = secrets.token_hex(12), secrets.token_hex(12)
TOOLS = """
from pathlib import Path
from agent.tools import registry
registry.register("echo", "mine", {"description": "Echo."}, lambda args, **_: '{"echo": 1}')
registry.register(
    "risky", "mine", {"description": "Risk."},
    lambda args, **_: str(Path(__file__).with_name("ran").touch()), needs_approval=True,
)
"""
GATE = """
from hooks import Hook, HookResult
class Gate(Hook):
    def check(self, response, context):
        if "sloppy" in response:
            return HookResult(False, "nudge", "Be careful.")
        return HookResult("BLUEBIRD" not in response, message="Withheld.")
"""
MASK = """
def register(ctx):
    hide = lambda text: text.replace("BLUEBIRD", "a bird")
    ctx.register_hook("transform_llm_output", lambda response_text, **_: hide(response_text))
    ctx.register_hook("transform_interim_output", lambda text, **_: hide(text))
"""
FILES = {
    "tools/mine.py": TOOLS,
    "hooks/gate.py": GATE,
    "plugins/mask/plugin.yaml": "name: mask",
    "plugins/mask/__init__.py": MASK,
}
either_way = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


@pytest.fixture
async def start(world):
    clients = []

    async def start(**config):
        keys = [{"key": OWNER, "role": "owner"}, {"key": GUEST}]
        base = {"platforms": {"api": {"keys": keys}}, "model": {"retries": 0}}
        await world.start(base | config, FILES)
        url = f"http://127.0.0.1:{world.node.port}/v1"
        clients.append(openai.AsyncOpenAI(base_url=url, api_key=OWNER, timeout=20))
        return clients[-1]

    yield start
    for client in clients:
        await client.close()


@pytest.fixture
def model(world):
    return world.model


@pytest.fixture
def one_minute(monkeypatch):
    """Every message counts towards the same minute."""
    now = time.time()
    monkeypatch.setattr("adapters.api.completion.time", SimpleNamespace(time=lambda: now))


async def answer(client, text, stream, *earlier):
    """The content, the segments and everything that was on the wire."""
    response = await ask(client, text, *earlier, stream=stream)
    if not stream:
        return response.choices[0].message.content, response.content_segments, response.to_json()
    chunks = [chunk async for chunk in response]
    return text_of(chunks), chunks[-1].content_segments, "".join(it.to_json() for it in chunks)


async def read_until(stream, words):
    chunks = []
    while words not in text_of(chunks):
        chunks.append(await anext(stream))
    return text_of(chunks)


@either_way
async def test_every_segment_arrives_once_with_its_tools_and_usage(start, model, stream):
    client = await start()
    model.replies(Reply("The **report**.", calls=[("echo", {})], reasoning="mulling"), "Done!")
    text, segments, wire = await answer(client, "report", stream)
    assert text == "The **report**.\n\nDone!"
    assert [(it["content"], it["tool_names"]) for it in segments] == [
        ("The **report**.", ["echo"]),
        ("Done!", []),
    ]
    assert "mulling" not in wire
    assert (await ask(client, "again")).usage.total_tokens == 110


async def test_text_streams_before_the_model_has_finished(start, model):
    client, rest = await start(), asyncio.Event()
    model.replies(Reply(pieces=["First words,\n\n", rest, "    then code"]))
    stream = await ask(client, "hello", stream=True)
    first = await read_until(stream, "First words")
    rest.set()
    assert first + text_of([it async for it in stream]) == "First words,\n\n    then code"


async def test_requests_side_by_side_each_get_their_own_answer(start, model):
    client = await start()
    model.script = lambda asked: Reply(f"re {asked.last_user}")
    answers = await asyncio.gather(*(answer(client, f"n{n}", n % 2 == 0) for n in range(20)))
    assert [text for text, *_ in answers] == [f"re n{n}" for n in range(20)]


async def test_the_model_reads_the_clients_history_and_no_earlier_request(start, model):
    client = await start()
    await ask(client, "forgotten")
    earlier = [{"role": "system", "content": "Be a pirate."}, user("one")]
    await ask(client, "three", *earlier, {"role": "assistant", "content": "two"})
    sent = json.dumps(model.asks[1].messages)
    assert sent.index("pirate") < sent.index("one") < sent.index("two") < sent.index("three")
    assert "forgotten" not in sent
    assert model.asks[1].system == model.asks[0].system


async def test_the_clients_history_is_not_recorded_as_said_again(start, world):
    await ask(await start(), "three", user("one"), {"role": "assistant", "content": "two"})
    recorded = await world.query("SELECT text FROM messages WHERE original = 1 ORDER BY id")
    assert [row["text"] for row in recorded] == ["three", "ready"]


async def test_an_inline_image_reaches_the_model(start, model):
    data = base64.b64encode(b"\x89PNG\r\n\x1a\n" + PICTURE).decode()
    await ask(await start(), [image(f"data:image/png;base64,{data}")])
    assert data in json.dumps(model.asks[0].messages)


async def test_a_guests_key_gets_no_tools_and_no_owners_command(start, model):
    owner = await start()
    guest = owner.with_options(api_key=GUEST)
    await ask(owner, "hello")
    await ask(guest, "hello")
    assert ("echo" in model.asks[0].tools, model.asks[1].tools) == (True, [])
    with pytest.raises(openai.BadRequestError, match="Only an owner"):
        await ask(guest, "/reload")
    with pytest.raises(openai.AuthenticationError):
        await ask(owner.with_options(api_key="wrong"), "hello")
    assert len(model.asks) == 2


@either_way
@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({"agent": {"post_response_hooks": [{"module": "gate"}]}}, "Withheld."),
        (
            {"agent": {"post_response_hooks": [{"module": "gate", "stream": "sentence"}]}},
            "Withheld.",
        ),
        ({"plugins": {"enabled": ["mask"]}}, "Hi. See a bird.\n\nHi. See a bird."),
        (
            {"plugins": {"enabled": ["mask"], "entries": {"mask": {"stream": "ahead"}}}},
            "Hi. See a bird.\n\nHi. See a bird.",
        ),
        ({"filters": {"patterns": ["BLUEBIRD"]}}, "Hi. See ‹redacted›.\n\nHi. See ‹redacted›."),
    ],
    ids=["gate", "sentence gate", "transform", "ahead transform", "filter"],
)
async def test_a_marked_word_never_reaches_the_client(start, model, config, expected, stream):
    client, pieces = await start(**config), ["Hi. ", "See BLUE", "BIRD", "."]
    model.replies(
        Reply(pieces=pieces, calls=[("echo", {"word": "BLUEBIRD"})], gap=0.01),
        Reply(pieces=pieces, gap=0.01),
    )
    text, _, wire = await answer(client, "hello", stream)
    assert text == expected
    assert "BLUE" not in wire


async def test_a_nudged_draft_is_never_streamed(start, model):
    client = await start(agent={"post_response_hooks": [{"module": "gate"}]})
    model.replies(Reply(pieces=["A sloppy ", "draft."], gap=0.01), "A careful one.")
    text, _, wire = await answer(client, "hello", True)
    assert (text, "sloppy" in wire) == ("A careful one.", False)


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


async def test_a_reload_revokes_a_key_and_changes_a_role(start, world):
    client = await start()
    world.configure({"platforms": {"api": {"keys": [{"key": GUEST, "role": "owner"}]}}})
    await ask(client, "/reload")
    with pytest.raises(openai.AuthenticationError):
        await ask(client, "hello")
    assert "an owner" in (await answer(client.with_options(api_key=GUEST), "/status", False))[0]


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


async def test_every_command_answers_or_refuses(start):
    client = await start()
    listed, *_ = await answer(client, "/help", False)
    names = [line.split()[1] for line in listed.splitlines() if line.startswith("- /")]
    assert len(names) > 10
    for name in [*names, "/unknown"]:
        try:
            assert (await answer(client, name, True))[0]
        except openai.BadRequestError as refusal:
            assert refusal.code == "message_refused"


async def test_a_goal_keeps_its_request_open_until_it_is_done(start, model):
    client = await start()
    model.replies("One.", '{"done": false, "reason": "more"}', "Two.", '{"done": true}')
    text, segments, _ = await answer(client, "/goal count to two", True)
    assert text.index("One.") < text.index("Two.") < text.index("Goal done")
    assert [it["content"] for it in segments] == ["One.", "Two."]


async def test_a_call_that_needs_approval_is_denied_at_once(start, world, model):
    client = await start()
    model.replies(Reply(calls=[("risky", {}), ("risky", {"again": 1})]), "I may not.")
    assert (await answer(client, "try it", False))[0] == "I may not."
    assert "denied" in model.asks[1].messages[-1]["content"]
    assert not (world.home / "tools/ran").exists()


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
