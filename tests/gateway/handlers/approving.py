"""What the tests of approvals share: a tool that asks, and ways to see and answer its question."""

import asyncio

from tests.fakes.chat import until
from tests.gateway.chatting import (
    calling,
)
from tests.gateway.world import OWNER

TOOL = {
    "tools/launch.py": """
from pathlib import Path
from agent.tools import registry

def launch(args, **_):
    with Path(__file__).with_name("runs").open("a") as runs:
        print(args["what"], file=runs)
    return '{"launched": true}'

registry.register("launch", "risky", {"description": "Launch."}, launch, needs_approval=True)
"""
}


def runs(world):
    path = world.home / "tools/runs"
    return path.read_text().split() if path.exists() else []


def question(world, chat=OWNER):
    return next((it for it in world.chat(chat).messages.values() if it.buttons), None)


async def prompted(world, what="kite", user=OWNER, **how):
    calling(world, "launch", what=what)
    await world.say("please", user, **how)
    return await until(lambda: question(world, how.get("chat", user)))


async def press(world, label, user=OWNER, chat=OWNER):
    await world.platform.press(user, chat, label)
    await until(lambda: not question(world, chat))
    await world.settled()


async def eventually(world, *query):
    async with asyncio.timeout(20):
        while not await world.query(*query):  # noqa: ASYNC110
            await asyncio.sleep(0.01)
