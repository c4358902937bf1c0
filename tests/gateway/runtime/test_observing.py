"""Health, metrics, the port and the log."""

import asyncio
import signal
import socket
import subprocess
import sys
from pathlib import Path

import aiohttp
import pytest
from prometheus_client.parser import text_string_to_metric_families

from gateway.config.settings import StartError
from gateway.runtime import http
from tests.fakes.chat import Fault, until
from tests.fakes.model import Reply
from tests.gateway.outside import events, get, health, idle
from tests.gateway.triggers.posting import triggers
from tests.gateway.world import STRANGER
from tests.ports import reserved_port

HEALTHCHECK = Path(__file__).parents[3] / "deploy/healthcheck.py"
CONFLICT = Fault(409, "Conflict: terminated by other getUpdates request")
BROKEN_GATE = """
class Broken:
    def check(self, response, context):
        raise RuntimeError("broken on purpose")
"""
BROKEN = {"agent": {"post_response_hooks": [{"module": "broken"}]}}


@pytest.fixture
def taken():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server


@pytest.fixture
def free_port():
    return reserved_port()


async def scrape(world):
    families = text_string_to_metric_families((await get(world, "/metrics"))[1])
    samples = (sample for family in families for sample in family.samples)
    return {(it.name, *sorted(it.labels.values())): it.value for it in samples}


async def healthcheck(world):
    command, env = [sys.executable, HEALTHCHECK], world.env
    done = await asyncio.to_thread(subprocess.run, command, env=env, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


async def test_a_lasting_conflict_fails_health_and_recovery_needs_no_restart(world, free_port):
    world.configure({"http": {"unhealthy_after": 0.3, "port": free_port}})
    world.platform.fault = lambda request: CONFLICT if request.kind == "getUpdates" else None
    await world.enter()  # `start` would wait for a poll to succeed
    assert "409" in (await health(world, 503))["telegram"]
    await health(world, 200, "/readyz")
    status, printed = await healthcheck(world)
    assert status == 1 and "409" in printed

    world.platform.fault = lambda request: None
    await world.say("hello")
    assert (await health(world, 200))["telegram"] == "connected"
    await world.sees("ready")


async def test_a_known_fault_fails_health_sooner_than_silence_does(world):
    await world.start()
    world.platform.fault = lambda request: CONFLICT if request.kind == "getUpdates" else None
    await world.ask("hello")  # which ends the poll that was under way
    link = world.node.services.node.platforms["telegram"]
    await until(lambda: link.trouble)
    await health(world, 200)
    link.heard -= 46
    assert "409" in (await health(world, 503))["telegram"]


async def test_the_images_healthcheck_follows_the_configured_port(world, free_port):
    await world.start({"http": {"port": free_port}})
    assert (await healthcheck(world))[0] == 0
    await world.stop()
    status, printed = await healthcheck(world)
    assert status == 1 and "cannot ask the gateway" in printed


async def test_a_stuck_outbox_fails_health_until_it_drains(each):
    await each.start(platform={"streaming": False})
    each.platform.fault = lambda request: Fault(502) if request.kind == "send" else None
    await each.say("hello")
    await until(lambda: any(request.kind == "send" for request in each.platform.requests))
    await health(each, 200)
    each.clock.skip(200)
    assert (await health(each, 503))["outbox"].startswith("stuck: 1 waiting")
    metrics = await scrape(each)
    assert metrics["sluice_queue_depth", "outbox"] == 1
    assert metrics["sluice_queue_age_seconds", "outbox"] >= 200
    assert metrics["sluice_healthy", "outbox"] == 0
    each.platform.fault = lambda request: None
    await health(each, 200)
    assert "ready" in each.chat().text


async def test_a_missing_discord_intent_is_named_and_telegram_carries_on(make_world):
    world = await make_world("telegram", "discord")
    discord = world.platforms.pop()
    discord.content_intent = False
    world.configure({"platforms": {"discord": discord.settings(world.url)}})
    await world.start()
    checks = await health(world, 503)
    assert checks["discord"].startswith("failed") and "Message Content Intent" in checks["discord"]
    calls = len(discord.requests)
    assert await world.ask("hello") == ["ready"]
    assert (await health(world, 200, "/readyz"))["telegram"] == "connected"
    assert len(discord.requests) == calls


async def test_metrics_count_turns_latency_tokens_deliveries_and_hook_failures(world):
    await world.start(BROKEN, {"hooks/broken.py": BROKEN_GATE})
    await world.ask("one")
    await world.ask("two")
    metrics = await scrape(world)
    expected = {
        ("sluice_turns_total", "answered", "telegram"): 2,
        ("sluice_turn_seconds_count",): 2,
        ("sluice_turn_seconds_bucket", "+Inf"): 2,
        ("sluice_tokens_total", "input"): 200,
        ("sluice_tokens_total", "output"): 20,
        ("sluice_deliveries_total", "delivered", "telegram"): 2,
        ("sluice_hook_verdicts_total", "broken", "error"): 2,
        ("sluice_queue_depth", "inbox"): 0,
        ("sluice_healthy", "telegram"): 1,
    }
    assert {key: metrics.get(key) for key in expected} == expected


async def test_metrics_do_not_count_a_shadows_objection_as_a_block(world):
    shadow = {"builtin": "words", "options": {"words": ["ready"]}, "shadow": True}
    await world.start({"agent": {"gates": [shadow]}})
    assert await world.ask("one") == ["ready"]
    counted = [key[2] for key in await scrape(world) if key[0] == "sluice_hook_verdicts_total"]
    assert counted == ["would_block"]


async def test_a_taken_port_is_an_error_if_it_is_chosen_or_needed(world, taken, monkeypatch):
    port = taken.getsockname()[1]
    with pytest.raises(StartError, match=f"cannot listen on 127.0.0.1:{port}"):
        await world.start({"http": {"port": port}})
    monkeypatch.setattr(http, "DEFAULT_PORT", port)
    with pytest.raises(StartError, match=r"set http\.port"):
        await world.start({"http": {"port": None}} | triggers(world))
    await world.start({"http": {"port": None}})
    assert world.node.port is None
    assert await world.ask("hello") == ["ready"]


async def test_the_webhook_checks_its_secret_and_commits_before_it_answers(world, free_port):
    url, secret = f"http://127.0.0.1:{free_port}/hook", "s" * 32
    world.model.replies(Reply(pieces=[go := asyncio.Event(), "ready"]))
    webhook = {"webhook_url": url, "webhook_secret": secret}
    await world.start({"http": {"port": free_port}}, platform=webhook)
    world.platform.webhook = {}  # so that this test posts the update itself
    await world.say("hello")

    async def post(token):
        headers, update = {"X-Telegram-Bot-Api-Secret-Token": token}, world.platform.pending[0]
        async with aiohttp.request("POST", url, json=update, headers=headers) as response:
            return response.status, len(await world.query("SELECT 1 FROM inbox"))

    assert await post("wrong") == (403, 0)
    await world.query("ALTER TABLE seen RENAME TO away")
    assert await post(secret) == (503, 0)
    await world.query("ALTER TABLE away RENAME TO seen")
    assert await post(secret) == await post(secret) == (200, 1)
    go.set()
    await world.settled()
    assert world.chat().texts == ["ready"]


@pytest.mark.paced
async def test_the_default_log_holds_no_token_key_or_message_text(make_world):
    world = await make_world("telegram", "discord")
    call = Reply("private-commentary", [("read_file", {"path": "private-argument"})])
    world.model.script = lambda ask: (
        Reply("bad key fake-model-key", status=401) if "fail" in ask.last_user
        else Reply("private-answer") if ask.after_tool else call
    )  # fmt: skip
    process = await world.spawn(BROKEN, {"hooks/broken.py": BROKEN_GATE}, {"progress": "off"})
    for platform in world.platforms:
        faults = [Fault(500, f"no route to /bot{platform.token}"), Fault(drop=True)]
        platform.fault = lambda it, left=faults: left.pop() if left and it.kind == "send" else None
        await platform.say(STRANGER, "private-plea")
        await platform.say(101, "private-question")
        await platform.say(102, "private-fail")
    await until(lambda: sum(it["event"] == "turn ended" for it in events(world)) == 4)
    await idle(world)
    process.send_signal(signal.SIGHUP)
    await until(lambda: "reloaded" in world.log)
    assert await world.kill(how=signal.SIGTERM) == 0
    assert "broken on purpose" in world.log
    for private in ("private-", "fake-model-key", *(it.token for it in world.platforms)):
        assert private not in world.log
