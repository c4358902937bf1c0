import asyncio
import contextlib
import socket
import sqlite3
import sys

import pytest

from agent.providers import local
from agent.tools.builtin import sandbox
from gateway.cli.doctor import examining
from tests.fakes.chat import Fault
from tests.fakes.model import NAME, Reply
from tests.gateway.cli.shell import KEY, TOOL, files, gate, printed
from tests.postgres import postgres  # noqa: F401

pytestmark = pytest.mark.usefixtures("bare_environment")


async def report(world, status):
    """The findings by level. Each that is not ok must have a fix."""
    output = await printed(world, "doctor", status=status)
    found = {"ok": "", "warning": "", "error": ""}
    for line in output.replace("\n" + " " * 8, " ").splitlines():
        level, _, text = line.partition(" ")
        assert (level != "ok") == (" Fix: " in text), line
        found[level] += f"{text.strip()}\n"
    assert not any(it in output for it in (KEY, *(each.token for each in world.platforms)))
    return found


async def test_a_sound_gateway_passes_and_goes_on_running(make_world):
    world = await (await make_world("telegram", "discord")).start()
    found = await report(world, 0)
    expected = ("config", "is sound", "answers", "Privacy mode is off", "Intent is on", "oauth2")
    assert [it for it in expected if it not in found["ok"]] == []
    assert await world.ask("hello") == ["ready"]


async def test_it_says_where_group_context_has_an_effect(world):
    world.configure(platform={"group_context": 5})
    assert "group_context has no effect" in (await report(world, 0))["warning"]
    world.configure(platform={"group_context": 5, "allowed_chats": [world.platform.group]})
    world.platform.privacy_mode = True
    found = await report(world, 0)
    assert "talk in 1 chat," in found["ok"] and "the talk for group_context" in found["warning"]


async def test_every_fault_is_reported_in_one_run(make_world):
    world = await make_world("telegram", "discord")
    world.model.replies(Reply(f"bad key {KEY}", status=401))
    world.platforms[0].privacy_mode, world.platforms[1].content_intent = True, False
    hooks = [{"module": "vital", "on_error": "block"}, {"module": "absent"}, {"module": "slow"}]
    config = {
        "model": {"api_key": KEY},
        "agent": {"post_response_hooks": hooks, "toolsets": ["nosuch"]},
        "filters": {"patterns": ["(unclosed", "x+"]},
        "mcp_servers": {"dead": {"command": sys.executable, "args": ["-c", "exit(1)"]}},
    }
    own = {"hooks/vital.py": f"raise ValueError('{KEY}')", "hooks/slow.py": gate("return True")}
    own |= {"tools/weather.py": TOOL, "tools/bad.py": "1/0", "sluice.db": "no database" * 99}
    world.configure(config, own | {".env": ""})
    (world.home / ".env").chmod(0o644)
    found = await report(world, 1)
    errors = ("sluice.db", "API key", "Intent is off", "vital", "absent", "nosuch", "unclosed")
    errors += ("bad.py", "mcp_dead")
    warnings = ("chmod 600", "Privacy mode is on", "held by slow, x+", "WEATHER_KEY https://")
    assert [it for it in errors if it not in found["error"]] == []
    assert [it for it in warnings if it not in found["warning"]] == []


async def test_a_wrong_token_is_an_error(each):
    each.configure(platform={"token": "1:wrong"})
    assert "refuses the token" in (await report(each, 1))["error"]


async def test_servers_that_never_answer_are_given_up_on(world, monkeypatch):
    monkeypatch.setattr(examining, "SECONDS", 0.5)
    world.model.replies(Reply(pieces=[asyncio.Event()]))
    world.platform.fault = lambda request: Fault(hang=600)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        world.storage = f"postgresql://me:{KEY}@127.0.0.1:{silent.getsockname()[1]}/db"
        world.configure()
        errors = (await report(world, 1))["error"]
    for subject in ("The store", f"{NAME},", "Telegram"):
        assert f"{subject} gave no answer" in errors


@pytest.mark.parametrize("fault", ["newer", "torn", None])
async def test_the_store_is_only_read(world, fault):
    await (await world.start()).stop()
    path = world.home / "sluice.db"
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.execute(f"UPDATE schema_version SET version = version + {fault == 'newer'}")
    if fault == "torn":
        path.write_bytes(path.read_bytes()[:8192].ljust(path.stat().st_size, b"\xff"))
    before = files(world)
    errors = (await report(world, int(bool(fault))))["error"]
    assert {"newer": "newer release", "torn": "sluice restore", None: ""}[fault] in errors
    assert files(world) == before


async def test_postgresql_is_checked_and_not_migrated(world, postgres):  # noqa: F811
    world.storage = postgres.url
    world.configure()
    for _ in range(2):
        assert "PostgreSQL will be brought up to date" in (await report(world, 0))["ok"]


async def test_a_missing_home_is_not_made_and_no_model_is_loaded(world, monkeypatch):
    monkeypatch.setattr(local, "_Worker", None)
    monkeypatch.setattr(local, "DEFAULT", "nobody/has-this")
    world.home.rmdir()
    found = await report(world, 0)
    assert "not downloaded yet" in found["warning"] and "No bot" in found["warning"]
    assert not world.home.exists()


async def test_a_model_without_a_name_does_not_hide_the_bot(world):
    world.configure({"model": {"name": ""}})
    found = await report(world, 1)
    assert "No model is named" in found["error"] and "Telegram knows" in found["ok"]


async def test_a_broken_config_is_named_and_the_store_still_checked(world):
    world.write({"config.yaml": "agnet: {}", "sluice.db": "no database" * 99})
    errors = (await report(world, 1))["error"]
    assert "line 1: unknown key 'agnet'" in errors and "sluice restore" in errors


@pytest.mark.parametrize(("unconfined", "state"), [(False, "is off"), (True, "run unconfined")])
async def test_a_missing_sandbox_is_a_warning(world, monkeypatch, unconfined, state):
    monkeypatch.setattr(sandbox, "find_problem", lambda network: "bubblewrap is not installed")
    world.configure({"tools": {"terminal": {"unconfined": unconfined}}})
    assert state in (await report(world, 0))["warning"]


async def test_a_model_that_refuses_the_real_tools_is_an_error_with_its_reason(world):
    def script(ask):
        return Reply(f"No weather, {KEY}.", status=400) if "weather" in ask.tools else Reply("OK")

    world.model.script = script
    world.configure(
        {"model": {"api_key": KEY}}, {"tools/weather.py": TOOL, ".env": "WEATHER_KEY=a"}
    )
    assert "It said: No weather" in (await report(world, 1))["error"]


async def test_a_models_limits_are_warnings(world):
    refusal = Reply("tiny does not support tools", status=400)
    world.model.script = lambda ask: refusal if ask.tools else Reply("OK")
    world.model.pages["/api/ps"] = {"models": [{"name": NAME, "context_length": 4096}]}
    world.configure()
    found = await report(world, 0)
    assert "with 0 tools and a context of 4,096" in found["ok"]
    assert "not support tools" in found["warning"] and "OLLAMA_CONTEXT_LENGTH" in found["warning"]


async def test_a_misspelt_model_gets_the_names_that_the_server_has(world):
    world.model.replies(Reply("model not found", status=404))
    world.configure({"model": {"name": "fake-modle"}})
    assert f"It has {NAME}." in (await report(world, 1))["error"]


async def test_an_unknown_price_is_a_warning_if_only_guests_have_a_limit_in_money(world):
    world.configure({"limits": {"guests": {"user_cost_per_day": 1}}})
    assert "limits in money do not count it" in (await report(world, 0))["warning"]


async def test_a_model_that_says_nothing_is_an_error(world):
    world.model.replies("")
    world.configure()
    assert "empty answer" in (await report(world, 1))["error"]
