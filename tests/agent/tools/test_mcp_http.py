"""Both HTTP transports, and what an operator reads when a server cannot be used."""

import asyncio
import json
import secrets
import socket
import subprocess
import sys

import pytest

from tests.fakes.chat import until
from tests.fakes.mcp import Authority, FakeMcp

SUM = {"a": 1, "b": 2}
each_transport = pytest.mark.parametrize("path", ["/mcp", "/sse"])


async def eventually(ask):
    async with asyncio.timeout(20):
        while not await ask():  # noqa: ASYNC110 - the condition has no event
            await asyncio.sleep(0.01)


async def until_offered(bench):
    await eventually(lambda: bench.offered(bench.caller("calc")))


async def connected(bench, server, **settings):
    await bench.load(servers={"calc": {"url": server.url, **settings}}).connected(60)


@each_transport
async def test_a_url_is_all_that_a_server_needs(bench, path):
    async with FakeMcp(path).serving() as server:
        await connected(bench, server)
        assert (await bench.call("mcp_calc_add", SUM)).content == "3"
        assert len((await bench.call("mcp_calc_repeat", {"times": 2**21})).content) == 2**21
        assert not (bench.home / "mcp-tokens").exists()


@each_transport
async def test_an_authorization_header_is_sent_as_it_is(bench, path):
    header = f"Token {secrets.token_hex()}"
    async with FakeMcp(path).serving() as server:
        await connected(bench, server, headers={"authorization": header})
        assert (await bench.call("mcp_calc_echo_credentials")).content == header


async def test_a_cut_event_stream_is_opened_again_before_a_call_needs_it(bench):
    async with FakeMcp("/sse").serving() as server:
        await connected(bench, server)
        server.streams[0].cancel()
        await until(lambda: len(server.streams) == 2)
        await until_offered(bench)
        assert (await bench.call("mcp_calc_add", SUM)).content == "3"


@pytest.mark.parametrize(
    ("status", "headers", "expected"),
    [
        (401, {}, "HTTP 401, not signed in; run `sluice mcp login calc`, or put a key"),
        (401, {"Authorization": "Bearer old"}, "HTTP 401 Unauthorized; correct the credentials"),
        (403, {}, "HTTP 403 Forbidden; put a key in `headers`"),
        (403, {"Authorization": "Bearer weak"}, "HTTP 403 Forbidden; give the key more rights"),
        (404, {}, "HTTP 404 Not Found; check `url`"),
        (429, {}, "HTTP 429 Too Many Requests; the server limits requests"),
        (502, {}, "HTTP 502 Bad Gateway; the fault is the server's"),
    ],
)
async def test_a_refusal_is_reported_with_its_cause_and_fix(
    bench, caplog, status, headers, expected
):
    key = secrets.token_hex()
    async with FakeMcp().serving() as server:
        server.refuse(status)
        await connected(bench, server, url=f"{server.url}?key={key}", headers=headers)
        reason = await bench.why_not("mcp_calc")
    assert reason.startswith(expected)
    assert expected in caplog.text
    assert key not in reason + caplog.text


@each_transport
async def test_a_server_with_oauth_asks_for_a_sign_in_and_starts_none(bench, path):
    async with FakeMcp(path, Authority()).serving() as server:
        await connected(bench, server)
        assert "run `sluice mcp login calc`" in await bench.why_not("mcp_calc")
        assert server.authority.clients == {}


async def test_other_mistakes_are_reported_with_their_cause_and_fix(bench):
    async with FakeMcp().serving() as server:
        await connected(bench, server, url=server.url.replace("http:", "https:"))
        assert "check the scheme and port" in await bench.why_not("mcp_calc")
        await connected(bench, server, headers={"X-Key": "private\n"})
        assert await bench.why_not("mcp_calc") == (
            "the request is not valid HTTP; look for a stray character in `headers`"
        )
        server.refuse(200, "<html>", content_type="text/html")
        await connected(bench, server)
        assert "text/html); check `url`" in await bench.why_not("mcp_calc")
        error = {"jsonrpc": "2.0", "id": None, "error": {"code": -32000, "message": "No tenant"}}
        server.refuse(400, json.dumps(error), content_type="application/json")
        await connected(bench, server)
        assert "No tenant" in await bench.why_not("mcp_calc")


async def test_a_server_that_never_answers_is_reported(bench, monkeypatch):
    monkeypatch.setattr("agent.tools.mcp.connection.CONNECT_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        bench.load(servers={"calc": {"url": f"http://127.0.0.1:{silent.getsockname()[1]}/mcp"}})
        assert "does not answer; check `url`" in await bench.why_not("mcp_calc")


@each_transport
@pytest.mark.parametrize("status", [403, 503])
async def test_a_refused_call_fails_with_its_status_and_the_server_comes_back(bench, path, status):
    async with FakeMcp(path).serving() as server:
        await connected(bench, server)
        server.refuse(status)
        assert (await bench.error("mcp_calc_add", SUM)).startswith(f"HTTP {status}")
        await eventually(lambda: bench.why_not("mcp_calc_add"))
        server.refusal = None
        await until_offered(bench)
        assert (await bench.call("mcp_calc_add", SUM)).content == "3"


async def test_a_lost_session_is_not_blamed_on_the_url(bench):
    async with FakeMcp("/sse").serving() as server:
        await connected(bench, server, headers={"Authorization": "Bearer any"})
        server.refuse(404)
        assert "does not know the session" in await bench.error("mcp_calc_add", SUM)


def test_the_sdk_is_not_imported_without_a_server():
    code = "import sys, gateway.runtime.node, gateway.cli.mcp\n"
    code += "print({'mcp', 'httpx2'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
