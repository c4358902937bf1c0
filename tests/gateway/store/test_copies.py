"""`sluice backup`, `sluice restore` and `sluice migrate`."""

import asyncio
import os
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from gateway.cli import main, storage
from gateway.config import load_config
from gateway.config.settings import StartError
from gateway.runtime import home
from gateway.store import schema, sqlite
from gateway.store.opening import open_store
from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.gateway.outside import damage, sql
from tests.gateway.store.make_store import STORES
from tests.postgres import fresh

KEPT = STORES / f"format-{schema.VERSION}.db"


@pytest.fixture
def sluice(world, monkeypatch):
    """Runs a command in this process, and returns its status and all that it printed."""
    monkeypatch.setattr(storage, "configured", lambda _level: load_config(world.home))

    async def run(*arguments):
        arguments = [*map(str, arguments)]
        done = await asyncio.to_thread(CliRunner().invoke, main, arguments, catch_exceptions=False)
        assert list(world.home.rglob(".sluice-*")) == []
        return done.exit_code, done.output.strip()

    return run


@pytest.fixture(params=["sqlite", "postgres"])
def either(request, world):
    world.storage = fresh().url if request.param == "postgres" else None
    world.model.script = lambda ask: Reply(f"re {ask.last_user}")
    return world


@pytest.fixture
def store(world):
    return shutil.copy(KEPT, world.home / "sluice.db")


def said(path):
    return [text for (text,) in sql(path, "SELECT text FROM messages WHERE role = 'user'")]


async def rows(world, url, statement):
    async with open_store(world.home, url) as db:
        return await db.write(lambda tx: tx.rows(statement))


async def test_a_backup_is_private_and_restoring_it_keeps_what_it_replaces(either, sluice):
    await either.start()
    await either.ask("before")
    status, backup = await sluice("backup")
    assert status == 0
    assert [*(either.home / "backups").iterdir()] == [Path(backup)]
    assert Path(backup).stat().st_mode & 0o777 == 0o600
    await either.ask("after")
    await either.stop()

    status, printed = await sluice("restore", backup)
    [kept] = either.home.glob("sluice.replaced-*")
    assert status == 0 and str(kept) in printed
    assert said(kept) == ["before", "after"]
    assert {it.stat().st_mode & 0o777 for it in either.home.glob("sluice*.db")} == {0o600}
    await either.start()
    await either.ask("now")
    history = [message["content"] for message in either.model.asks[-1].messages]
    assert history == ["before", "re before", "now"]


async def test_a_backup_made_under_load_shows_one_moment(either, sluice, tmp_path):
    def in_step(tx, number):
        tx.insert("grants", id=str(number), scope="", at=0)
        tx.insert("notes", keeper="", text="x" * 2000, at=0)

    await either.start()
    backing_up, number = asyncio.create_task(sluice("backup", tmp_path / "copy.db")), 0
    while not backing_up.done():
        await either.node.services.db.write(in_step, number := number + 1)
    assert backing_up.result()[0] == 0
    count = "SELECT (SELECT count(*) FROM grants), (SELECT count(*) FROM notes)"
    [(grants, notes)] = sql(tmp_path / "copy.db", count)
    assert 0 < grants == notes < number


async def test_a_backup_never_overwrites(store, sluice, tmp_path):
    (tmp_path / "old.db").write_text("precious")
    status, printed = await sluice("backup", tmp_path / "old.db")
    assert status == 1 and "exists already" in printed
    assert (tmp_path / "old.db").read_text() == "precious"
    assert (await sluice("backup", tmp_path))[1] != (await sluice("backup", tmp_path))[1]


async def test_a_backup_that_fails_leaves_no_file(world, store, sluice, tmp_path):
    world.write({"backups": "a file in the folder's place"})
    for path in ([], [f"{tmp_path}/absent/"], [tmp_path / "absent/a.db"], [tmp_path / ("a" * 300)]):
        status, printed = await sluice("backup", *path)
        assert status == 1 and "cannot make a copy in" in printed
    assert [*tmp_path.iterdir()] == [world.home]
    damage(store, "messages")
    status, printed = await sluice("backup", world.home / "copy.db")
    assert status == 1 and "damaged" in printed
    assert not (world.home / "copy.db").exists()


async def test_a_backup_neither_makes_a_store_nor_migrates_one(world, sluice, monkeypatch):
    assert await sluice("backup") == (1, f"Error: there is no store yet in {world.home}")
    assert not (world.home / "sluice.db").exists()
    store = shutil.copy(KEPT, world.home / "sluice.db")
    monkeypatch.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, "DELETE FROM messages"])
    monkeypatch.setattr(schema, "VERSION", schema.VERSION + 1)
    _, backup = await sluice("backup")
    assert said(store) == said(backup) != []


SPOILED = {
    "empty": (lambda path: path.write_bytes(b""), "no Sluice store"),
    "text": (lambda path: path.write_text("hello\n" * 100), "no Sluice store"),
    "cut short": (lambda path: os.truncate(path, path.stat().st_size // 2), "damaged"),
    "a bad page": (lambda path: damage(path, "notes"), "damaged"),
    "a table short": (lambda path: sql(path, "DROP TABLE jobs"), "damaged"),
    "no format": (lambda path: sql(path, "DELETE FROM schema_version"), "damaged"),
    "newer": (lambda path: sql(path, "UPDATE schema_version SET version = 999"), "newer release"),
}


@pytest.mark.parametrize("how", SPOILED)
async def test_a_bad_backup_is_refused_before_anything_is_touched(store, sluice, tmp_path, how):
    spoil, reason = SPOILED[how]
    spoil(backup := shutil.copy(KEPT, tmp_path / "backup.db"))
    before = backup.read_bytes()
    status, printed = await sluice("restore", backup)
    assert status == 1 and reason in printed
    assert [*store.parent.glob("sluice*")] == [store]
    assert (store.read_bytes(), backup.read_bytes()) == (KEPT.read_bytes(), before)


async def test_a_store_that_cannot_be_opened_is_replaced_and_kept_with_its_log(world, sluice):
    world.write({"sluice.db": "rubble", "sluice.db-wal": "more rubble"})
    assert (await sluice("restore", KEPT))[0] == 0
    kept = sorted(world.home.glob("sluice.replaced-*"))
    assert [it.read_text() for it in kept] == ["rubble", "more rubble"]
    assert "say goodbye" in said(world.home / "sluice.db")


@pytest.mark.paced
async def test_a_restore_can_be_undone_even_if_the_store_was_left_by_a_crash(world, sluice):
    await world.spawn()
    await world.say("only in the log")
    await world.sees("ready")
    await world.kill()
    await sluice("restore", KEPT)
    [kept] = world.home.glob("sluice.replaced-*.db")
    assert (await sluice("restore", kept))[0] == 0
    assert said(world.home / "sluice.db") == ["only in the log"]


async def test_nothing_replaces_or_moves_the_store_under_a_gateway(either, sluice):
    await either.start()
    for command in (["restore", KEPT], ["migrate", "--to", "postgresql://127.0.0.1:1/unused"]):
        status, printed = await sluice(*command)
        assert status == 1 and "a gateway or chat is running" in printed
    assert await either.ask("hello") == ["re hello"]


async def test_nor_under_a_chat(world, sluice):
    world.model.replies(Reply(pieces=[go := asyncio.Event(), "ready"]))
    world.configure()
    chat = asyncio.create_task(world.sluice("chat", "-q", "hello"))
    await until(lambda: world.model.asks)
    status, printed = await sluice("restore", KEPT)
    assert status == 1 and "a gateway or chat is running" in printed
    go.set()
    assert (await chat)[0] == 0


async def test_no_gateway_starts_during_a_restore(world):
    with home.store_lock(world.home, alone=True), pytest.raises(StartError, match="a restore"):
        await world.start()


async def test_a_node_on_another_machine_stops_a_restore_and_a_migration(world, store, sluice):
    world.storage = url = fresh().url
    world.configure()
    await rows(world, url, "INSERT INTO nodes VALUES ('far', '', '', {now} + 60) RETURNING id")
    for command in (["restore", KEPT], ["migrate", "--to", url]):
        status, printed = await sluice(*command)
        assert status == 1 and "the node far is running" in printed
    assert await rows(world, url, "SELECT 1 FROM messages") == []


async def test_a_migration_copies_every_row_once_and_leaves_the_source(world, store, sluice):
    url, odd = fresh().url, "é🌲 %s ? {now} \\ '"
    with sqlite.connected(store) as connection:
        tx = sqlite.SqliteTx(connection)
        connection.execute("PRAGMA synchronous=OFF")
        for number in range(1100):  # more than a page, under ids that collations order differently
            tx.insert("seen", id=f"{'aB-_'[number % 4]}{number}", at=number / 7)
        tx.execute("UPDATE outbox SET file = ?, text = ?", bytes(range(256)), odd)
    status, printed = await sluice("migrate", "--to", url)
    assert status == 0 and "verified" in printed
    for table in schema.tables():
        copied, kept = [await rows(world, it, f"SELECT * FROM {table}") for it in (url, None)]
        assert sorted(map(repr, copied)) == sorted(map(repr, kept))
    assert await rows(world, url, "SELECT 1 FROM pg_stats WHERE tablename = 'seen'")

    status, printed = await sluice("migrate", "--to", url)
    assert status == 1 and "already holds a store" in printed


async def test_a_migration_that_alters_a_row_keeps_nothing(world, store, sluice, monkeypatch):
    def lossy(source, target):
        faithful(source, target)
        target.execute("UPDATE notes SET text = upper(text)")

    url, faithful = fresh().url, schema.copy
    monkeypatch.setattr(schema, "copy", lossy)
    status, printed = await sluice("migrate", "--to", url)
    assert status == 1 and "notes did not arrive intact" in printed
    assert await rows(world, url, "SELECT 1 FROM messages") == []


@pytest.mark.parametrize("url", ["", "sqlite:///other.db", "postgresql://me:{}@[broken/db"])
async def test_a_bad_target_is_named_without_its_password(store, sluice, url):
    status, printed = await sluice("migrate", "--to", url.format(password := "pw" * 8))
    assert status and "Error: " in printed
    assert password not in printed
