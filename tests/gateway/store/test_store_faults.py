"""A store that fails confirms nothing, and one that this release cannot use is left alone."""

import contextlib
import os
import resource
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from gateway.config.settings import StartError
from gateway.runtime import home
from gateway.store import opening, schema, sqlite
from gateway.store.database import StoreError
from gateway.store.opening import open_store
from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.gateway.outside import damage, events, health, idle, sql
from tests.postgres import fresh

AS_ANOTHER_USER = """
import os
from gateway.runtime import http
from gateway.cli import main, running
from gateway.config import load_config
load_config()  # all is imported first, as the other user may not reach the standard library
os.setuid(1234)
main(["run"])
"""


async def new_store(folder):
    async with open_store(folder):
        return folder / "sluice.db"


def polls_since(world, start):
    return sum(request.kind == "getUpdates" for request in world.platform.requests[start:])


@pytest.mark.paced
@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
async def test_a_full_disk_confirms_nothing_and_needs_no_restart(world):
    process = await world.spawn()
    # The store's files are past this size already, and the log is not.
    limits = resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (20_000, -1))
    await world.say("hello")
    await until(lambda: "the store is failing" in world.log)
    start = len(world.platform.requests)
    await until(lambda: polls_since(world, start))
    assert (await health(world, 503, "/readyz"))["store"].startswith("failed")
    assert len(world.platform.pending) == 1
    assert world.model.asks == []
    assert "error" in {it["level"] for it in events(world) if "failing" in it["event"]}

    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, limits)
    await world.sees("ready")
    await health(world, 200)
    assert len(world.model.asks) == 1


async def test_a_locked_store_confirms_nothing_and_needs_no_restart(each, monkeypatch):
    monkeypatch.setattr(sqlite, "BUSY_SECONDS", 0.05)
    await each.start()
    with contextlib.closing(sqlite3.connect(each.home / "sluice.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        await each.say("hello")
        assert "locked" in (await health(each, 503))["store"]
        assert each.model.asks == []
        assert each.platform.name == "discord" or len(each.platform.pending) == 1
    await each.sees("ready")
    await health(each, 200)
    assert each.chat().texts == ["ready"]


async def test_a_corrupt_store_confirms_nothing_until_it_is_restored(each):
    each.model.script = lambda ask: Reply(f"re {ask.last_user}")
    await each.start()
    await each.ask("before")
    await each.stop()
    good = shutil.copy(each.home / "sluice.db", each.home / "good.db")
    damage(each.home / "sluice.db", "seen")
    await each.start()
    await each.say("hello")
    await until(
        lambda: "malformed" in each.node.services.node.platforms[each.platform.name].trouble
    )
    assert "malformed" in (await health(each, 503))["store"]
    await each.stop()

    status, _, error = await each.sluice("restore", str(good))
    assert (status, error) == (0, "")
    await each.start()
    await each.sees("re hello")
    assert each.chat().texts == ["re before", "re hello"]


async def test_a_store_that_is_overwritten_under_a_gateway_confirms_nothing(world):
    await world.spawn()
    await idle(world)
    for file in (world.home / "sluice.db", world.home / "sluice.db-wal"):
        file.write_bytes(b"\xff" * file.stat().st_size)
    await world.say("hello")
    await until(lambda: "the store is failing" in world.log)
    assert len(world.platform.pending) == 1
    assert world.model.asks == []


async def test_a_store_that_is_moved_away_confirms_nothing_and_is_whole_on_its_return(world):
    await world.start()
    await world.ask("before")
    away = (world.home / "sluice.db").rename(world.home / "away")
    await world.say("hello")
    await until(lambda: world.node.services.db.trouble)
    assert "No such file" in (await health(world, 503))["store"]
    assert len(world.platform.pending) == 1
    away.rename(world.home / "sluice.db")
    await until(lambda: len(world.model.asks) == 2)
    assert "before" in str(world.model.asks[1].body)


async def test_health_notices_a_recovery_though_nothing_else_writes(world):
    await world.start()
    await world.settled()
    with pytest.raises(StoreError):
        await world.query("DELETE FROM nowhere")
    assert (await health(world, 200))["store"] == "ok"
    assert world.node.services.db.trouble is None


async def test_a_file_that_is_no_store_refuses_the_start_and_stays(world):
    world.write({"sluice.db": "not a database\n" * 500})
    with pytest.raises(StoreError, match=r"sluice\.db: file is not a database"):
        await world.start()
    assert (world.home / "sluice.db").read_text() == "not a database\n" * 500
    assert world.platform.requests == []


async def test_a_second_gateway_on_a_home_is_refused_and_the_first_carries_on(world):
    await world.start()
    status, _, error = await world.sluice("run")
    assert status == 1
    assert error == f"Error: another gateway is already running on {world.home}\n"
    assert await world.ask("hello") == ["ready"]


@pytest.mark.parametrize("left", ["closed", "without a log", "by a crash"])
async def test_a_store_of_a_newer_release_is_refused_and_no_byte_changes(world, tmp_path, left):
    made = await new_store(tmp_path)
    with contextlib.closing(sqlite3.connect(made, isolation_level=None)) as newer:
        if left == "without a log":
            newer.execute("PRAGMA journal_mode=DELETE")
        newer.execute("UPDATE schema_version SET version = version + 1")
        if left != "by a crash":
            newer.close()
        files = {it.name: it.read_bytes() for it in tmp_path.glob("sluice.db*")}
    files.pop("sluice.db-shm", None)  # only an index of the log, which any reader rebuilds
    for name, data in files.items():
        (world.home / name).write_bytes(data)
    with pytest.raises(StoreError, match="newer release"):
        await world.start()
    after = {it.name: it.read_bytes() for it in world.home.glob("sluice.db*")}
    after.pop("sluice.db-shm", None)
    assert after == files


@pytest.fixture(params=["sqlite", "postgres"])
async def outdated(request, world, monkeypatch):
    """A store with one turn in it, and then a release with one more migration."""
    world.storage = fresh().url if request.param == "postgres" else None
    await world.start()
    await world.ask("before")
    await world.stop()

    def release(migration):
        monkeypatch.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS[:old], migration])
        monkeypatch.setattr(schema, "VERSION", old + 1)
        return world.home / f"sluice.format-{old}.db"

    old = schema.VERSION
    return release


async def test_a_migration_backs_up_first(world, outdated):
    backup = outdated("ALTER TABLE notes ADD COLUMN colour TEXT")
    await world.start()
    assert await world.query("SELECT colour FROM notes") == []
    assert sql(backup, "SELECT version FROM schema_version") == [(schema.VERSION - 1,)]
    assert sql(backup, "SELECT text FROM messages ORDER BY id") == [("before",), ("ready",)]
    assert backup.stat().st_mode & 0o777 == 0o600


async def test_no_migration_runs_under_an_older_release(world, outdated, monkeypatch):
    monkeypatch.setattr(sqlite, "BUSY_SECONDS", 0.1)
    await world.start()
    backup = outdated("ALTER TABLE messages RENAME COLUMN text TO words")
    with pytest.raises(StoreError, match="older release is running"):
        async with open_store(world.home, world.storage):
            pass
    assert await world.ask("still there?") == ["ready"]
    assert not backup.exists()

    await world.stop()
    async with open_store(world.home, world.storage) as db:
        assert await db.read(db.schema_version) == schema.VERSION


@pytest.mark.parametrize("outdated", ["sqlite"], indirect=True)
async def test_a_process_that_has_just_migrated_is_no_older_release(world, outdated, monkeypatch):
    def migrates_meanwhile(path):
        sql(path, "UPDATE schema_version SET version = version + 1")
        return True

    outdated("SELECT 1")
    monkeypatch.setattr(opening, "_is_open_elsewhere", migrates_meanwhile)
    async with open_store(world.home) as db:
        assert await db.read(db.schema_version) == schema.VERSION


async def test_a_migration_that_fails_changes_nothing(world, outdated):
    outdated("DELETE FROM messages; ALTER TABLE nowhere ADD COLUMN colour TEXT")
    with pytest.raises(StoreError, match="nowhere"):
        await world.start()
    outdated("SELECT 1")
    await world.start()
    assert len(await world.query("SELECT 1 FROM messages")) == 2


def test_a_home_that_cannot_be_made_is_explained(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StartError, match=r"cannot make the folder .*SLUICE_HOME"):
        home.prepare(tmp_path / "file")


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to become another user")
@pytest.mark.parametrize("mode", [0o755, 0o700], ids=oct)
def test_a_uid_that_cannot_write_is_told_the_path_its_uid_and_the_fix(mode):
    with tempfile.TemporaryDirectory() as folder:  # the parents of tmp_path are closed to others
        Path(folder).chmod(mode)
        env = {"SLUICE_HOME": folder, "SLUICE_API_KEY": "k" * 32}
        command = [sys.executable, "-c", AS_ANOTHER_USER]
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
    [line] = done.stderr.splitlines()
    assert done.returncode == 1
    assert all(word in line for word in (folder, "uid 1234", "chown"))
