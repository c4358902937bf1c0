"""`sluice sessions`, `sluice audit` and `sluice pairing`."""

import asyncio
import csv
import io
import json
import os
import re

import pytest

from gateway.store import audit, reports
from hooks.outcome import Decision, Origin
from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.gateway.chatting import audited
from tests.gateway.cli.shell import data, gate, printed, refusal, sluice
from tests.gateway.world import GUEST, OTHER_OWNER, SLUICE, STRANGER
from tests.postgres import migrated

PARROT = """
from agent.tools import registry, tool_result
registry.register("parrot", "mine", {"description": "Repeat."}, lambda args: tool_result(args))
"""
GATED = {"agent": {"post_response_hooks": [{"module": "no"}]}}
NO = {"hooks/no.py": gate("return HookResult('bad' not in response, 'block', 'No.')")}


@pytest.fixture(params=["sqlite", "postgres"])
async def stored(request, world, monkeypatch):
    monkeypatch.setattr(reports, "PAGE", 2)
    world.storage = migrated().url if request.param == "postgres" else None
    return world


async def newest(world):
    return (await data(world, "sessions", "list"))[0]["id"]


def cells(text):
    assert text.startswith("\ufeff")
    return list(csv.DictReader(io.StringIO(text[1:], newline="")))


async def test_a_transcript_is_whole_filtered_and_without_reasoning(stored):
    await stored.start(files={"tools/parrot.py": PARROT})
    calls = [("parrot", '{"word": "BLUE\\u0042IRD"}')]
    stored.model.replies(Reply("Asking.", calls, reasoning="pondering"), "It is BLUEBIRD.")
    await stored.ask("Is it BLUEBIRD?")
    stored.configure({"filters": {"patterns": ["BLUEBIRD", r"\d\d"]}})
    session = await newest(stored)
    rows = json.loads(await printed(stored, "sessions", "export", session[:5].upper()))
    assert [it["role"] for it in rows] == ["user", "assistant", "tool", "assistant"]
    assert json.loads(rows[1]["calls"][0]["arguments"]) == {"word": "‹redacted›"}
    assert rows[2]["call"] == rows[1]["calls"][0]["call"]
    for arguments in (
        ["list"],
        ["show", session],
        ["export", session],
        ["export", session, "--csv"],
    ):
        shown = await printed(stored, "sessions", *arguments)
        assert "redacted" in shown
        assert not re.search("BLUE|pondering", shown)


async def test_users_text_is_neither_a_formula_nor_a_control_sequence(world):
    await world.start()
    texts = ["=1+1", "+1", "-1", "@A1", 'a,"b"\n[red]é[/red] \x1b[2J\x9b']
    for text in texts:
        await world.ask(text)
    session = await newest(world)
    table = cells(await printed(world, "sessions", "export", session, "--csv"))
    inert = 'a,"b"\n[red]é[/red] ␛[2J\ufffd'
    assert [it["text"] for it in table[::2]] == ["'=1+1", "'+1", "'-1", "'@A1", inert]
    assert [it["text"] for it in (await data(world, "sessions", "export", session))[::2]] == texts
    for arguments in (["list"], ["show", session]):
        assert "[red]é[/red] ␛[2J\ufffd" in await printed(world, "sessions", *arguments)


async def test_an_id_must_name_one_session(world):
    await world.start()
    await world.ask("one")
    await world.ask("two", OTHER_OWNER)
    await world.query("UPDATE sessions SET id = 'ab' || id")
    assert "several" in await refusal(world, "sessions", "delete", "ab", "--yes")
    for prefix in ("", " ", "%", "_", "zz"):
        assert "no session" in await refusal(world, "sessions", "delete", prefix, "--yes")
    await sluice(world, "sessions", "delete", await newest(world), stdin="", status=1)
    assert len(await data(world, "sessions", "list")) == 2


async def test_deleting_removes_the_text_from_the_files_of_a_running_gateway(world):
    def on_disk(word):
        return any(word in path.read_bytes() for path in world.home.glob("sluice.db*"))

    await world.start(GATED, NO)
    await world.ask("KEPT", OTHER_OWNER)
    note = ("memory", {"action": "save", "text": "MARKED note"})
    world.model.replies(Reply("MARKED aside", [note], reasoning="MARKED"), "MARKED bad " * 900)
    await world.ask("MARKED question")
    await world.ask("/new")
    await world.ask("MARKED again")
    await audited(world, 4)
    assert on_disk(b"MARKED note")
    await sluice(world, "sessions", "delete", await newest(world), stdin="y\n")
    assert (on_disk(b"MARKED"), on_disk(b"KEPT")) == (False, True)
    world.model.replies("Hello.")
    assert await world.ask("anew") == ["Hello."]
    assert len(world.model.asks[-1].messages) == 1


async def test_a_turn_that_outlives_its_session_leaves_no_text(stored):
    await stored.start(GATED, NO)
    rest = asyncio.Event()
    stored.model.replies(Reply(pieces=["bad ", rest, "MARKED"]))
    await stored.say("hello")
    await until(lambda: stored.model.asks)
    await sluice(stored, "sessions", "delete", await newest(stored), "--yes")
    late = Decision("no", "gate", "final", "block", 0, before="MARKED")
    await stored.node.services.db.write(audit.record, [(Origin("gone", "gone"), late, 1)])
    rest.set()
    await stored.restart()
    for table in ("audit", "messages", "outbox"):
        assert "MARKED" not in str(await stored.query(f"SELECT * FROM {table}"))


async def test_the_audit_trail_is_filtered_and_exported(stored):
    await stored.start(GATED | {"filters": {"patterns": ["BLUEBIRD"]}}, NO)
    stored.model.replies("fine", "=bad BLUEBIRD", "BLUEBIRD")
    for _ in range(3):
        await stored.ask("go on")
    await audited(stored, 4)

    async def listed(*arguments):
        return " ".join(it["verdict"] for it in await data(stored, "audit", *arguments))

    assert await listed("--since", "1h") == "redact pass block pass"
    assert await listed("--hook", "no", "--surface", "final", "--limit", "2") == "pass block"
    assert await listed("--surface", "status") == await listed("--since", "2999-01-01") == ""
    [row] = cells(await printed(stored, "audit", "--verdict", "block", "--csv"))
    assert (row["before"], row["detail"]) == ("'=bad ‹redacted›", "No.")
    assert re.search(r"no +final +block +True +[\d.]+ +No\.", await printed(stored, "audit"))


async def test_a_closed_pipe_is_quiet(world):
    await world.start()
    await world.ask("hello")
    reading, writing = os.pipe()
    os.close(reading)
    process = await asyncio.create_subprocess_exec(
        SLUICE, "sessions", "list", env=world.env, stdout=writing, stderr=asyncio.subprocess.PIPE
    )
    os.close(writing)
    assert await process.communicate() == (None, b"")


async def test_pairing_admits_a_guest_unless_told_otherwise_and_can_be_revoked(each):
    await each.start()
    for user in (GUEST, STRANGER):
        await each.ask("let me in", user)
    first, second = await data(each, "pairing", "list")
    assert first["code"] in each.chat(GUEST).text
    await sluice(each, "pairing", "approve", first["code"].lower())
    await sluice(each, "pairing", "approve", second["code"], "--owner")
    assert "nobody is waiting" in await refusal(each, "pairing", "approve", first["code"])
    assert [it["role"] for it in await data(each, "pairing", "list")] == ["guest", "owner"]
    for user in (GUEST, STRANGER):
        assert await each.ask("hello", user) == ["ready"]
    assert [bool(ask.tools) for ask in each.model.asks] == [False, True]
    assert "is not in" in await refusal(each, "pairing", "revoke", "01")
    for user, who in ((GUEST, first["id"]), (STRANGER, str(STRANGER))):
        await sluice(each, "pairing", "revoke", who)
        assert "private" in (await each.ask("hello", user))[0]
