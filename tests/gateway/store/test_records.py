"""The queries of the other tables, on both databases."""

import asyncio

from adapters.types import Place
from agent.messages import Usage, assistant_message, user_message
from gateway.config.settings import StorageSettings
from gateway.schedule import Schedule
from gateway.store import (
    approvals,
    arrivals,
    audit,
    audit_reports,
    counters,
    history,
    inbox,
    jobs,
    notes,
    outbox,
    pairing,
    reports,
    retention,
    schema,
    search_sources,
    sessions,
)
from gateway.store.approvals import Approval
from gateway.store.audit_reports import Selection
from gateway.store.history import Entry, TurnRecord
from gateway.store.outbox import OutboxMessage, SendOptions, SentMessages
from gateway.store.retention import DAY
from gateway.store.work import Progress
from hooks.cleared import seal
from hooks.outcome import Decision, Origin
from tests.gateway.store.conftest import NOW, ROUTE, claim, count, enter, message, midway, queue

HOURLY = Schedule("UTC", first=NOW, every=3600)


def converse(tx, asked, said, now=NOW, chat="1"):
    session = queue(tx, asked, chat, now=now)
    [work] = claim(tx)
    history.append(tx, work, [Entry(user_message(asked)), Entry(assistant_message(said))], now)
    progress = Progress(began=now, usage=Usage(100, 10))
    record = TurnRecord(work.item.inbound, "answered", "model", progress, 1)
    history.record_turn(tx, session, work, record)
    inbox.remove(tx, work, now)
    return session, work


def outgoing(key, text, file=None, revisable=False):
    return OutboxMessage(
        key, seal(text, "final"), SendOptions(Place("1", "", True), "", (), revisable), file
    )


def question(session):
    return Approval("question", session.id, "call", {}, "May I?", NOW + 60)


def fill(tx):
    """Give a session a row in every table that can have one."""
    session, work = converse(tx, "hello", "hi")
    arrivals.first_sight(tx, ROUTE, message(cursor=("1", "1")), NOW)
    queue(tx)
    outbox.post(tx, ROUTE, session.id, outgoing("key", "hi"), NOW)
    approvals.ask(tx, question(session), work, NOW)
    approvals.grant(tx, "rule", session.conversation, NOW)
    counters.count_message(tx, "me", NOW, NOW)
    origin = Origin(session.conversation, work.turn, ROUTE)
    audit.record(tx, [(origin, Decision("hook", "gate", "final", "block", 0.1, before="a"), NOW)])
    return session


def occupied(tx):
    return {table for table in schema.tables() if count(tx, table)}


async def test_history_is_compacted_and_undone_while_the_record_stays(db):
    await db.write(converse, "one", "1")
    session, work = await db.write(converse, "two", "2", NOW + 1)
    kept = [user_message("summary"), user_message("two"), assistant_message("2")]
    await db.write(history.replace, work, kept, NOW)
    assert await db.read(history.live, session.id) == kept
    assert await db.write(history.undo, session.id, work.turn)
    assert await db.read(history.live, session.id) == kept[:1]
    earlier = await db.read(history.last_turn, session)
    assert earlier.inbound.text == "one"
    assert not await db.write(history.undo, session.id, earlier.id)
    assert len(await db.read(history.of_turn, work.turn)) == 2
    assert await db.read(history.count_turns, session) == 2


async def test_letters_leave_in_order_and_a_revision_replaces_the_one_that_waits(db):
    posted = [
        outgoing("a", "old", None, True),
        outgoing("b", "f", b"\0\xff"),
        outgoing("a", "new", None, True),
    ]
    for it in posted:
        await db.write(outbox.post, ROUTE, "", it, NOW)
    assert list(await db.read(outbox.queues, ROUTE)) == ["1"]
    assert await db.read(outbox.backlog, [ROUTE], NOW + 3) == (2, 3)
    left = []
    while head := await db.write(outbox.take_head, ROUTE, "1"):
        left.append((head.message.text.text, head.message.file))
        await db.write(outbox.remove, head.id)
    assert left == [("f", b"\0\xff"), ("new", None)]


async def test_what_was_sent_is_remembered_until_it_is_forgotten(db):
    for shown in (SentMessages(in_doubt=True), SentMessages([("7", "digest")], 1)):
        await db.write(outbox.save_sent, "key", shown)
        assert await db.read(outbox.sent_messages, "key") == shown
    await db.write(outbox.forget_sent, "key")
    assert await db.read(outbox.sent_messages, "key") == SentMessages()


async def test_a_session_is_made_once_however_many_enter_at_once(db):
    [session] = set(await asyncio.gather(*(db.write(enter) for _ in range(8))))
    await db.write(sessions.set_model, session.id, "other")
    await db.write(sessions.start_over, session)
    [now] = await db.write(sessions.at_place, ROUTE, session.place)
    assert (now.model, now.conversation != session.conversation) == ("other", True)
    assert set(await db.read(sessions.alike, now)) == {session.id}


async def test_deleting_a_session_leaves_none_of_its_text(db):
    session = await db.write(fill)
    await db.write(notes.add, session.id, "a note", NOW)
    await db.write(jobs.add, session, message(), True, HOURLY, NOW)
    await db.write(sessions.delete, session)
    await db.scrub()
    assert await db.read(occupied) == {"seen", "cursors", "counters"}


async def test_a_job_fires_once_however_many_nodes_look(db):
    job = await db.write(jobs.add, await db.write(enter), message(), True, HOURLY, NOW)
    await asyncio.gather(*(db.write(jobs.fire_due, [ROUTE], NOW + 1) for _ in range(8)))
    assert [work.item.job for work in await db.read(inbox.lane, job.session)] == [job.id]
    assert await db.write(jobs.fire_due, [ROUTE], NOW + 1) == NOW + 3600


async def test_a_paused_job_skips_its_runs(db):
    job = await db.write(jobs.add, await db.write(enter), message(), False, HOURLY, NOW)
    await db.write(jobs.pause, job)
    assert await db.write(jobs.fire_due, [ROUTE], NOW + 4000) is None
    [paused] = await db.read(jobs.of_person, f"{ROUTE}:1")
    assert (await db.write(jobs.resume, paused, NOW + 4000)).due == NOW + 7200
    assert await db.read(count, "inbox") == 0


async def test_an_approval_takes_one_answer(db):
    session = await db.write(queue)
    [turn] = await db.write(claim)
    await db.write(approvals.ask, asked := question(session), turn, NOW)
    await db.write(queue, "/approve", urgent=True)
    [command] = await db.write(claim, running=[turn.id])
    assert await db.read(approvals.answerable, session, command) == []
    await db.write(outbox.save_sent, asked.id, SentMessages(buttons_since=NOW))
    assert await db.read(approvals.answerable, session, command) == [asked]
    answers = ("once", "deny", "always")
    taken = await asyncio.gather(*(db.write(approvals.answer, asked, it) for it in answers))
    assert sum(taken) == 1
    assert (await db.read(approvals.of_turn, turn)).answer == answers[taken.index(True)]


async def test_a_grant_covers_one_rule_in_one_scope(db):
    for _ in range(2):
        await db.write(approvals.grant, approvals.grant_id("me", "ls"), "me", NOW)
    asked = [("me", "ls"), ("me", "rm"), ("you", "ls")]
    granted = [await db.read(approvals.is_granted, approvals.grant_id(*it)) for it in asked]
    assert granted == [True, False, False]


async def test_a_pairing_code_admits_once_and_expires(db):
    code = await db.write(pairing.ask, "telegram:1", "Ann", NOW)
    assert await db.write(pairing.ask, "telegram:1", "Ann", NOW + 1) is None
    assert await db.write(pairing.approve, code, "guest", NOW + 4000) is None
    uses = await asyncio.gather(*(db.write(pairing.approve, code, "guest", NOW) for _ in range(2)))
    assert set(uses) == {"telegram:1", None}
    assert await db.read(pairing.role, "telegram:1") == "guest"
    assert await db.write(pairing.revoke, "telegram:1")
    assert await db.read(pairing.paired) == []


async def test_only_its_keeper_can_see_or_remove_a_note(db):
    await db.write(notes.add, "me", "mine", NOW)
    [number] = await db.read(notes.of, "me")
    await db.write(notes.remove, "you", number)
    assert await db.read(notes.of, "you") == {}
    assert await db.read(notes.settled, ["me"], "no session", 9) == {number: "mine"}


async def test_messages_are_counted_by_the_minute_they_were_written_in(db):
    counted = [await db.write(counters.count_message, "me", NOW + at, NOW) for at in (0, 1, 60)]
    assert counted == [1, 2, 1]


async def test_reports_show_what_was_said_and_decided(db):
    session = await db.write(fill)
    [listed] = await db.read(reports.sessions, 10, session.id[:4])
    assert (listed["turns"], listed["last_message"]) == (1, "hello")
    said = await db.read(reports.transcript, None, session.id)
    assert [row["text"] for row in said] == ["hello", "hi"]
    [decision] = await db.read(audit_reports.decisions, None, Selection(equal={"verdict": "block"}))
    assert (decision["before"], decision["applied"]) == ("a", True)
    [turn] = await db.read(reports.turns, None, 0)
    assert turn["entries"][-1].message == {"role": "assistant", "content": "hi"}
    assert await db.read(reports.turns, turn, 0) == []


async def test_retention_takes_nothing_fresh_and_in_the_end_everything(db):
    await db.write(fill)
    assert await db.write(retention.prune, StorageSettings(), NOW + 60) == 0
    await db.write(retention.prune, StorageSettings(), NOW + 40 * DAY)
    lasting = {"sessions", "turns", "messages", "transcript", "cursors", "grants"}
    assert await db.read(occupied) == lasting
    await db.write(retention.prune, StorageSettings(), NOW + 400 * DAY)
    assert await db.read(occupied) == set()


async def test_retention_spares_the_old_history_of_a_session_in_use(db):
    await db.write(converse, "old", "1")
    session, _ = await db.write(converse, "new", "2", NOW + 399 * DAY)
    await db.write(retention.prune, StorageSettings(), NOW + 400 * DAY)
    assert len(await db.read(history.live, session.id)) == 4


async def test_retention_spares_an_idle_session_that_is_getting_a_message(shared):
    later = NOW + 400 * DAY
    await shared.write(enter)
    async with midway(shared, lambda tx: queue(tx, now=later)):
        await shared.write(retention.prune, StorageSettings(), later)
    assert len(await shared.write(claim, now=later)) == 1


async def test_a_text_of_more_passages_than_one_statement_takes_is_indexed(db):
    passages = [search_sources.NewPassage(number, "token", 1) for number in range(8000)]
    origin = search_sources.SourceOrigin("document", "home", "long.txt")
    source = await db.write(search_sources.begin, origin, NOW)
    await db.write(search_sources.add_text, source, passages)
    assert await db.read(count, "search_passages") == len(passages)
