"""A claim reads only the front of each line, and what it sets aside always comes back."""

from functools import partial

import pytest

from gateway.store import claim_order, claims, inbox, leases, parking
from gateway.store.sqlite import SqliteTx
from gateway.store.work import GoalJudgement
from tests.gateway.store.conftest import NOW, ROUTE, claim, queue, texts

OWNER = "1"
GUESTS = claims.GuestShare(2, lambda route, sender: sender != OWNER)


def claim_fully(tx, room, guests=None):
    """Claim as the dispatcher does, for as long as there is reason to look again."""
    leases.renew(tx, "a", "a", "", 600)
    running = {}
    while True:
        found = claims.claim(tx, "a", [ROUTE], running, room - len(running), NOW, 0, guests)
        running |= {work.id: work for _, work in found.work}
        if not found.look_again:
            return list(running.values())


def effort(tx):
    """Return the instructions of SQLite, or the rows of PostgreSQL, that one claim takes."""
    steps = []
    read = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = ?"
    if isinstance(tx, SqliteTx):
        tx.connection.set_progress_handler(lambda: steps.append(1), 1)
    else:
        before = tx.value(read, "inbox")
    assert claim(tx, room=1)
    claims.next_due(tx, NOW)
    if not isinstance(tx, SqliteTx):
        return tx.value(read, "inbox") - before
    tx.connection.set_progress_handler(None, 1)
    return len(steps)


def add_due(tx, chats):
    for chat in chats:
        queue(tx, chat=str(chat))


def add_parked(tx, chats):
    """Each has a parked turn, and a message behind it."""
    add_due(tx, chats)
    tx.execute("UPDATE inbox SET fence = 1, due = ? WHERE ready_at <= ?", NOW + 3600, NOW)
    add_due(tx, chats)
    assert claim_fully(tx, room=1) == []


@pytest.mark.parametrize("add", [add_due, add_parked])
async def test_a_claim_costs_no_more_when_twenty_times_as_much_waits(db, add):
    efforts = []
    for chats in (range(100, 130), range(200, 770)):
        await db.write(add, chats)
        await db.write(queue, chat=f"beside {chats[0]}")
        efforts.append(await db.write(effort))
        await db.write(lambda tx: tx.execute("DELETE FROM inbox WHERE node IS NOT NULL"))
    assert efforts[1] <= efforts[0] * 1.2


async def test_an_owner_is_found_behind_more_guests_than_a_claim_reads(db):
    await db.write(add_due, range(100, 100 + 5 * line_length(3)))
    await db.write(queue, "mine", OWNER)
    assert sorted(texts(await db.write(claim_fully, 3, GUESTS))) == ["hello", "hello", "mine"]


async def test_a_free_lane_is_found_behind_more_closed_ones_than_a_claim_reads(db):
    await db.write(add_due, chats := range(100, 100 + 3 * line_length(1)))
    await db.write(lambda tx: tx.execute("UPDATE inbox SET fence = 1, due = ?", NOW + 3600))
    await db.write(add_due, chats)
    await db.write(queue, "free", OWNER)
    assert texts(await db.write(claim_fully, 1)) == ["free"]


def line_length(room):
    return room + claims.SPARE_ROWS


@pytest.mark.parametrize(
    "end",
    [
        lambda tx, head: inbox.remove(tx, head, NOW),
        lambda tx, head: inbox.put_back(tx, head, due=NOW + 3600),
        lambda tx, head: inbox.drop_goal_steps(tx, head.session),
        parking.let_commands_overtake,
    ],
    ids=["finished", "put back", "dropped", "overtaken"],
)
async def test_work_that_was_set_aside_is_taken_as_soon_as_its_way_is_free(db, end):
    await db.write(queue, "head", kind=partial(GoalJudgement, turn="t"))
    [head] = await db.write(claim)
    await db.write(queue, "behind", overtakes=True)
    await db.write(parking.park, head, NOW + 3600)
    assert await db.write(claim) == []
    await db.write(end, head)
    assert texts(await db.write(claim)) == ["behind"]


async def test_work_that_nothing_brought_back_is_looked_at_again(db):
    await db.write(queue, "head")
    [head] = await db.write(claim)
    await db.write(queue, "behind")
    assert await db.write(claim, running={head.id}) == []
    await db.write(lambda tx: tx.execute("DELETE FROM inbox WHERE id = ?", head.id))
    assert texts(await db.write(claim, now=NOW + claim_order.RECHECK_SECONDS)) == ["behind"]
