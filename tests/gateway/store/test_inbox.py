import asyncio

import pytest

from gateway.store import arrivals, claims, inbox, leases, parking, sessions
from gateway.store.database import Superseded
from gateway.store.signals import WorkChanged
from gateway.store.work import GoalJudgement, GoalStep, Progress, UserMessage
from tests.fakes.chat import until
from tests.gateway.store.conftest import (
    NOW,
    ROUTE,
    blocked,
    claim,
    expire,
    message,
    midway,
    queue,
    texts,
)


async def test_a_message_is_accepted_once_and_moves_its_cursor(db):
    first, second = message("a", cursor=("chat", "1")), message("b", cursor=("chat", "2"))
    sights = [await db.write(arrivals.first_sight, ROUTE, it, NOW) for it in (first, second, first)]
    assert sights == [True, True, False]
    assert await db.read(arrivals.cursors, ROUTE) == {"chat": "2"}


async def test_a_session_runs_one_row_at_a_time_by_priority_and_then_age(db):
    for text, priority in [("d", inbox.LAST), ("b", 1), ("c", 1), ("a", inbox.FIRST)]:
        await db.write(queue, text, priority=priority)
    ran = []
    while claimed := await db.write(claim):
        [work] = claimed
        assert await db.write(claim, running=[work.id]) == await db.write(claim, "b") == []
        await db.write(inbox.remove, work, NOW)
        ran += texts(claimed)
    assert ran == ["a", "b", "c", "d"]


async def test_urgent_work_needs_no_room_and_runs_beside_a_turn(db):
    await db.write(queue, "turn")
    [turn] = await db.write(claim)
    await db.write(queue, "waits", "2")
    await db.write(queue, "/stop", urgent=True)
    assert texts(await db.write(claim, running=[turn.id], room=0)) == ["/stop"]


async def test_the_session_served_longest_ago_goes_first(db):
    for text, chat in [("busy 1", "1"), ("busy 2", "1"), ("quiet", "2")]:
        await db.write(queue, text, chat, now=NOW + int(chat))
    [first] = await db.write(claim, room=1, now=NOW + 2)
    await db.write(inbox.remove, first, NOW + 5)
    assert texts([first, *await db.write(claim, room=1, now=NOW + 5)]) == ["busy 1", "quiet"]


async def test_work_waits_until_it_is_due_or_its_gathering_ends(db):
    session = await db.write(queue, due=NOW + 5)
    assert await db.write(claim) == []
    assert await db.read(claims.next_due, NOW) == NOW + 5
    waiting = await db.write(inbox.end_gathering, session.id)
    await db.write(inbox.rewrite, waiting, UserMessage(message("all")))
    assert await db.read(inbox.backlog, [ROUTE], NOW + 2) == (1, 2)
    assert texts(await db.write(claim)) == ["all"]


async def test_a_dead_nodes_work_resumes_elsewhere_and_it_can_commit_no_more(db):
    session = await db.write(queue)
    [old] = await db.write(claim)
    await db.write(inbox.save_progress, old, Progress(steps=2))
    await db.write(expire, "a")
    [new] = await db.write(claim, "b")
    assert (new.crashes, new.progress.steps) == (1, 2)
    with pytest.raises(Superseded):
        await db.write(claims.advance, old, old.fence)
    await db.write(claims.advance, new, new.fence)
    assert await until(lambda: db.heard[1:]) == [WorkChanged(session.id)]


async def test_a_step_whose_outcome_was_unknown_is_not_written_twice(db):
    await db.write(queue)
    [work] = await db.write(claim)
    await db.write(claims.advance, work, work.fence)
    with pytest.raises(Superseded):
        await db.write(claims.advance, work, work.fence)
    assert [it.crashes for it in await db.write(claim)] == [0]


async def test_leaving_frees_work_and_is_no_crash(db):
    await db.write(queue)
    await db.write(claim)
    await db.write(leases.leave, "a")
    assert [it.crashes for it in await db.write(claim, "b")] == [0]


async def test_a_node_does_not_start_again_what_it_is_still_running(db):
    await db.write(queue)
    [work] = await db.write(claim)
    await db.write(expire, "a")
    await db.write(claim, "b")
    await db.write(leases.leave, "b")
    assert await db.write(claim, running=[work.id]) == []


async def test_rows_that_were_running_in_two_crashes_run_apart(db):
    for chat in "12":
        await db.write(queue, chat, chat)
    for node in "ab":
        assert len(await db.write(claim, node)) == 2
        await db.write(expire, node)
    await db.write(queue, "innocent", "3", now=NOW + 1)
    suspect, innocent = await db.write(claim, "c", now=NOW + 1)
    assert (suspect.crashes, innocent.item.inbound.text) == (2, "innocent")
    assert await db.write(claim, "c", [suspect.id, innocent.id]) == []


async def test_a_stop_is_seen_by_whoever_runs_the_row(db):
    await db.write(queue)
    [work] = await db.write(claim)
    assert not await db.write(claims.is_stopped, work, work.fence)
    await db.write(inbox.stop, work)
    assert await db.write(claims.is_stopped, work, work.fence)


async def test_parked_work_holds_its_lane_until_it_is_due_or_woken(db):
    session = await db.write(queue, "parked")
    [work] = await db.write(claim)
    await db.write(queue, "behind it")
    await db.write(queue, "elsewhere", "2")
    await db.write(parking.park, work, NOW + 60)
    [other] = await db.write(claim, "b")
    assert texts([other]) == ["elsewhere"]
    [due] = await db.write(claim, "b", [other.id], now=NOW + 60)
    assert (texts([due]), due.crashes) == (["parked"], 0)
    await db.write(parking.park, due, NOW + 120)
    await db.write(parking.wake, session.id)
    assert texts(await db.write(claim)) == ["parked"]


async def test_work_that_is_stopped_as_it_parks_stays_due(db):
    await db.write(queue)
    [work] = await db.write(claim)
    await db.write(inbox.stop, work)
    await db.write(parking.park, work, NOW + 60)
    assert [it.stopped for it in await db.write(claim)] == [True]


async def test_dropping_a_goal_spares_its_running_turn(db):
    session = await db.write(queue, "running", kind=GoalStep)
    await db.write(claim)
    for kind in (GoalStep, lambda creator: GoalJudgement(creator, "a turn"), UserMessage):
        await db.write(queue, "message", kind=kind)
    await db.write(inbox.drop_goal_steps, session.id)
    assert texts(await db.read(inbox.lane, session.id)) == ["running", "message"]


async def test_nodes_that_claim_at_once_share_no_row(db):
    await db.write(lambda tx: [queue(tx, f"m{n}", str(n % 30)) for n in range(60)])
    shares = await asyncio.gather(*(db.write(claim, node, room=30) for node in "abcd"))
    claimed = [text for share in shares for text in texts(share)]
    assert sorted(claimed) == sorted(f"m{n}" for n in range(30))


async def test_a_session_in_the_middle_of_a_commit_holds_up_no_other(shared):
    busy = await shared.write(queue, "busy")
    await shared.write(queue, "free", "2")
    async with midway(shared, lambda tx: sessions.lock(tx, busy.id)):
        assert texts(await shared.write(claim)) == ["free"]


async def test_a_route_has_one_holder_until_its_lease_ends(db):
    def hold(tx, node):
        leases.renew(tx, node, node, "", 600)
        return leases.hold(tx, node, [ROUTE])

    held = await asyncio.gather(*(db.write(hold, node) for node in "abcd"))
    assert sorted(held, key=len) == [{}, {}, {}, {ROUTE: 1}]
    holder = "abcd"[held.index({ROUTE: 1})]
    assert await db.write(hold, holder) == {ROUTE: 1}
    await db.write(expire, holder)
    assert await db.write(hold, "e") == {ROUTE: 2}
    assert await db.write(hold, holder) == {}
    with pytest.raises(Superseded):
        await db.write(leases.check_held, ROUTE, 1)


async def test_a_takeover_waits_for_the_old_holders_commit(shared):
    await shared.write(leases.hold, "old", [ROUTE])
    async with midway(shared, lambda tx: leases.check_held(tx, ROUTE, 1)):
        takeover = asyncio.create_task(shared.write(leases.hold, "new", [ROUTE]))
        await blocked(shared)
    assert await takeover == {ROUTE: 2}


async def test_a_node_frozen_in_its_renewal_does_not_hold_up_the_holders(shared):
    await shared.write(leases.renew, "holder", "holder", "", 600)
    await shared.write(leases.hold, "holder", [ROUTE])
    async with midway(shared, lambda tx: leases.hold(tx, "frozen", [ROUTE])):
        assert await shared.write(leases.hold, "holder", [ROUTE]) == {ROUTE: 1}


async def test_a_new_process_in_a_seat_shows_that_the_old_one_is_dead(db):
    await db.write(leases.renew, "old", "gateway", "hooks", 600)
    await db.write(leases.renew, "chat", "chat-1", "other hooks", 600)
    await db.write(leases.renew, "new", "gateway", "hooks", 600)
    assert not await db.read(leases.is_alive, "old")
    assert await db.read(leases.with_other_hooks, "hooks") == ["chat"]
