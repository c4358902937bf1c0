"""SIGTERM ends the process within eight seconds, whatever it is waiting for."""

import asyncio
import signal

import pytest

from tests.fakes.chat import Fault, until
from tests.fakes.model import Reply
from tests.gateway.outside import idle, sql

pytestmark = pytest.mark.paced
TOOLS = """
import asyncio, contextlib, os, pathlib, time
from agent.tools import registry

def reached(name):
    pathlib.Path(os.environ["SLUICE_HOME"], f"{name}.reached").touch()

def sleeps(args, **_):
    reached("sleeps")
    time.sleep(60)

async def deaf(args, **_):
    reached("deaf")
    while True:
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.sleep(60)

async def blocks(args, **_):
    sleeps(args)

registry.register("sleeps", "mine", {"description": "."}, sleeps)
registry.register("deaf", "mine", {"description": "."}, deaf, is_async=True)
registry.register("blocks", "mine", {"description": "."}, blocks, is_async=True)
"""
REACHED = (
    'import os, pathlib, time\nreached = pathlib.Path(os.environ["SLUICE_HOME"], "hook.reached")\n'
)
STUCK_HOOK = f"""{REACHED}
class Stuck:
    def check(self, response, context):
        if response == "hook":
            reached.touch()
            time.sleep(60)
        return True
"""
SLOW_IMPORT = f"""{REACHED}
reached.touch()
while not reached.with_name("go").exists():
    time.sleep(0.01)

class Slow:
    def check(self, response, context):
        return True
"""
HOOK = {"agent": {"post_response_hooks": [{"module": "gate", "timeout": 60}]}}


async def terminate(world):
    return await asyncio.wait_for(world.kill(how=signal.SIGTERM), 8)


async def reached(world, count):
    await until(lambda: len([*world.home.glob("*.reached")]) == count)


async def test_stuck_hooks_tools_models_and_platforms_are_parked_and_not_counted_as_crashes(
    make_world,
):
    world = await make_world("telegram", "discord")
    replies = {
        "sleeps": Reply(calls=[("sleeps", {})]),
        "deaf": Reply(calls=[("deaf", {})]),
        "hook": Reply("hook"),
        "model": Reply(pieces=[asyncio.Event()]),
        "platform": Reply("platform"),
    }
    world.model.script = lambda ask: replies[ask.last_user]
    files = {"tools/stuck.py": TOOLS, "hooks/gate.py": STUCK_HOOK}
    await world.spawn(HOOK, files, {"allowed_users": [1, 2, 3, 4, 5], "progress": "off"})
    for user, text in enumerate(replies, 1):
        await world.say(text, user)
    world.platform.fault = lambda request: Fault(hang=60) if request.kind == "send" else None
    await reached(world, 3)
    await until(lambda: any(it.kind == "send" for it in world.platform.requests))
    assert await terminate(world) == 0
    store = world.home / "sluice.db"
    assert sql(store, "SELECT node, crashes FROM inbox") == [(None, 0)] * 4
    assert sql(store, "SELECT text FROM outbox") == [("platform",)]
    assert "Traceback" not in world.log


async def test_a_turn_that_is_nearly_done_finishes_and_new_messages_wait(world):
    rest = asyncio.Event()
    world.model.replies(Reply(pieces=["In ", rest, "time."]), Reply("At last."))
    process = await world.spawn()
    await world.say("hello")
    await until(lambda: world.model.asks)
    process.terminate()
    await until(lambda: "stopping" in world.log)
    await world.say("too late")
    rest.set()
    assert await asyncio.wait_for(process.wait(), 8) == 0
    assert world.chat().texts == ["In time."]
    assert len(world.model.asks) == 1
    # It waited at the platform, or in the inbox if a last poll was still open.
    await world.launch()
    await until(lambda: world.chat().texts == ["In time.", "At last."])
    await idle(world)
    assert [ask.last_user for ask in world.model.asks] == ["hello", "too late"]


async def test_sigterm_during_start_up_ends_cleanly(world):
    world.configure(HOOK, {"hooks/gate.py": SLOW_IMPORT})
    process = await world.launch()
    await reached(world, 1)
    process.terminate()
    world.write({"go": ""})
    assert await asyncio.wait_for(process.wait(), 8) == 0
    assert "Traceback" not in world.log


async def test_sigterm_ends_a_start_up_that_never_would(world):
    world.configure(HOOK, {"hooks/gate.py": SLOW_IMPORT})
    await world.launch()
    await reached(world, 1)
    assert await terminate(world) is not None


async def test_sigterm_ends_a_process_whose_event_loop_a_tool_has_blocked(world):
    world.model.replies(Reply(calls=[("blocks", {})]))
    await world.spawn(files={"tools/stuck.py": TOOLS})
    await world.say("hello")
    await reached(world, 1)
    assert await terminate(world) is not None
