"""Runs the first release until every kind of work is under way, kills it, and keeps its store.

git worktree add ../first-release 1f9314e
python -m tests.gateway.store.make_killed_store ../first-release
"""

import asyncio
import contextlib
import json
import os
import sqlite3
import sys
import tempfile
from pathlib import Path

from tests.fakes.chat import Fault, until
from tests.fakes.model import Reply
from tests.fakes.server import serving
from tests.gateway.outside import sql
from tests.gateway.world import World

STORE = Path(__file__).with_name("stores") / "format-1-killed.db"
ON_SHOW = STORE.with_suffix(".json")  # the messages that stood in each chat
USERS = CALLING, PREVIEWED, ASKED, JUDGED, REFUSED, REMINDED, UNSENT = range(101, 108)
KINDS = {"message", "command", "notice", "refusal", "excess", "goal", "judge", "job", "reminder"}
FILES = {
    "tools/mine.py": """
import time
from agent.tools import registry

def hang(args, **_):
    time.sleep(600)

registry.register("dig", "mine", {"description": "Hang."}, hang)
registry.register("launch", "mine", {"description": "Hang."}, hang, needs_approval=True)
""",
    "hooks/hang.py": """
import asyncio

class Hang:
    async def check(self, response, context):
        await asyncio.sleep(600 if "Mow" in response or "Stretch" in response else 0)
        return True
""",
}
HANG = {"module": "hang", "surfaces": ["final", "notice"], "stream": "sentence", "timeout": 600}
CONFIG = {
    "agent": {"post_response_hooks": [HANG]},
    "limits": {"message_chars": 100, "queued_messages": 4},
}


def job(when, text, agent=False):
    return "schedule", {"action": "add", "when": when, "text": text, "agent": agent}


def script(ask):
    if "You judge" in ask.system:
        return Reply(pieces=[asyncio.Event()])
    match ask.last_user, ask.after_tool:
        case "dig", False:
            return Reply(calls=[job("in 1s", "Check the oven.", agent=True)])
        case "dig", True:
            return Reply("Digging.", [("dig", {})])
        case "tell a story", _:
            return Reply(pieces=["Once upon a time. A fox ", asyncio.Event()])
        case "launch", _:
            return Reply(calls=[("launch", {})])
        case "remind me", False:
            return Reply(calls=[job("in 5s", "Stretch."), job("every 1d", "Water the ferns.")])
    return Reply(f"Old answer to {ask.last_user[:5]}.")


async def fill(world):
    def holds(query):
        return until(lambda: sql(world.home / "sluice.db", query))

    async def says(user, *texts):
        for text in texts:
            await world.say(text, user)

    world.model.script, world.platform.drafts = script, False
    await world.spawn(CONFIG, FILES, {"allowed_users": list(USERS), "progress": "off"})
    await says(CALLING, "dig")
    await says(PREVIEWED, "tell a story")
    await says(ASKED, "launch")
    await says(JUDGED, "/goal Paint the fence.")
    await says(REFUSED, "/goal Mow the lawn.")
    await says(REMINDED, "remind me")
    await world.sees("Once upon", PREVIEWED)
    await says(PREVIEWED, "/new", "/goal Write a poem.")
    await holds("SELECT 1 FROM inbox WHERE kind = 'job'")
    await says(CALLING, "second", "third")
    await holds("SELECT 1 FROM inbox WHERE kind = 'notice' AND about LIKE '%Mow%'")
    await says(REFUSED, "x" * 101, "/subgoal status", "/cron list", "/status")
    await world.sees("/approve", ASKED)
    await holds(f"SELECT 1 WHERE (SELECT count(DISTINCT kind) FROM inbox) = {len(KINDS)}")
    await until(lambda: not sql(world.home / "sluice.db", "SELECT 1 FROM outbox"))
    world.platform.fault = lambda it: Fault(429, retry_after=60) if it.kind == "send" else None
    await says(UNSENT, "one", "two")
    await holds("SELECT 1 WHERE (SELECT count(*) FROM outbox) = 2")
    await world.kill()


def keep(world):
    """Only the name of the node, which is the host's, is changed. Small pages save space."""
    STORE.unlink(missing_ok=True)
    sql(world.home / "sluice.db", "VACUUM INTO ?", str(STORE))
    with contextlib.closing(sqlite3.connect(STORE)) as store:
        store.executescript(
            "UPDATE nodes SET id = 'killed'; UPDATE holders SET node = 'killed';"
            " UPDATE inbox SET node = 'killed' WHERE node IS NOT NULL;"
            " PRAGMA page_size = 512; VACUUM"
        )
    chats = {user: world.chat(user).messages.values() for user in USERS}
    shown = [[user, it.id, it.text, it.buttons] for user in USERS for it in chats[user]]
    ON_SHOW.write_text("[\n" + ",\n".join(map(json.dumps, shown)) + "\n]\n")


async def main():
    with tempfile.TemporaryDirectory() as home:
        world = World(Path(home), ["telegram"])
        async with serving(world.platform, world.model) as world.url:
            try:
                await fill(world)
            finally:
                await world.close()
        keep(world)


if __name__ == "__main__":
    os.environ["PYTHONPATH"] = str(Path(sys.argv[1]).resolve())
    asyncio.run(main())
