"""What the tests of erasure share: a guest with marked words, and a search for what is left."""

import asyncio
import re
import subprocess

from gateway.privacy import erasing
from gateway.store.opening import FILE
from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.gateway.chatting import gate, in_group, open_group
from tests.gateway.world import GUEST, STRANGER, merged

ANN, BOB = GUEST, STRANGER
NAME, WORD = f"User{ANN}", "quokka"  # every message of Ann's has the word, and no other has
MARKS = re.compile(f"{NAME}|{WORD}".encode(), re.IGNORECASE)
PUBLIC = {"public": True, "progress": "off"}


def script(ask):
    """Repeat what was asked, or use the tool that its last line names."""
    if not ask.tools:
        return Reply(f"Summary. {NAME} has a {WORD}.")
    if ask.after_tool:
        return Reply("Done.")
    line = ask.last_user.splitlines()[-1]
    tools = {
        "note": ("memory", {"action": "save"}, "text"),
        "find": ("memory", {"action": "search"}, "text"),
        "remind": ("schedule", {"action": "add", "when": "in 1 hour"}, "text"),
        "write": ("write_file", {"path": "own.txt"}, "content"),
        "look": ("search_documents", {}, "query"),
    }
    if asked := re.search(rf"\b({'|'.join(tools)}): (.*)", line):
        name, arguments, key = tools[asked[1]]
        return Reply(calls=[(name, arguments | {key: asked[2]})])
    return Reply(f"re {ask.last_user}", reasoning=f"They said: {ask.last_user}")


async def start(world, config=None, **platform):
    await world.start(*setup(world, config, **platform))


def setup(world, config=None, **platform):
    """A public bot, with a gate that blocks "rude" and holds "doubt" for review."""
    verdict = "'review' if 'doubt' in response else 'block'"
    gated, files = gate(
        f"return HookResult(not {{'rude', 'doubt'}} & set(response.split()), {verdict}, 'No.')",
        surfaces=["message"],
    )
    base = {
        "agent": {"guest_toolsets": ["memory", "schedule", "files", "documents", "tasks"]},
        "filters": {"mask": ["email"]},
        "limits": {"guests": {"messages_per_minute": 500}},
    }
    platform = PUBLIC | open_group(world) | platform
    world.model.script = script
    return merged(merged(gated, base), config or {}), files, platform


def hanging(world):
    """Have the model wait, halfway through an answer, on each message that ends in "slow"."""
    go = asyncio.Event()

    def slowly(ask):
        known = WORD if WORD in str(ask.messages) else "nothing"
        slow = Reply(pieces=["I know of ", go, f"{known}."])
        return slow if ask.last_user.endswith("slow") else script(ask)

    world.model.script = slowly
    return go


async def rows_become(world, query, count):
    async with asyncio.timeout(30):
        while len(await world.query(query)) != count:  # noqa: ASYNC110
            await asyncio.sleep(0.02)


async def erase(world, user=ANN):
    who = f"{world.platform.name}:{user}"
    await erasing.erase(world.node.services.db, world.node.config.config, who)


async def forget(world, user=ANN, **how):
    await world.ask("/forget", user, **how)
    await world.say("/forget confirm", user, **how)
    await world.sees("I have erased what", how.get("chat") or user)


async def said_in_group(world, text, user=ANN, **how):
    """Ask the bot in the group, and return the id of the message."""
    before = len(world.chat(world.platform.group).texts)
    sent = await world.say(text, user, **in_group(world), **how)
    await until(lambda: len(world.chat(world.platform.group).texts) > before)
    await world.settled()
    return sent


async def table_names(world):
    listed = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
    if world.storage:
        listed = "SELECT tablename AS name FROM pg_tables WHERE schemaname = current_schema()"
    return [row["name"] for row in await world.query(listed)]


async def traces(world, marks=MARKS):
    """Return the tables and the home's files in which Ann's name or word stands, in any byte."""
    await world.node.audit.flush()
    found = {
        table: rows
        for table in await table_names(world)
        if (
            rows := [
                it
                for it in await world.query(f"SELECT * FROM {table}")
                if marks.search(repr(it).encode())
            ]
        )
    }
    return found | in_files(world.home, marks)


def in_files(home, marks=MARKS):
    # Closing the index of the log would drop this process's locks on it.
    paths = (it for it in home.rglob("*") if it.is_file() and it.name != f"{FILE}-shm")
    found = {it: marks.search(bytes(it.relative_to(home)) + _read(it)) for it in paths}
    return {
        str(path.relative_to(home)): it.string[max(it.start() - 60, 0) : it.end() + 60]
        for path, it in found.items()
        if it
    }


def _read(path):
    """Another process reads the store, for the same reason."""

    return subprocess.run(["cat", path], capture_output=True).stdout


async def history_of(world, user=BOB, **how):
    """Return what the model is told of the conversation at the user's next message."""
    await world.ask("and now?", user, **how)
    return "\n".join(str(it.get("content")) for it in world.model.asks[-1].messages)
