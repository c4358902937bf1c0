import asyncio
import io
import os
import secrets
from pathlib import Path
from unittest import mock

import aiohttp
import openai
import pytest
from aiohttp import test_utils, web

from adapters.api import ApiKey, Settings, adapter, create
from adapters.api.completion import Completion
from adapters.errors import PlatformError, Unreachable
from adapters.types import Chunk, SendRequest
from gateway.config import load_config
from tests.adapters.api.asking import PICTURE, PICTURE_URL, ask, image, text_of, user
from tests.adapters.standin import FAILURE, StandIn
from tests.fakes.chat import until

OWNER, GUEST = secrets.token_hex(12), secrets.token_hex(12)


@pytest.fixture
async def gateway():
    settings = Settings(
        keys=[ApiKey(key=OWNER, role="owner"), ApiKey(key=GUEST), ApiKey(role="owner")]
    )
    gateway = StandIn(create(settings, None))
    app = web.Application()
    app.add_routes(gateway.routes())
    async with test_utils.TestServer(app) as server:
        gateway.url = str(server.make_url("/v1"))
        yield gateway
    await gateway.adapter.close()
    await asyncio.gather(*gateway.turns, return_exceptions=True)


@pytest.fixture
async def client(gateway):
    async with openai.AsyncOpenAI(base_url=gateway.url, api_key=OWNER) as client:
        yield client


async def post(gateway, authorization=f"Bearer {OWNER}", **options):
    url, headers = f"{gateway.url}/chat/completions", {"Authorization": authorization}
    async with aiohttp.request("POST", url, headers=headers, **options) as response:
        return response.status, await response.json()


async def test_the_one_model_is_listed(client):
    assert [model.id async for model in client.models.list()] == ["sluice"]
    assert (await client.models.retrieve("sluice")).id == "sluice"
    with pytest.raises(openai.NotFoundError, match="chat/completions"):
        await client.embeddings.create(model="any", input="text")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("report", "The **full** report.\n\nDone!"),
        ("goal", "First step.\n\nSecond step."),
        ("approve", "got(/deny 1)"),
        ("/status", "All is well."),
    ],
)
async def test_an_answer_is_the_same_streamed_or_whole(client, text, expected):
    assert (await ask(client, text)).choices[0].message.content == expected
    assert text_of([chunk async for chunk in await ask(client, text, stream=True)]) == expected


async def test_segments_and_usage_cover_every_turn(client):
    whole = await ask(client, "goal")
    stream = await ask(client, "goal", stream=True, stream_options={"include_usage": True})
    *_, last, counted = [chunk async for chunk in stream]
    assert [each["content"] for each in whole.content_segments] == ["First step.", "Second step."]
    assert (last.content_segments, last.choices[0].finish_reason) == (
        whole.content_segments,
        "stop",
    )
    assert (whole.usage.prompt_tokens, whole.usage.total_tokens) == (14, 20)
    assert counted.usage == whole.usage


async def test_a_key_gives_a_stable_sender_and_its_role_in_a_fresh_chat(client, gateway):
    for each in (client, client, client.with_options(api_key=GUEST)):
        await ask(each, "hello")
    first, second, third = gateway.inbounds
    assert (first.role, third.role) == ("owner", "guest")
    assert first.sender == second.sender != third.sender
    assert first.place != second.place
    assert OWNER[:8] not in first.sender


@pytest.mark.parametrize(
    "authorization", ["", "Bearer ", "Bearer wrong-é", f"Basic {OWNER}"], ids=len
)
async def test_nothing_is_accepted_without_a_valid_key(gateway, authorization):
    status, body = await post(gateway, authorization, json={"messages": [user("hello")]})
    assert (status, body["error"]["code"], gateway.inbounds) == (401, "invalid_api_key", [])


async def test_history_carries_only_what_a_user_could_have_said_or_seen(client, gateway):
    system = {"role": "system", "content": "Be a pirate."}
    answer = {"role": "assistant", "content": "A cat.", "native": {"x": 1}, "tool_calls": [{}]}
    await ask(client, "hello", system, user([image(PICTURE_URL)]), answer)
    first, *rest = gateway.inbounds[0].history
    assert first["role"] == "user"
    assert first["content"].endswith("Be a pirate.")
    assert rest == [
        {"role": "user", "content": "", "images": [PICTURE_URL]},
        {"role": "assistant", "content": "A cat."},
    ]


async def test_an_inline_image_can_be_downloaded_while_its_request_is_open(client, gateway):
    stream = await ask(client, [{"type": "text", "text": "wait"}, image(PICTURE_URL)], stream=True)
    [attachment] = gateway.inbounds[0].attachments
    assert (attachment.kind, attachment.mime) == ("image", "image/png")
    assert await gateway.adapter.download(attachment, 100) == PICTURE
    with pytest.raises(PlatformError, match="larger"):
        await gateway.adapter.download(attachment, 3)
    await stream.close()


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ([], "object"),
        ({}, "messages"),
        ({"messages": []}, "length"),
        ({"messages": [user(5)]}, "messages[0].content"),
        ({"messages": [user(" ")]}, "must end with a user message"),
        ({"messages": [user("a"), {"role": "assistant", "content": "b"}]}, "must end with"),
        ({"messages": [{"role": "tool", "content": "a"}, user("b")]}, "Tools run on the server"),
        ({"messages": [user([image("https://site.example/a.png")])]}, "must be inline"),
        ({"messages": [user([image("data:image/png;base64,é")]), user("a")]}, "base64"),
        ({"messages": [user("a")], "n": 2}, "$.n"),
        ({"messages": [user("\ud800")]}, "not a valid"),
    ],
)
async def test_a_bad_request_is_told_its_cause(gateway, body, cause):
    status, answer = await post(gateway, json=body)
    assert (status, answer["error"]["type"], gateway.inbounds) == (400, "invalid_request_error", [])
    assert cause in answer["error"]["message"]


async def test_limits_and_a_failed_store_have_openais_error_shape(gateway, monkeypatch):
    status, body = await post(gateway, data=io.BytesIO(b" " * (adapter.BODY_BYTES + 1)))
    assert (status, body["error"]["code"]) == (413, "too_large")
    status, body = await post(gateway, json={"messages": [user("unstorable")]})
    assert (status, body["error"]["code"]) == (503, "unavailable")
    monkeypatch.setattr(adapter, "OPEN_REQUESTS", 0)
    status, body = await post(gateway, json={"messages": [user("hello")]})
    assert (status, body["error"]["code"], gateway.inbounds) == (503, "overloaded", [])


@pytest.mark.parametrize("stream", [False, True])
async def test_a_failed_turn_is_an_error_that_the_client_does_not_repeat(client, gateway, stream):
    with pytest.raises(openai.InternalServerError, match=FAILURE):
        await ask(client, "fail", stream=stream)
    assert len(gateway.inbounds) == 1


async def test_a_failure_after_some_text_ends_the_stream_with_an_error(client):
    chunks = []
    with pytest.raises(openai.APIError, match=FAILURE):
        async for chunk in await ask(client, "fail late", stream=True):
            chunks.append(chunk)
    assert text_of(chunks) == "Looking."


async def test_a_silent_stream_is_kept_alive_with_comments(client, gateway, monkeypatch):
    monkeypatch.setattr("adapters.api.completion.KEEP_ALIVE_SECONDS", 0.01)
    stream = await ask(client, "wait silently", stream=True)
    gateway.commands.put_nowait("go")
    assert b"\n\n: waiting\n\n" in await stream.response.aread()


@pytest.mark.parametrize("stream", [False, True])
async def test_a_client_that_leaves_stops_its_turn(gateway, stream):
    body = {"messages": [user("wait")], "stream": stream}
    url, headers = f"{gateway.url}/chat/completions", {"Authorization": f"Bearer {OWNER}"}
    async with aiohttp.ClientSession(headers=headers) as http:
        request = asyncio.ensure_future(http.post(url, json=body))
        await until(lambda: gateway.inbounds)
        request.cancel()
    await until(lambda: len(gateway.inbounds) == 2)
    question, stop = gateway.inbounds
    assert (stop.text, stop.place, stop.sender) == ("/stop", question.place, question.sender)
    with pytest.raises(Unreachable):
        await gateway.say(question, "too late")


def example(name):
    manual = (Path(__file__).parents[3] / "docs/api.md").read_text()
    return manual.partition(f"# {name}\n")[2].partition("```")[0]


async def test_the_manuals_script_gets_an_answer(gateway, monkeypatch, capsys):
    monkeypatch.setenv("SLUICE_API_KEY", OWNER)
    script = example("ask.py").replace("http://127.0.0.1:8780/v1", gateway.url)
    await asyncio.to_thread(exec, script, {})
    assert capsys.readouterr().out == "heard(Hello)\n"


def test_the_manuals_config_gives_a_guest_and_an_owner(tmp_path):
    (tmp_path / "config.yaml").write_text(example("config.yaml"))
    with mock.patch.dict(os.environ, {"WEBUI_KEY": GUEST, "SCRIPT_KEY": OWNER}, clear=True):
        keys = load_config(tmp_path).settings.platforms["api"].keys
    assert keys == [ApiKey(key=GUEST, role="guest"), ApiKey(key=OWNER, role="owner")]


@pytest.mark.parametrize("steps", range(4))
async def test_a_client_that_leaves_just_as_text_arrives_is_noticed(steps):
    completion = Completion(None, None, "key", "owner")
    completion.pending.message_sent()
    responding = asyncio.create_task(completion.respond())
    await asyncio.sleep(0)
    completion.show("first", SendRequest(chunk=Chunk("Working"), key="first", finished=False))
    for _ in range(steps):  # of the event loop
        await asyncio.sleep(0)
    responding.cancel()
    await until(responding.done)
    assert responding.cancelled()
