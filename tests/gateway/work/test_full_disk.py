"""A store that is short of room costs the work that does not fit, and nothing else."""

import asyncio
import resource
import shutil
from types import SimpleNamespace

import aiohttp
import psycopg

from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.gateway import outside
from tests.ports import reserved_port
from tests.postgres import fresh

LINES = "a line of the log\n" * 200_000


def script(ask):
    sends = ask.last_user == "send it" and not ask.after_tool
    return Reply(calls=[("send_file", {"path": "app.log"})]) if sends else Reply("Here I am.")


async def test_a_file_that_does_not_fit_gets_a_notice_and_fails_health_until_there_is_room(world):
    async def health(wanted):
        async with aiohttp.ClientSession() as http, asyncio.timeout(30):
            while True:
                async with http.get(f"http://127.0.0.1:{port}/healthz") as response:
                    if response.status == wanted:
                        return (await response.json())["checks"]["store"]
                await asyncio.sleep(0.1)

    port, world.model.script = reserved_port(), script
    gateway = await world.spawn({"http": {"port": port}}, {"workspace/app.log": LINES})
    _, hard = resource.prlimit(gateway.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(gateway.pid, resource.RLIMIT_FSIZE, (2**21, hard))
    await world.say("send it")
    await world.sees("disk is too full")
    assert "nearly full" in await health(503)
    await world.say("/stop")
    await world.sees("Nothing is running")
    await world.say("hello")
    await world.sees("Here I am.")
    assert "nearly full" in await health(503)

    resource.prlimit(gateway.pid, resource.RLIMIT_FSIZE, (hard, hard))
    assert await health(200) == "ok"
    await world.say("send it")
    await until(lambda: any(it.kind == "file" for it in world.platform.requests), 60)


async def test_a_file_that_would_leave_no_room_to_remove_it_again_is_not_stored(world, monkeypatch):
    world.model.script = script
    await world.start(files={"workspace/app.log": LINES})
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=2 * len(LINES)))
    assert "disk is too full" in (await world.ask("send it"))[-1]
    assert "nearly full" in (await outside.health(world, 503))["store"]
    assert await world.ask("hello") == ["Here I am."]


async def test_a_locked_table_is_waited_out_and_not_taken_for_a_full_disk(world, monkeypatch):
    monkeypatch.setattr("gateway.work.claim.REFUSALS", 1)
    database, go = fresh(), asyncio.Event()
    world.storage, logged = database.url, len(database.server.log)
    world.model.replies(Reply(pieces=[go, "A long answer. " * 3000]))
    await world.start()
    await world.say("hello")
    await until(lambda: world.model.asks)
    async with await psycopg.AsyncConnection.connect(database.url) as operator:
        await operator.execute("LOCK TABLE turns")
        go.set()
        await until(lambda: database.server.log[logged:].count("lock timeout") >= 2)
    await world.settled()
    assert await world.query("SELECT outcome FROM turns") == [{"outcome": "answered"}]
    assert (await outside.health(world, 200))["store"] == "ok"
