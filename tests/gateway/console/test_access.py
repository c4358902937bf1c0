import os
import stat
from unittest import mock

import aiohttp
import pytest
from click.testing import CliRunner

from gateway.cli.console import console as command
from gateway.console import _CALLS, _FILES, COOKIE
from tests.gateway.console.conftest import TOKEN
from tests.gateway.world import STRANGER

ROUTES = [*(call.split() for call in _CALLS), *(("GET", path) for path in ["", "/", *_FILES])]


async def status(method, url, **options):
    async with aiohttp.request(method, url, allow_redirects=False, **options) as response:
        return response.status


async def test_the_console_follows_the_token_through_reloads(world):
    await world.start()
    link = f"http://127.0.0.1:{world.node.port}/console/?token="
    assert [await status("GET", link + it) for it in ("", TOKEN)] == [404, 404]
    world.write({".env": f"SLUICE_CONSOLE_TOKEN={TOKEN}"})
    await world.ask("/reload")
    assert [await status("GET", link + it) for it in ("", TOKEN)] == [401, 200]


async def test_a_new_token_signs_everyone_out(console, world):
    world.write({".env": f"SLUICE_CONSOLE_TOKEN={TOKEN[::-1]}"})
    await world.ask("/reload")
    assert (await console.http.get(console.url)).status == 401


async def test_a_gateway_without_a_token_never_imports_the_console(world, monkeypatch):
    environment = world.env | {"PYTHONPROFILEIMPORTTIME": "1"}
    monkeypatch.setattr(type(world), "env", environment)
    world.forks = False
    await world.spawn()
    assert "gateway.runtime.health" in world.log
    assert "gateway.console" not in world.log


async def test_every_route_needs_the_token(console):
    guesses = [{}, {"params": {"token": TOKEN[:-1] + "é"}}, {"cookies": {COOKIE: TOKEN}}]
    for method, path in [*ROUTES, ("GET", "/unknown")]:
        for guess in guesses:
            assert await status(method, console.url[:-1] + path, **guess) == 401, path


async def test_the_link_gives_the_page_and_a_cookie_that_scripts_cannot_read(console):
    async with aiohttp.request("GET", console.link, allow_redirects=False) as response:
        cookie = response.cookies[COOKIE]
        assert (response.status, response.content_type) == (200, "text/html")
        assert (cookie["httponly"], cookie["samesite"], cookie["path"]) == (True, "Lax", "/console")
        assert TOKEN not in str(response.headers)


async def test_every_answer_carries_the_policy(console):
    for method, path in [*ROUTES, ("GET", "/unknown")]:
        async with console.http.request(method, console.url[:-1] + path) as response:
            policy = response.headers["Content-Security-Policy"]
            assert "default-src 'none'" in policy
            assert "unsafe" not in policy
            assert response.headers["Referrer-Policy"] == "no-referrer"


async def test_another_site_can_change_nothing(console, world):
    await world.ask("let me in", STRANGER)
    [request] = (await console.get("manage"))["requests"]
    body, url = f'{{"id": "{request["id"]}", "role": "owner"}}', f"{console.url}api/pairing"
    for headers in (
        {"Content-Type": "text/plain"},
        {"Content-Type": "application/x-www-form-urlencoded"},
        {"Content-Type": "application/json", "Sec-Fetch-Site": "cross-site"},
        {"Content-Type": "application/json", "Sec-Fetch-Site": "same-site"},
    ):
        assert (await console.http.post(url, data=body, headers=headers)).status == 403
    assert "Access-Control-Allow-Origin" not in (await console.http.options(url)).headers
    assert await world.query("SELECT * FROM paired") == []


async def test_a_bad_request_is_told_its_cause(console):
    assert "role" in await console.post("pairing", 400, id="X", role="king")
    assert "id" in await console.post("job", 400, id=2**70, paused=True)
    assert "telegram" in await console.post(
        "playground", 400, text="", surface="final", platform="os"
    )
    invalid = ("overview?period=year", "turn", "turns?verdict=x'", "transcript?after=nan")
    for path, expected in (
        *((it, 400) for it in invalid),
        ("turn?id=%00", 404),
        ("transcript", 404),
    ):
        assert (await console.http.get(f"{console.url}api/{path}")).status == expected


@pytest.mark.parametrize(
    ("http", "code", "printed"),
    [
        ("{console_token: a+b/c}", 0, "http://127.0.0.1:8780/console/?token=a%2Bb%2Fc\n"),
        ("{console_token: abc, host: 0.0.0.0, port: 81}", 0, "http://localhost:81/console/"),
        ("{console_token: abc, host: '::1'}", 0, "http://[::1]:8780/console/"),
        ("{console_token: abc, port: 0}", 1, "http.port"),
    ],
)
def test_the_command_prints_the_link_or_what_is_missing(tmp_path, http, code, printed):
    (tmp_path / "config.yaml").write_text(f"http: {http}")
    with (
        mock.patch.dict(os.environ, {"SLUICE_HOME": str(tmp_path)}, clear=True),
        mock.patch("gateway.cli.common.configure_logging"),
    ):
        result = CliRunner().invoke(command)
    assert result.exit_code == code
    assert printed in result.output


@pytest.mark.parametrize("earlier", [None, "OTHER=1"])
async def test_the_command_saves_one_token_that_only_its_user_can_read(world, earlier):
    await world.start()
    dotenv, port = world.home / ".env", world.node.port
    world.configure({"http": {"port": port}}, earlier and {".env": earlier})
    code, link, told = await world.sluice("console")
    assert (code, "/reload" in told, stat.S_IMODE(dotenv.stat().st_mode)) == (0, True, 0o600)
    assert dotenv.read_text().startswith(f"{earlier}\n" if earlier else "SLUICE_CONSOLE_TOKEN=")
    await world.ask("/reload")
    assert await status("GET", link.strip()) == 200
    dotenv.chmod(0o644)
    _, again, warning = await world.sluice("console")
    assert (again, "chmod 600" in warning) == (link, True)
