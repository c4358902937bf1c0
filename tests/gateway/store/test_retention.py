"""Every table has a bound, and nothing goes that is still wanted."""

import asyncio

import pytest

from gateway.config.settings import StorageSettings
from gateway.runtime import node
from gateway.store import backups, retention, schema
from gateway.store.opening import open_store
from gateway.store.retention import DAY
from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.gateway.outside import sql
from tests.gateway.store.make_store import STORES
from tests.gateway.world import OTHER_OWNER
from tests.postgres import fresh

CAPPED = {
    "schema_version": "one row",
    "probes": "one row",
    "jobs": "schedules.max_jobs for each user",
    "notes": "the memory tool bounds each keeper's",
    "paired": "the operator admits each",
    "time_zones": "one row for each who has set a zone",
    "blocks": "an owner blocks each",
    "links": "one row for each linked account",
    "pairing_codes": "20",
}
# A copy carries neither of these tables.
DEAD_NODE = """
    INSERT INTO nodes VALUES ('dead', '', '', {at});
    INSERT INTO holders VALUES ('api@1', 'dead', 1)
"""


@pytest.fixture(params=["sqlite", "postgres"])
async def after(request, tmp_path):
    """Prunes a store that has rows in every table, and returns the size of each table."""
    copy = tmp_path / "copy.db"
    copy.write_bytes((STORES / f"format-{schema.VERSION}.db").read_bytes())
    [(made,)] = sql(copy, "SELECT max(at) FROM messages")
    listed = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
    # The search index is not copied, and its entries go with what they were made from.
    tables = [name for (name,) in sql(copy, listed) if not name.startswith("search_")]

    async def prune(days, **settings):
        for _ in range(3):  # one table's rows can keep another's until the next pass
            await db.write(retention.prune, StorageSettings(**settings), made + days * DAY)
        count = "SELECT count(*) FROM {}".format
        return await db.read(lambda tx: {table: tx.value(count(table)) for table in tables})

    async with open_store(tmp_path, fresh().url if request.param == "postgres" else None) as db:
        await backups.load(copy, db, replace=False)
        await db.write(lambda tx: [tx.execute(it) for it in DEAD_NODE.format(at=made).split(";")])
        prune.db = db
        yield prune


async def test_every_table_empties_with_time_or_has_a_cap(after):
    assert {table for table, size in (await after(0)).items() if not size} <= set(CAPPED)
    left = await after(400)
    assert {table for table, size in left.items() if size} - set(CAPPED) == {"sessions"}
    assert left["sessions"] == left["jobs"] > 0  # the sessions that the jobs report to


async def test_history_and_the_audit_trail_follow_their_settings(after):
    whole = await after(0)
    kept = await after(10_000, history_days=None, audit_days=20_000)
    assert [kept[it] for it in ("messages", "turns", "audit")] == [
        whole[it] for it in ("messages", "turns", "audit")
    ]


async def test_a_short_history_costs_no_work_no_letter_and_no_place_to_catch_up_from(after):
    whole, left = await after(0), await after(3, history_days=1)
    assert left["turns"] == 0
    assert all(left[table] == whole[table] for table in ("inbox", "outbox", "cursors", "seen"))


async def test_a_parked_turn_keeps_its_history(after):
    await after(3, history_days=1)
    kept = "SELECT count(*) FROM messages WHERE session IN (SELECT id FROM sessions WHERE chat = ?)"
    assert await after.db.read(lambda tx: tx.value(kept, str(OTHER_OWNER))) == 3


async def test_a_session_in_use_keeps_its_live_history_however_old(after):
    whole = await after.db.read(lambda tx: tx.value("SELECT count(*) FROM messages WHERE live = 1"))
    await after.db.write(
        lambda tx: tx.execute("UPDATE sessions SET served = served + ?", 399 * DAY)
    )
    assert 0 < whole == (await after(400))["messages"]


async def test_a_running_gateway_prunes_in_batches_until_all_is_gone(world, monkeypatch):
    monkeypatch.setattr(node, "FIRST_PRUNE_SECONDS", 0)
    monkeypatch.setattr(retention, "BATCH", 1)
    await world.start()
    await world.ask("hello")
    await world.stop()
    assert len(sql(world.home / "sluice.db", "SELECT 1 FROM messages")) == 2
    world.clock.skip(400 * DAY)
    await world.start()
    await until(lambda: not sql(world.home / "sluice.db", "SELECT 1 FROM sessions"))
    assert await world.query("SELECT 1 FROM messages") == []


async def test_overload_waits_on_disk_and_a_busy_chat_starves_no_other(world):
    go = asyncio.Event()
    world.model.replies(Reply(pieces=[go, "ready"]))
    await world.start({"limits": {"concurrent_turns": 1, "queued_messages": 5}})
    for number in range(6):
        await world.say(f"busy {number}")
    await world.say("quiet", OTHER_OWNER)
    await world.sees("5 are already waiting")
    waiting = "SELECT 1 FROM inbox WHERE kind = 'message'"
    await until(lambda: len(sql(world.home / "sluice.db", waiting)) == 6)
    go.set()
    await world.settled()
    asked = [ask.last_user for ask in world.model.asks]
    assert asked.index("quiet") <= 1
    assert [it for it in asked if it != "quiet"] == [f"busy {number}" for number in range(5)]
