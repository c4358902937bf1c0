"""The index follows deletions and copies."""

from gateway.config.settings import StorageSettings
from gateway.schedule import DAY
from gateway.store import retention
from tests.gateway.outside import sql
from tests.gateway.search.searching import had_said, indexed, look_up, memory, recall
from tests.postgres import fresh

WORDS = ("quagga", "narwhal", "pangolin")


async def fill(world):
    """Index a message, a note and the part of an attachment that is in no message."""
    await world.start({"limits": {"message_chars": 100}})
    text = f"{'Nothing. ' * 200}The pangolin.".encode()
    await world.ask("The quagga.", file=("a.txt", "text/plain", text))
    await memory(world, "save", "The narwhal.")
    await finds_all(world)


async def finds_all(world):
    found = str([await recall(world, "quagga or narwhal"), await look_up(world, "pangolin")])
    assert [it for it in WORDS if it in found] == [*WORDS]


async def test_a_deleted_session_leaves_nothing_in_the_index_or_the_files(either):
    await fill(either)
    [session] = await either.query("SELECT id FROM sessions")
    salts = [it["salt"] for it in await either.query("SELECT salt FROM search_sources")]
    assert (await either.sluice("sessions", "delete", "--yes", session["id"]))[0] == 0
    for table in ("search_sources", "search_passages"):
        assert await either.query(f"SELECT 1 FROM {table}") == []
    await either.stop()
    left = b"".join(it.read_bytes() for it in either.home.rglob("*") if it.is_file())
    assert [it for it in (*WORDS, *salts) if it.encode() in left] == []
    if not either.storage:
        check = "INSERT INTO search_index (search_index, rank) VALUES ('integrity-check', 1)"
        sql(either.home / "sluice.db", check)


async def test_what_expires_leaves_the_index(either):
    await fill(either)
    db, later = either.node.services.db, either.clock.now() + 1000 * DAY
    await retention.prune_attachments(db, either.node.config.config, later)
    await db.write(lambda tx: tx.execute("UPDATE messages SET live = 0"))
    await db.write(retention.prune, StorageSettings(history_days=0.000001), either.clock.now() + 1)
    await indexed(either, 1)
    assert await recall(either, "quagga narwhal") == ["The narwhal."]


async def test_a_restored_backup_is_searchable_without_what_came_after_it(either):
    await fill(either)
    _, backup, _ = await either.sluice("backup")
    await had_said(either, [(either.clock.now(), "user", "The axolotl.")])
    assert await recall(either, "axolotl")
    await either.stop()
    assert (await either.sluice("restore", backup.strip()))[0] == 0
    await either.start()
    assert await recall(either, "axolotl") == []
    await finds_all(either)


async def test_a_store_that_is_moved_to_postgresql_is_searchable(world):
    await fill(world)
    await world.stop()
    url = fresh().url
    assert (await world.sluice("migrate", "--to", url))[0] == 0
    world.storage = url
    world.configure()
    await world.start()
    await finds_all(world)
