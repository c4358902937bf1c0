"""An erasure beside running work, and after a crash."""

import asyncio
import itertools
import re
import secrets
import shutil
from types import SimpleNamespace

import aiohttp
import pytest

from gateway.privacy import erasing
from gateway.search import terms
from gateway.store import erasures, ledger_reports, schema
from gateway.store.opening import FILE
from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.gateway.chatting import in_group
from tests.gateway.either_store import storage  # noqa: F401
from tests.gateway.outside import sql
from tests.gateway.privacy.traces import (
    ANN,
    BOB,
    NAME,
    WORD,
    erase,
    hanging,
    history_of,
    in_files,
    rows_become,
    said_in_group,
    start,
    traces,
)
from tests.gateway.store.make_store import STORES
from tests.gateway.world import OTHER_OWNER, OWNER
from tests.postgres import fresh


@pytest.mark.parametrize("is_shared", [False, True], ids=["private", "shared"])
async def test_their_running_work_writes_nothing_back(world, storage, is_shared):  # noqa: F811
    world.storage, how = storage, in_group(world) if is_shared else {}
    await start(world, shared_session=True)
    go = hanging(world)
    for text in (f"/background {WORD} slow", f"{WORD}@example.com slow", f"waiting {WORD}"):
        await world.say(text, ANN, **how)
    await until(lambda: len(world.model.asks) == 2)
    await rows_become(world, "SELECT 1 FROM inbox", 3)

    status, out, _ = await world.sluice("people", "erase", f"telegram:{ANN}", "--yes")
    assert (status, out.splitlines()[0]) == (
        0,
        f"Erased telegram:{ANN}. Their access is as it was.",
    )
    go.set()
    await until(lambda: not world.node.dispatcher.running)
    assert await traces(world) == {}
    assert len(world.model.asks) == 2 and WORD not in world.chat(how.get("chat", ANN)).text
    spenders = await world.node.services.db.write(ledger_reports.totals, ("person",), 0)
    assert {who: it.calls for who, it in spenders.items()} == {("(erased)",): 2}


async def test_anothers_running_turn_is_answered_without_their_words(world, storage):  # noqa: F811
    world.storage = storage
    await start(world, shared_session=True)
    said = await said_in_group(world, f"hello {WORD}")
    go = hanging(world)
    await world.say("slow", BOB, reply_to=said, **in_group(world))
    await until(lambda: len(world.model.asks) == 2)
    await erase(world)
    go.set()
    await world.sees("I know of nothing.", world.platform.group)
    await world.settled()
    assert await traces(world) == {}


async def test_anothers_tool_call_is_not_cut_off(world):
    tool = """
import asyncio, pathlib
from agent.tools import registry

async def wait(args, **_):
    pathlib.Path(__file__).with_name("began").touch()
    while not pathlib.Path(__file__).with_name("go").exists():
        await asyncio.sleep(0.01)
    return "waited"

registry.register("wait", "mine", {"description": "Wait."}, wait, is_async=True)
"""
    world.write({"tools/mine.py": tool})
    await start(world, {"agent": {"guest_toolsets": ["mine"]}}, shared_session=True)
    await said_in_group(world, f"hello {WORD}")
    world.model.replies(Reply(calls=[("wait", {})]), "Over.", "Over.")
    await world.say("go on", BOB, **in_group(world))
    await until((world.home / "tools/began").exists)
    erasure = asyncio.create_task(erase(world))
    await rows_become(world, "SELECT 1 FROM turns", 0)
    await world.say("I am not held up", OWNER)
    await world.sees("Over.")
    world.write({"tools/go": ""})
    await erasure
    await world.settled()
    assert await traces(world) == {}
    results = await world.query("SELECT text FROM messages WHERE role = 'tool'")
    assert results == [{"text": "waited"}]


async def test_an_erasure_that_is_cut_off_at_any_step_is_finished(world, monkeypatch):
    """Each attempt ends at its first change, and the next begins with only what is stored."""
    await start(world, shared_session=True)
    await world.ask(f"note: likes the {WORD}", ANN, file=("a.txt", "text/plain", WORD.encode()))
    said = await said_in_group(world, f"hello {WORD} " + "word " * 500)
    await said_in_group(world, "I agree " + "word " * 500, BOB, reply_to=said)
    await world.ask("/compress", OWNER, **in_group(world))
    db = world.node.services.db
    await db.write(erasures.begin, [f"telegram:{ANN}"])
    monkeypatch.setattr(erasing, "AUDIT_SECONDS", 0)

    def contents(tx):
        rows = [tx.rows(f"SELECT * FROM {it}") for it in schema.tables() if it != "erasures"]
        return rows, erasures.recent(tx)

    async def crashing(change):
        before, result = await db.read(contents), await db.write(change)
        if await db.read(contents) != before:
            raise OSError("crashed")
        return result

    fragile, crashes = SimpleNamespace(read=db.read, write=crashing), 0
    while (erasure := (await db.read(erasures.recent))[0]).plan:
        with pytest.raises(OSError, match="crashed"):
            await erasing.erase_rows(fragile, world.node.config.config, erasure)
        crashes += 1
    await erasing.compact(db)
    assert crashes > 8 and await traces(world) == {}
    assert "I agree" in await history_of(world, **in_group(world))


async def test_a_gateway_finishes_what_a_command_began(world, storage, monkeypatch):  # noqa: F811
    world.storage = storage
    monkeypatch.setattr(erasures, "STALLED_SECONDS", 0)
    await start(world)
    await world.ask(f"note: likes the {WORD}", ANN)
    await world.ask(f"find: {WORD}", ANN)
    stemmed, stem = [], terms.stem
    monkeypatch.setattr(terms, "stem", lambda word: stemmed.append(word) or stem(word))

    def is_cached():
        stemmed.clear()
        terms.passage_terms(WORD)
        return WORD not in stemmed

    terms.passage_terms(WORD)
    assert is_cached()
    await world.node.services.db.write(erasures.begin, [f"telegram:{ANN}"])
    await world.restart()
    await rows_become(world, "SELECT 1 FROM erasures WHERE compacted = 1", 1)
    assert await traces(world) == {}
    await until(lambda: not is_cached())


async def test_no_stray_copy_of_a_row_stays_in_the_file(world):
    """SQLite leaves some behind as rows move between pages, though it zeroes those it deletes."""
    await start(world)
    for user in (ANN, BOB):
        await world.ask("hello", user)
    rows = await world.query("SELECT id, member FROM sessions")
    owners = [(it["id"], WORD if it["member"] == str(ANN) else "wombat") for it in rows]

    def fill(tx):
        for number in range(6000):
            session, word = owners[number * number // 7 % 2]
            tx.execute(
                "INSERT INTO messages (session, turn, role, text, rest, live, original, at)"
                " VALUES (?, '', 'user', ?, '{{}}', 0, 1, 0)",
                *(session, f"{word} " * (number * 13 % 40 + 1)),
            )
            tx.execute("UPDATE messages SET text = text || ' more' WHERE id = ?", number * 5 // 7)

    await world.node.services.db.write(fill)
    await erase(world)
    assert in_files(world.home) == {}


@pytest.mark.parametrize("moved", [False, True], ids=["sqlite", "moved to postgres"])
async def test_a_store_of_the_first_release_is_erased_too(world, moved):
    store = shutil.copy(STORES / "format-1.db", world.home / FILE)
    [(made,)] = sql(store, "SELECT max(at) FROM messages")
    marks = re.compile(f"User{OWNER}|remind\\b|ferns|green tea|fence\\.|letter".encode(), re.I)
    if moved:
        world.storage = fresh().url
        assert (await world.sluice("migrate", "--to", world.storage))[0] == 0
    world.configure()
    status, out, _ = await world.sluice("people", "erase", f"telegram:{OWNER}", "-y")
    copies = {it.name for it in world.home.glob("*.db") if str(it) in out}
    assert status == 0 and copies == {FILE if moved else "sluice.format-1.db"}
    world.clock.skip(made + 60 - world.clock.now())
    world.platform.message_ids = itertools.count(5000)
    await world.start()
    await world.sees("ready", OTHER_OWNER)
    assert (await traces(world, marks)).keys() == copies
    assert not world.chat().texts and NAME not in out


async def test_an_api_client_whose_request_is_withdrawn_gets_an_error(world):
    key = secrets.token_hex(16)
    await start(world, {"platforms": {"api": {"keys": [{"key": key, "role": "guest"}]}}})
    hanging(world)

    async def request():
        url = f"http://127.0.0.1:{world.node.port}/v1/chat/completions"
        body = {"messages": [{"role": "user", "content": f"{WORD} slow"}]}
        headers = {"Authorization": f"Bearer {key}"}
        async with aiohttp.request("POST", url, json=body, headers=headers) as response:
            return response.status, await response.text()

    asking = asyncio.create_task(request())
    await until(lambda: world.model.asks)
    [client] = await world.query("SELECT person FROM speakers")
    await erasing.erase(world.node.services.db, world.node.config.config, client["person"])
    status, text = await asking
    assert status >= 400 and "was erased" in text
    assert await traces(world) == {}
