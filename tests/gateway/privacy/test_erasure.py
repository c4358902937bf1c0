"""After an erasure, a person's words and name are nowhere, and everyone else's are as they were."""

import base64
import re

import pytest

from gateway.privacy.tables import TABLES
from gateway.store import ledger_reports, reviews
from tests.gateway.chatting import in_group
from tests.gateway.either_store import storage  # noqa: F401
from tests.gateway.linking import on
from tests.gateway.privacy.traces import (
    ANN,
    BOB,
    NAME,
    PUBLIC,
    WORD,
    erase,
    history_of,
    said_in_group,
    start,
    table_names,
    traces,
)
from tests.gateway.world import OTHER_OWNER, OWNER

FILE = (f"{WORD}.txt", "text/plain", f"A file on the {WORD}.".encode())


def forward_of(user):
    origin = {"type": "user", "date": 1, "sender_user": {"id": user, "first_name": NAME}}
    return {"forward_origin": origin}


async def test_every_table_says_how_it_is_erased_and_exported(world, storage):  # noqa: F811
    world.storage = storage
    await world.start()
    tables = {re.sub(r"^search_index_.*", "search_index", it) for it in await table_names(world)}
    assert tables | {"search_index"} == set(TABLES)


async def test_nothing_is_left_of_all_that_a_person_did_in_private(world, storage):  # noqa: F811
    world.storage = storage
    await start(world)
    await world.ask("my own wombat", BOB)
    for text in (
        f"hello {WORD}, at {WORD}@example.com",
        f"note: likes the {WORD}",
        f"find: {WORD}",
        f"remind: feed the {WORD}",
        f"write: {WORD}",
        f"rude {WORD}",
        f"/background count the {WORD}",
        "/timezone Europe/Paris",
        "/link",
        "/new",
        f"doubt {WORD}",
    ):
        await world.ask(text, ANN)
    await world.ask("read this", ANN, file=FILE)
    await world.ask(f"look: {WORD}", ANN)
    await world.ask(f"/goal find a {WORD}", ANN)
    await world.ask("/review list")
    [review] = await world.node.services.db.write(reviews.waiting)
    await world.ask(f"/review show {review.id}")
    before = await traces(world)
    assert {
        *("messages", "turns", "transcript", "notes", "jobs", "masks", "audit", "inbox"),
        *("sessions", "speakers", "link_requests", "search_passages", "search_sources"),
    } <= before.keys()
    assert sum(it.startswith("workspace/") for it in before) == 2
    spent = await world.node.services.db.write(ledger_reports.totals, (), 0)

    await erase(world)
    await world.settled()
    assert await traces(world) == {}
    with_id = await traces(world, re.compile(f"telegram:{ANN}\\b|'{ANN}'".encode()))
    assert {it for it in with_id if "sluice.db" not in it} == {"counters", "seen"}
    assert await world.node.services.db.write(ledger_reports.totals, (), 0) == spent
    assert world.chat().text.count(WORD) == 1  # what /review showed; the request is taken back
    assert "my own wombat" in await history_of(world)
    assert await history_of(world, ANN) == "and now?"


async def test_a_shared_session_loses_their_turns_and_keeps_the_others(either):
    group = in_group(either)
    await start(either, shared_session=True, group_context=10)
    await either.ask("my own wombat " + "word " * 380, BOB, **group)
    first = await said_in_group(either, f"hello {WORD}, at {WORD}@example.com", file=FILE)
    await either.ask(f"note: likes the {WORD}", ANN, **group)
    await either.ask("note: likes the wombat", BOB, **group)
    await either.ask("I agree", BOB, reply_to=first, **group)
    await either.ask("/new", OWNER, **group)
    await either.ask("/resume", BOB, **group)
    await either.ask("/resume 1", OWNER, **group)
    await either.say(f"idle talk of the {WORD}", ANN, chat=group["chat"])
    await either.say("idle talk of the numbat", OTHER_OWNER, chat=group["chat"])
    await either.ask("find: hello", BOB, **group)
    await either.ask("/memory", BOB, **group)
    assert "Compressed" in (await either.ask("/compress", OWNER, **group))[0]
    await either.ask(f"one more {WORD}", ANN, **group)
    await either.say(f"more talk of the {WORD}", ANN, chat=group["chat"])
    await either.say("more talk of the numbat", OTHER_OWNER, chat=group["chat"])
    await either.ask("the last word", BOB, **group)

    await erase(either)
    assert await traces(either) == {}
    history = await history_of(either, **group)
    kept = ("my own wombat", "I agree", "more talk of the numbat", "the last word")
    assert [it for it in kept if it not in history] == []
    assert await either.query("SELECT text FROM notes") == [{"text": "likes the wombat"}]
    await either.ask("find: my own wombat", BOB, **group)
    assert "my own wombat" in either.model.asks[-1].messages[-1]["content"]


async def test_quotes_forwards_and_talk_leave_other_peoples_own_sessions(world, storage):  # noqa: F811
    world.storage, group = storage, in_group(world)
    await start(world, group_context=1)
    said = await world.say(f"talk of the {WORD}", ANN, chat=group["chat"])  # and never to the bot
    await world.say(f"rude {WORD}", ANN, chat=group["chat"])
    await world.ask("what was that? " + "word " * 380, OTHER_OWNER, **group)
    await world.ask("I agree", BOB, reply_to=said, **group)
    await world.say(f"later talk of the {WORD}", ANN, chat=group["chat"])
    for text in ("word " * 380, "and then?"):
        await world.ask(text, OTHER_OWNER, **group)
    assert "Compressed" in (await world.ask("/compress", OTHER_OWNER, **group))[0]
    await world.ask(f"about a {WORD}", BOB, file=FILE, **forward_of(ANN))
    await world.ask("doubt this", BOB, reply_to=said, **group)

    await erase(world)
    assert await traces(world) == {}
    assert "I agree" in await history_of(world, **group)
    assert "what was that?" in await history_of(world, OTHER_OWNER, **group)
    assert "doubt this" in (await world.node.services.db.write(reviews.waiting))[0].held.text


async def test_an_answer_to_another_member_loses_the_lines_of_theirs_that_it_repeats(
    world,
    storage,  # noqa: F811
):
    world.storage = storage
    await start(world, shared_session=True)
    hers, copied = f"my secret pet is a {WORD}", "wombats dig long burrows"
    await said_in_group(world, "hello")
    world.model.replies(copied, "Fine.", f"I heard: {hers}. Thank you!", "Fine.")
    await said_in_group(world, "a fact?", BOB)
    await said_in_group(world, f"{hers}\nThank you!")
    await said_in_group(world, "what was said?", BOB)
    await said_in_group(world, copied)
    await erase(world)
    assert await traces(world) == {}
    history = await history_of(world, **in_group(world))
    assert copied in history and "I heard: (erased). Thank you!" in history


async def test_a_request_for_review_that_quotes_one_about_them_goes_whole(world):
    await start(world)
    await world.ask(f"doubt {WORD}", ANN)
    [request] = world.chat().messages
    await world.ask("what is this?", reply_to=request)  # which is held too, for the quoted word
    await world.ask("hello", **forward_of(ANN))  # so that her name counts in the owner's session
    await erase(world)
    assert await traces(world) == {}


async def test_a_namesakes_words_stay(world):
    await start(world)
    await world.ask("hello", ANN)
    await world.ask("a namesake's wombat", BOB, **forward_of(999))
    await erase(world)
    assert f"[Forwarded from {NAME}]\n> a namesake's wombat" in await history_of(world)


async def test_history_that_has_outlived_its_turns_goes_by_its_labels(world):
    await start(world, shared_session=True)
    said = await said_in_group(world, f"hello {WORD}")
    await said_in_group(world, "I agree", BOB, reply_to=said)
    await world.query("DELETE FROM turns RETURNING id")
    await erase(world)
    assert await traces(world) == {}
    assert "I agree" in await history_of(world, **in_group(world))


async def test_an_edit_goes_from_the_turn_of_someone_else_that_took_it_in(world):
    await start(world, shared_session=True)
    said = await said_in_group(world, f"hello {WORD}")
    edited = world.platform.stored(world.platform.group, said)
    world.platform.push(
        {"edited_message": edited | {"text": f"{edited['text']} again", "edit_date": 1}}
    )
    await said_in_group(world, "my own wombat", BOB)
    assert "again" in str(world.model.asks[-1].messages)
    await erase(world)
    assert await traces(world) == {}


async def test_an_owners_decisions_stay_in_the_audit_trail_as_nobodys(world):
    await start(world)
    await world.ask("doubt this", BOB)
    [review] = await world.node.services.db.write(reviews.waiting)
    await world.ask(f"/review reject {review.id}", OTHER_OWNER)
    await erase(world, OTHER_OWNER)
    [decision] = await world.query("SELECT * FROM audit WHERE stage = 'review'")
    assert decision["detail"] == f"{review.id} rejected by (erased)"
    assert decision["before_text"] == "doubt this"


@pytest.mark.parametrize("by_config", [False, True])
async def test_linked_accounts_are_erased_and_all_stay_blocked(make_world, by_config):
    world = await make_world("telegram", "discord")
    await start(world)
    code = re.search(r"/link (\w{12})\b", (await world.ask("/link", ANN))[0])[1]
    for platform, text in (
        ("discord", f"/link {code}"),
        ("discord", "/link confirm"),
        ("telegram", "/link confirm"),
        ("discord", f"hello {WORD}"),
    ):
        await on(world, platform).ask(text, ANN)
    if by_config:
        world.configure({"platforms": {"telegram": {"blocked_users": [ANN]}}}, platform=PUBLIC)
    await on(world, "telegram").ask("/reload" if by_config else f"/block {ANN}")

    await erase(world)
    assert await traces(world) == {}
    asks = len(world.model.asks)
    for platform in ("telegram", "discord"):
        await on(world, platform).say("let me in", ANN)
        await world.ask("hello", BOB)
    assert len(world.model.asks) == asks + 2


async def test_no_limit_is_reset_and_a_pairing_stays_without_its_name(world):
    await start(world, {"limits": {"guests": {"user_tokens_per_day": 50}}}, public=False)
    await world.query(
        "INSERT INTO paired VALUES (?, ?, 'guest') RETURNING 1", f"telegram:{ANN}", NAME
    )
    await world.ask(f"hello {WORD}", ANN)
    await erase(world)
    assert await traces(world) == {}
    assert "limit of 50 tokens" in (await world.ask("hello", ANN))[0]


async def test_a_quoted_picture_goes_and_the_repliers_own_stays(world):
    await start(world)
    hers, his = (b"\xff\xd8\xff " + it for it in (WORD.encode(), b"wombat"))
    said = await world.say("", ANN, chat=world.platform.group, file=("", "image/jpeg", hers))
    await said_in_group(world, "and mine", BOB, reply_to=said, file=("", "image/jpeg", his))
    await erase(world)
    assert await traces(world) == {}
    await world.ask("and now?", BOB, **in_group(world))
    shown = [base64.b64encode(it).decode() in str(world.model.asks[-1].body) for it in (hers, his)]
    assert shown == [False, True]
    assert [it.read_bytes() for it in world.home.glob("workspace/.attachments/*/*/*")] == [his]
