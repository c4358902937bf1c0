"""An export has all that is a person's, and nothing that is anyone else's."""

import base64
import json
import stat
import subprocess

from gateway.store import reviews
from tests.gateway.chatting import in_group
from tests.gateway.either_store import storage  # noqa: F401
from tests.gateway.privacy.traces import ANN, BOB, NAME, WORD, said_in_group, start, traces
from tests.gateway.world import OWNER, SLUICE

BINARY = bytes(range(256))


async def exported(world, user=ANN):
    await world.node.audit.flush()
    status, out, error = await world.sluice("people", "export", f"telegram:{user}")
    assert (status, error) == (0, "")
    return json.loads(out), out


async def test_it_has_all_that_is_theirs_and_nothing_of_others(world, storage):  # noqa: F811
    world.storage, group = storage, in_group(world)
    await start(world, {"filters": {"pii": ["email"]}}, shared_session=True, group_context=5)
    await world.ask("a private wombat", BOB)
    bobs = await said_in_group(world, "note: the wombat", BOB)
    anns = await said_in_group(world, "a reply, ναι", reply_to=bobs)
    await said_in_group(world, "the wombat agrees", BOB, reply_to=anns)
    await world.say("talk of the wombat", BOB, chat=group["chat"])
    for text in ("note: shared", "find: anything", "/memory"):
        await world.ask(text, ANN, **group)
    await world.say("idle talk", ANN, chat=group["chat"])
    for text in ("I am ann@example.com", "note: private", "remind: stretch", "write: mine"):
        await world.ask(text, ANN)
    for text in ("rude words", "doubt this", "/timezone Europe/Paris"):
        await world.ask(text, ANN)
    await world.ask("a file", ANN, file=("data.bin", "application/octet-stream", BINARY))

    data, text = await exported(world)
    assert "wombat" not in text and f"User{BOB}" not in text
    assert "ναι" in text and "I am ann@example.com" in text
    assert {it["name"] for it in data["speakers"]} == {NAME}
    assert [it["text"] for it in data["notes"]] == ["shared", "private"]
    assert "re I am ‹redacted›" in [it["text"] for it in data["messages"]]
    asked = [it["sent"][0]["text"] for it in data["turns"]]
    in_order = ["I am ann@example.com", "note: private", "remind: stretch", "write: mine"]
    assert "rude words" in asked and [it for it in asked if it in in_order] == in_order
    assert (times := [it["at"] for it in data["turns"]]) == sorted(times)
    assert {"block", "review"} <= {it["verdict"] for it in data["audit"]}
    assert [(it["kind"], it["sent"][0]["text"]) for it in data["inbox"]] == [
        ("review", "doubt this")
    ]
    assert data["jobs"][0]["sent"][0]["text"] == "stretch"
    assert data["group_talk"][-1]["sent"][0]["text"] == "idle talk"
    assert data["time_zones"][0]["timezone"] == "Europe/Paris"
    assert "a reply, ναι" in data["quoted"][0]["text"]
    assert all(it["input_tokens"] == 100 for it in data["ledger"]) and data["ledger"]
    attached, written = data["files"]
    assert base64.b64decode(attached["base64"]) == BINARY and written["text"] == "mine"


async def test_an_owners_has_nothing_of_the_people_whom_they_reviewed(world):
    await start(world)
    await world.ask(f"doubt {WORD}", ANN)
    [review] = await world.node.services.db.write(reviews.waiting)
    for text in ("/review list", f"/review show {review.id}", f"/review reject {review.id}"):
        await world.ask(text, OWNER)
    _, text = await exported(world, OWNER)
    assert "/review reject" in text and WORD not in text and NAME not in text


async def test_a_file_that_it_is_written_to_is_private(world, tmp_path):
    await start(world)
    await world.ask(f"hello {WORD}", ANN)
    named, redirected = tmp_path / "named.json", tmp_path / "redirected.json"
    for path in (named, redirected):
        path.write_text("an earlier export " * 1000)
        path.chmod(0o644)
    command = ("people", "export", f"telegram:{ANN}")
    assert (await world.sluice(*command, "-o", str(named)))[0] == 0
    with redirected.open("wb") as file:
        subprocess.run([SLUICE, *command], env=world.env, stdout=file, check=True)
    for path in (named, redirected):
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        assert json.loads(path.read_text())["messages"][0]["text"] == f"hello {WORD}"
    status, _, error = await world.sluice(*command, "-o", str(tmp_path / "no/such.json"))
    assert status == 1 and "cannot write" in error


async def test_erase_asks_first_and_refuses_what_names_nobody(world):
    await start(world)
    await world.ask(f"hello {WORD}", ANN)
    status, out, _ = await world.sluice("people", "erase", f"telegram:{ANN}", stdin=b"n\n")
    assert status == 1 and f"Erase telegram:{ANN} ({NAME})" in out
    for who in ("telegram:", NAME):
        status, _, error = await world.sluice("people", "erase", who, "--yes")
        assert status == 1 and "cannot find" in error
    assert "messages" in await traces(world)
