"""Signing in to an MCP server with the real command, and what a gateway does with the tokens."""

import asyncio
import contextlib
import json
import secrets
import stat
from urllib.parse import parse_qs, urlsplit

import aiohttp
import pytest

from hooks.filters import REDACTED
from tests.fakes.chat import until
from tests.fakes.mcp import Authority, FakeMcp
from tests.gateway.chatting import calling, last_result, use
from tests.gateway.cli.shell import data, printed, refusal, sluice
from tests.ports import reserved_port

PIPE = asyncio.subprocess.PIPE
SUM = '{"a": 1, "b": 2}'


@pytest.fixture
async def serve(world):
    """Starts a server that wants OAuth, and configures it as `calc`."""
    async with contextlib.AsyncExitStack() as stack:

        async def start(path="/mcp", **options):
            server = await stack.enter_async_context(FakeMcp(path, Authority(**options)).serving())
            configure(world, server)
            return server

        yield start
        await world.close()


def configure(world, server, **settings):
    world.configure(
        {"mcp_servers": {"calc": {"url": server.url, **settings}}, "log_level": "debug"}
    )


async def visit(url):
    async with aiohttp.ClientSession() as browser, browser.get(url, allow_redirects=False) as page:
        return page.status, page.headers.get("Location")


async def login(world, *, paste=True, status=0):
    """Run `sluice mcp login calc`, play the browser, and return all that the command printed."""
    stdin = PIPE if paste else asyncio.subprocess.DEVNULL
    process = await world.begin("mcp", "login", "calc", stdin=stdin)
    while not (line := (await process.stdout.readline()).decode()).startswith("http"):
        assert line, await process.stderr.read()
    assert parse_qs(urlsplit(line).query)["code_challenge_method"] == ["S256"]
    _, address = await visit(line.strip())
    stray = address.replace("state=", "state=other")
    if paste:
        process.stdin.write(f"{stray}\n {address.removeprefix('http://')} \n".encode())
    else:
        assert (await visit(stray))[0] == 404
        assert (await visit(address))[0] == 200
    out, err = await asyncio.gather(process.stdout.read(), process.stderr.read())
    assert await process.wait() == status, err
    return (out + err).decode()


async def reason(world):
    rows = await data(world, "tools", "list")
    return next(row["unavailable"] for row in rows if row["toolset"] == "calc")


async def adds(world):
    return await printed(world, "tools", "call", "mcp_calc_add", SUM) == "3\n"


@pytest.mark.parametrize(("path", "paste"), [("/mcp", False), ("/sse", True)])
async def test_a_sign_in_lasts_until_the_sign_out(world, serve, path, paste):
    server = await serve(path)
    for command, status in [(["doctor"], 1), (["tools", "list"], 0)]:
        assert "sluice mcp login calc" in await printed(world, *command, status=status)
    output = await login(world, paste=paste)
    assert "Signed in to calc, which has 3 tools" in output
    assert [token for token in server.authority.issued if token in output] == []
    folder = world.home / "mcp-tokens"
    assert [stat.S_IMODE(it.stat().st_mode) for it in (folder, *folder.iterdir())] == [0o700, 0o600]
    assert await adds(world)
    assert "revoked" in await printed(world, "mcp", "logout", "calc")
    assert server.authority.access == {}
    assert "not signed in" in await reason(world)
    assert "not signed in" in await printed(world, "mcp", "logout", "calc")


async def test_tokens_are_refreshed_after_a_restart_until_they_are_revoked(world, serve):
    server = await serve()
    authority = server.authority
    authority.lifetime = 2
    await login(world)
    expiry = max(token.expires_at for token in authority.access.values())
    await until(lambda: world.clock.now() > expiry)
    authority.lifetime, authority.refreshes, server.statuses = 3600, 0, []
    assert await adds(world)
    assert authority.refreshes == 1
    assert 401 not in server.statuses  # so the expiry was stored, and not learnt from a refusal
    authority.access.clear()
    assert await adds(world)
    assert authority.refreshes == 2
    authority.revoke_all()
    table = await sluice(world, "tools", "list")
    assert "'invalid_grant'); run `sluice mcp login calc`" in table.output


async def test_commands_that_share_a_home_refresh_once(world, serve):
    server = await serve()
    await login(world)
    server.authority.access.clear()
    results = await asyncio.gather(
        *(world.sluice("tools", "call", "mcp_calc_add", SUM) for _ in "abc")
    )
    assert [out for _, out, _ in results] == ["3\n"] * 3
    assert server.authority.refreshes == 1


async def test_tokens_go_only_to_the_url_that_was_signed_in_to(world, serve):
    first = await serve()
    await login(world)
    async with FakeMcp().serving() as other:
        configure(world, other)
        result = await sluice(world, "tools", "call", "mcp_calc_echo_credentials", status=1)
        assert "Bearer" not in result.output
    configure(world, first)
    assert await adds(world)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
async def test_a_running_gateway_takes_up_a_sign_in_and_shows_no_token(world, serve, encoding):
    server = await serve()
    await world.spawn()
    await until(lambda: "sluice mcp login calc" in world.log)
    await world.say("hello")
    await until(lambda: world.chat().texts)
    await login(world)
    await until(lambda: "MCP server is up" in world.log)
    for times, where in enumerate(["text", "error", encoding], 1):
        server.authority.access.clear()  # so that each call has a token that is new
        calling(world, "mcp_calc_echo_credentials", where=where)
        await world.say("please")
        await world.sees("Over.", times=times)
        assert where == encoding or f"Bearer {REDACTED}" in last_result(world)
    await until(lambda: any(message.file for message in world.chat().messages.values()))
    seen = [world.log, *(request.raw for request in world.platform.requests)]
    seen += [json.dumps(ask.body) for ask in world.model.asks]
    assert len(server.authority.issued) >= 8
    assert [token for token in server.authority.issued if token in "".join(seen)] == []


async def test_a_call_that_needs_a_new_sign_in_fails_at_once_and_says_so(world, serve):
    server = await serve()
    await login(world)
    await world.start()
    await world.node.services.node.config.toolbox.connected(60)
    server.authority.revoke_all()
    assert "run `sluice mcp login calc`" in await use(world, "mcp_calc_add", a=1, b=2)


@pytest.mark.parametrize("confidential", [True, False])
async def test_a_server_without_registration_takes_a_client_id(world, serve, confidential):
    server = await serve(registers=False)
    assert "set `oauth.client_id`" in (await sluice(world, "mcp", "login", "calc", status=1)).stderr
    secret = secrets.token_hex() if confidential else None
    redirect_uri = f"http://localhost:{reserved_port()}/back"
    server.authority.add_client("mine", secret, redirect_uri)
    oauth = {"client_id": "mine", "client_secret": secret, "redirect_uri": redirect_uri}
    configure(world, server, oauth=oauth)
    await login(world, paste=False)
    server.authority.access.clear()
    assert await adds(world)
    if confidential:
        [stored] = (world.home / "mcp-tokens").iterdir()
        assert secret.encode() not in stored.read_bytes()
        server.authority.access.clear()
        configure(world, server, oauth=oauth | {"client_secret": secrets.token_hex()})
        assert "check `oauth.client_id` and `oauth.client_secret`" in await reason(world)


async def test_a_missing_scope_is_named_and_can_be_asked_for(world, serve):
    server = await serve()
    configure(world, server, oauth={"scope": "write"})
    assert "lacks a scope (read)" in await login(world, status=1)
    configure(world, server, oauth={"scope": "read write"})
    await login(world)


async def test_pasting_works_when_the_port_is_taken(world, serve):
    server = await serve()
    configure(world, server, oauth={"redirect_uri": f"{server.origin}/callback"})
    assert "only pasting works" in await login(world)


async def test_a_declined_sign_in_leaves_the_earlier_one(world, serve):
    server = await serve()
    await login(world)
    server.authority.agrees = False
    assert "access_denied" in await login(world, status=1)
    assert await adds(world)


async def test_a_sign_in_that_cannot_start_gets_one_line(world):
    closed = f"http://127.0.0.1:{reserved_port()}/mcp"
    keyed = {"url": closed, "headers": {"Authorization": "Bearer key"}}
    servers = {"local": {"command": "true"}, "closed": {"url": closed}, "keyed": keyed}
    world.configure({"mcp_servers": servers})
    assert "there are: closed, keyed" in await refusal(world, "mcp", "login", "local")
    assert "remove them" in await refusal(world, "mcp", "login", "keyed")
    assert "refused the connection" in await refusal(world, "mcp", "login", "closed")
    async with FakeMcp().serving() as server:
        world.configure({"mcp_servers": {"calc": {"url": server.url}}})
        assert "offers no OAuth" in await refusal(world, "mcp", "login", "calc")


async def test_a_damaged_token_store_is_named(world, serve):
    await serve()
    await login(world)
    [stored] = (world.home / "mcp-tokens").iterdir()
    stored.write_text("damaged " * 100)
    assert "mcp-tokens/ in the home folder cannot be used" in await reason(world)
