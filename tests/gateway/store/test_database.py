import asyncio
import contextlib

import pytest

from adapters.types import Place
from gateway.store import counters, notes, schema
from gateway.store.database import StoreError
from gateway.store.opening import open_store
from gateway.store.signals import EVERY_SESSION, TurnRunning, WorkChanged
from gateway.store.sqlite import SqliteTx, connected
from tests import postgres
from tests.fakes.chat import until
from tests.gateway.store.conftest import NOW, blocked, count, midway, opened, queue


async def test_a_failed_write_leaves_no_row_or_signal_and_spares_its_neighbours(db):
    def note(tx, text):
        notes.add(tx, "me", text, NOW)
        tx.signal(WorkChanged(text))
        if text == "bad":
            raise ValueError(text)

    writes = (db.write(note, text) for text in ("first", "bad", "last"))
    _, error, _ = await asyncio.gather(*writes, return_exceptions=True)
    assert isinstance(error, ValueError)
    with pytest.raises(ValueError, match="bad"):  # now with no neighbour
        await db.write(note, "bad")
    assert sorted((await db.read(notes.of, "me")).values()) == ["first", "last"]
    await until(lambda: len(db.heard) == 2)
    assert set(db.heard) == {WorkChanged("first"), WorkChanged("last")}


async def test_sqlite_waits_for_the_disk_unless_no_write_of_the_commit_needs_it(tmp_path):
    def level(tx):
        return tx.value("PRAGMA synchronous")

    normal, full = 1, 2
    async with opened(tmp_path, None) as db:
        assert await db.write_unsynced(level) == normal
        assert await db.write(level) == full
        async with midway(db, level):  # so that the next two share a commit
            both = asyncio.gather(db.write_unsynced(level), db.write(level))
            await asyncio.sleep(0)  # in which both are queued
        assert await both == [full, full]


async def test_a_write_commits_though_its_caller_is_cancelled(db):
    def note(tx):
        notes.add(tx, "me", "kept", NOW)
        tx.signal(WorkChanged("done"))

    async with midway(db, note) as write:
        write.cancel()
    await until(lambda: db.heard)
    assert await db.read(count, "notes") == 1


async def test_a_read_sees_one_snapshot_and_holds_up_no_write(db):
    loop = asyncio.get_running_loop()

    def count_around_a_write(tx):
        before = count(tx, "notes")
        asyncio.run_coroutine_threadsafe(db.write(notes.add, "me", "new", NOW), loop).result()
        return before, count(tx, "notes")

    assert await db.read(count_around_a_write) == (0, 0)
    assert await db.read(count, "notes") == 1


async def test_any_text_can_be_stored_and_any_sql_spelled(db):
    await db.write(notes.add, "me", "100%s ? {now} 🦀 \0", NOW)
    like = "SELECT text FROM notes WHERE text LIKE '100%' AND at = ?"
    assert await db.read(lambda tx: tx.value(like, NOW)) == "100%s ? {now} 🦀 \ufffd"


async def test_a_long_signal_arrives_whole(db):
    long = TurnRunning("telegram", Place("1", "", True), "turn", "", "key", '🦀 "\\\n' * 5000)
    await db.write(lambda tx: tx.signal(long))
    assert await until(lambda: db.heard) == [long]


async def test_concurrent_additions_to_a_counter_all_count(db):
    await asyncio.gather(*(db.write(counters.count_message, "me", NOW, NOW) for _ in range(60)))
    assert await db.write(counters.count_message, "me", NOW, NOW) == 61


async def test_a_snapshot_is_a_sqlite_file_with_every_row(db, tmp_path):
    await db.write(lambda tx: [queue(tx, f"m{number}") for number in range(510)])
    await db.snapshot(tmp_path / "copy.db")
    with connected(tmp_path / "copy.db") as copy:
        assert count(SqliteTx(copy), "inbox") == 510


async def test_a_closed_store_refuses_to_write(db):
    await db.close()
    with pytest.raises(StoreError, match="closed"):
        await db.write(queue)


async def test_a_store_from_a_newer_release_is_refused(db, tmp_path, url):
    await db.write(lambda tx: tx.execute("UPDATE schema_version SET version = 99"))
    with pytest.raises(StoreError, match="newer release"):
        async with open_store(tmp_path, url):
            pass


async def test_nodes_that_start_together_migrate_once(tmp_path, monkeypatch):
    url = postgres.fresh().url

    async def start():
        async with open_store(tmp_path, url) as db:
            return await db.read(lambda tx: tx.rows("SELECT version FROM schema_version"))

    assert await asyncio.gather(*(start() for _ in range(4))) == [[{"version": schema.VERSION}]] * 4
    later = "INSERT INTO notes (keeper, text, at) VALUES ('me', 'migrated', 0)"
    monkeypatch.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, later])
    monkeypatch.setattr(schema, "VERSION", schema.VERSION + 1)
    await asyncio.gather(*(start() for _ in range(4)))
    async with open_store(tmp_path, url) as db:
        assert await db.read(count, "notes") == 1


async def test_a_signal_reaches_every_node(shared, tmp_path):
    async with opened(tmp_path, shared.url) as other:
        await shared.write(lambda tx: tx.signal(WorkChanged("news")))
        assert await until(lambda: other.heard) == [WorkChanged("news")]


async def test_a_restart_between_two_queries_fails_neither(shared):
    async def use_every_connection():
        calls = [use(count, "notes") for use in (shared.read, shared.write) for _ in range(20)]
        return await asyncio.gather(*calls)

    await use_every_connection()
    await asyncio.to_thread(shared.server.restart)
    assert await use_every_connection() == [0] * 40
    assert await until(lambda: shared.heard) == [WorkChanged(EVERY_SESSION)]


async def test_an_outage_is_a_store_error_until_it_ends(shared):
    await asyncio.to_thread(shared.server.stop, "immediate")
    with pytest.raises(StoreError, match="PostgreSQL"):
        await shared.write(queue)
    assert shared.trouble
    await asyncio.to_thread(shared.server.start)
    await shared.write(queue)
    assert shared.trouble is None


async def test_a_frozen_node_loses_its_lock_and_its_waiting_writes_never_get_it(shared, tmp_path):
    def spend(tx):
        counters.count_message(tx, "me", NOW, NOW)

    async def spend_when_possible(db):
        while True:
            with contextlib.suppress(StoreError):
                return await db.write(counters.count_message, "me", NOW, NOW)

    async with opened(tmp_path, shared.url) as awake, midway(shared, spend) as frozen:
        queued = asyncio.gather(*(shared.write(spend) for _ in range(3)), return_exceptions=True)
        await blocked(awake, 3)
        await spend_when_possible(awake)
    assert {type(it) for it in (frozen.exception(), *await queued)} == {StoreError}
    assert await shared.write(counters.count_message, "me", NOW, NOW) == 2


async def test_a_commit_on_sqlite_waits_for_the_disk(tmp_path):
    """The tests' gateways switch this off, so none of them would notice its loss."""
    async with open_store(tmp_path) as db:
        assert await db.write(lambda tx: tx.value("PRAGMA synchronous")) == 2  # which is FULL
