"""Hands the inbox's rows to nodes, so that each is run by one node at a time.

A row's `fence` rises with every claim and every commit, and a commit must name the present value.
So a node that has lost the row cannot write, and no step is written twice. There is no recovery
code: a row whose node has died is claimed again like any other.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from gateway.store import inbox, leases, sessions
from gateway.store.database import Superseded, Tx, marks
from gateway.store.sessions import Session
from gateway.store.signals import WorkChanged
from gateway.store.work import Work

# Work that was running in this many crashes runs apart from other such work, so that the row at
# fault does not take its neighbours with it when it is set aside.
SUSPECT_CRASHES = 2
MAX_CRASHES = 4


@dataclass(frozen=True, slots=True)
class GuestShare:
    """How many turns of guests a node runs at once, and who they are, by route and sender."""

    slots: int
    is_guest: Callable[[str, str], bool]


def claim(
    tx: Tx,
    node: str,
    routes: Collection[str],
    running: Collection[int],
    room: int,
    now: float,
    kept_from_tasks: int = 0,
    guests: GuestShare | None = None,
) -> list[tuple[Session, Work]]:
    """Take the head of each free lane, beginning with the session that was served longest ago.

    A lane whose head is parked is not free. Urgent work does not count against `room`, and no turn
    starts beside it. A row that names this node and is not in `running` was dropped over a commit
    of unknown outcome, and is taken again. Tasks leave the last `kept_from_tasks` of the room to
    the chats. With `guests`, their sessions come last and fill only their share of the slots.
    """
    lanes = tx.rows(
        "SELECT i.session, i.urgent, i.task, max(i.crashes) AS crashes, max(i.node) AS node,"
        " max(CASE WHEN i.fence > 0 THEN i.id END) AS taken"
        " FROM inbox i JOIN sessions s ON s.id = i.session"
        f" WHERE i.route IN ({marks([*routes])}) AND i.due <= ?"
        " GROUP BY i.session, i.urgent, i.task, s.served HAVING NOT EXISTS (SELECT 1 FROM inbox p"
        " WHERE p.session = i.session AND p.urgent = i.urgent AND p.task = i.task"
        " AND p.fence > 0 AND p.due > ?) ORDER BY i.urgent DESC, s.served, i.task <> '', min(i.id)",
        *routes,
        *(now, now),
    )
    others = {row["id"] for row in tx.rows(leases.ALIVE)} - {node}
    suspect_runs = any(it["taken"] in running and it["crashes"] >= SUSPECT_CRASHES for it in lanes)
    with_urgent_work = {it["session"] for it in lanes if it["urgent"]}
    of_guests = _guests_sessions(tx, guests, now) if guests and lanes else set()
    lanes.sort(key=lambda it: (not it["urgent"], it["session"] in of_guests))
    guest_turns = [it for it in lanes if it["session"] in of_guests and not it["urgent"]]
    guest_room = guests.slots - sum(it["taken"] in running for it in guest_turns) if guests else 0
    claimed = []
    for it in (it for it in lanes if it["urgent"] or it["session"] not in with_urgent_work):
        suspect = it["crashes"] + (it["node"] not in (None, node)) >= SUSPECT_CRASHES
        if it["taken"] in running or it["node"] in others or (suspect and suspect_runs):
            continue
        is_guests = it["session"] in of_guests and not it["urgent"]
        if (room <= 0 and not it["urgent"]) or (is_guests and guest_room <= 0):
            break
        if it["task"] and room <= kept_from_tasks:
            continue
        if head := claim_head(tx, node, it["session"], it["urgent"], now, it["task"]):
            claimed.append(head)
            room -= not it["urgent"]
            guest_room -= is_guests
            suspect_runs |= suspect
    return claimed


def _guests_sessions(tx: Tx, guests: GuestShare, now: float) -> set[str]:
    """Return the sessions in which all that is due is guests'. An owner may share one with them."""
    rows = tx.rows("SELECT DISTINCT session, route, sender FROM inbox WHERE due <= ?", now)
    others = {it["session"] for it in rows if not guests.is_guest(it["route"], it["sender"])}
    return {it["session"] for it in rows} - others


def claim_head(
    tx: Tx, node: str, session: str, urgent: int, now: float, task: str = ""
) -> tuple[Session, Work] | None:
    """Take the head of one lane, unless another node is busy with it."""
    locked = tx.row(
        f"SELECT {sessions.WITH_POSTS} FROM sessions WHERE id = ? {{lock_or_skip}}", session
    )
    if locked is None:
        tx.signal(WorkChanged(session))  # whoever has it locked may have no reason to
        return None
    row = tx.row(
        "SELECT * FROM inbox WHERE session = ? AND urgent = ? AND task = ?"
        f" AND (due <= ? OR fence > 0) {inbox.LANE_ORDER} LIMIT 1 {{lock}}",
        *(session, urgent, task, now),
    )
    if row is None or row["due"] > now:  # another node has parked it meanwhile
        return None
    if row["node"] not in (None, node):
        if leases.is_alive(tx, row["node"]):
            return None
        row["crashes"] += 1
        tx.signal(WorkChanged(session))  # if that node was only paused, it stops on hearing this
    row["fence"] = tx.value(
        "UPDATE inbox SET node = ?, fence = fence + 1, crashes = ?, due = 0 WHERE id = ?"
        " RETURNING fence",
        *(node, row["crashes"], row["id"]),
    )
    return sessions.from_row(locked), inbox.from_row(row)


def next_due(tx: Tx, routes: Collection[str], now: float) -> float | None:
    sql = f"SELECT min(due) FROM inbox WHERE route IN ({marks([*routes])}) AND due > ?"
    due: float | None = tx.value(sql, *routes, now)
    return due


def advance(tx: Tx, work: Work, fence: int) -> bool:
    """Raise the fence for a commit, and tell whether the work has been asked to stop.

    Raises `Superseded` if the row has moved on.
    """
    sql = "UPDATE inbox SET fence = fence + 1 WHERE id = ? AND fence = ? RETURNING stopped"
    if (stopped := tx.value(sql, work.id, fence)) is None:
        raise Superseded
    return bool(stopped)


def is_stopped(tx: Tx, work: Work, fence: int) -> bool:
    """Raises `Superseded` if the row has moved on."""
    stopped = tx.value("SELECT stopped FROM inbox WHERE id = ? AND fence = ?", work.id, fence)
    if stopped is None:
        raise Superseded
    return bool(stopped)


def not_running(tx: Tx, turns: set[str]) -> set[str]:
    """Those of `turns` that have ended or are parked."""
    return turns - {row["turn"] for row in tx.rows("SELECT turn FROM inbox WHERE node IS NOT NULL")}
