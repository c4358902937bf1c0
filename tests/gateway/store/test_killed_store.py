"""A store that the first release left in mid-work goes on.

`make_killed_store` made `stores/format-1-killed.db`. It ran commit 1f9314e as a process between the
fake Telegram and the fake model, until hanging tools, hooks and answers held all nine kinds of that
release's inbox rows, and then sent it SIGKILL. The JSON file beside it has what the chats showed.
"""

import itertools
import json
import shutil

import pytest

from gateway.store import schema
from gateway.store.opening import as_it_is
from gateway.store.sqlite import SqliteTx, connected
from tests.fakes.chat import ChatMessage
from tests.fakes.model import Reply
from tests.gateway.outside import sql
from tests.gateway.store import make_killed_store as killed
from tests.postgres import fresh

TOOLS = """
from pathlib import Path
from agent.tools import registry

def mark(args, **_):
    Path(__file__).with_name("ran").touch()

for name in ("dig", "launch"):
    registry.register(name, "mine", {"description": "Mark."}, mark)
"""


async def on_sqlite(world, path):
    pass


async def moved_to_postgres(world, path):
    world.storage = fresh().url
    status, _, error = await world.sluice("migrate", "--to", world.storage)
    assert (status, error) == (0, "")


async def already_in_postgres(world, path):
    """Put the rows, as they are, into a database of format 1."""

    def fill(tx):
        schema.migrate(tx, 0, 1)
        with connected(path) as source:
            schema.copy(SqliteTx(source), tx, 1)
        for table, numbered in schema.tables(1).items():
            if numbered:
                database.reset_ids(tx, table)

    world.storage = fresh().url
    async with as_it_is(world.home, world.storage) as database:
        await database.write(fill)
    path.unlink()


def script(ask):
    if "You judge" in ask.system:
        return Reply(json.dumps({"done": True}))
    return Reply("Went on." if ask.after_tool else f"re {ask.last_user.rpartition('] ')[2]}")


@pytest.mark.parametrize("place", [on_sqlite, moved_to_postgres, already_in_postgres])
async def test_every_kind_of_work_goes_on_once_and_in_order(world, place):
    path = shutil.copy(killed.STORE, world.home / "sluice.db")
    assert {kind for (kind,) in sql(path, "SELECT kind FROM inbox")} == killed.KINDS
    [(died,)] = sql(path, "SELECT max(at) FROM outbox")
    await place(world, path)
    on_show = json.loads(killed.ON_SHOW.read_text())
    for user, number, text, buttons in on_show:
        world.chat(user).messages[number] = ChatMessage(number, text, buttons=buttons)
    world.platform.message_ids = itertools.count(5000)  # the store has seen the first ones
    world.platform.update_ids = itertools.count(5000)
    world.clock.skip(died + 10 - world.clock.now())
    world.model.script, world.platform.drafts = script, False
    await world.start(files={"tools/mine.py": TOOLS}, platform={"allowed_users": [*killed.USERS]})
    await world.settled()

    def since(user):
        before = sum(chat == user for chat, *_ in on_show)
        return world.chat(user).texts[before:]

    assert since(killed.CALLING) == ["Went on.", "re Check the oven.", "re second", "re third"]
    results = [ask.messages[-1]["content"] for ask in world.model.asks if ask.after_tool]
    assert len(results) == 2 and all("unknown" in it for it in results)
    assert not (world.home / "tools/ran").exists()

    assert world.chat(killed.PREVIEWED).texts[0] == "re tell a story"
    assert since(killed.PREVIEWED) == [
        "Started a new conversation.",
        "re Write a poem.",
        "✓ Goal done (1/20 turns): Write a poem.",
    ]

    assert world.chat(killed.ASKED).texts == [
        "Nobody answered in time, so the call was not run.",
        "Went on.",
    ]
    assert since(killed.JUDGED) == ["✓ Goal done (1/20 turns): Paint the fence."]
    assert since(killed.REFUSED) == [
        "⊙ Goal set (20 turns): Mow the lawn.",
        "That message is too long: the limit is 100 characters.",
        "That message was skipped: 4 are already waiting.",
        "No subgoals are set.",
        "You have no jobs. Ask me for a reminder to make one.",
        "re Mow the lawn.",
        "✓ Goal done (1/20 turns): Mow the lawn.",
    ]
    assert since(killed.REMINDED) == ["⏰ Stretch."]
    assert since(killed.UNSENT) == ["Old answer to one.", "Old answer to two."]

    names = {row["name"] for row in await world.query("SELECT name FROM speakers")}
    assert names == {f"User{user}" for user in killed.USERS}  # though some had finished no turn
    assert await world.ask("/retry", killed.UNSENT) == ["re two"]
    assert await world.query("SELECT id FROM jobs") == [{"id": 3}]
    world.clock.skip(86_400)
    await world.sees("Water the ferns.", killed.REMINDED)
