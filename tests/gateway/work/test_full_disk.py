"""A store that is short of room costs the work that does not fit, and nothing else."""

import asyncio
import resource

import aiohttp
from aiohttp.test_utils import unused_port

from tests.fakes.chat import until
from tests.fakes.model import Reply

LINES = "a line of the log\n" * 200_000


async def test_a_file_that_does_not_fit_gets_a_notice_and_fails_health_until_there_is_room(world):
    async def health(wanted):
        async with aiohttp.ClientSession() as http, asyncio.timeout(30):
            while True:
                async with http.get(f"http://127.0.0.1:{port}/healthz") as response:
                    if response.status == wanted:
                        return (await response.json())["checks"]["store"]
                await asyncio.sleep(0.1)

    def script(ask):
        sends = ask.last_user == "send it" and not ask.after_tool
        return Reply(calls=[("send_file", {"path": "app.log"})]) if sends else Reply("Here I am.")

    port, world.model.script = unused_port(), script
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
