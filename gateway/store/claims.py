"""Hands the inbox's rows to nodes, so that each is run by one node at a time.

A row's `fence` rises with every claim and every commit, and a commit must name the present value.
So a node that has lost the row cannot write, and no step is written twice. There is no recovery
code: a row whose node has died is claimed again like any other.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

from msgspec import Struct

from gateway.store import claim_order, inbox, leases, sessions
from gateway.store.database import Row, Superseded, Tx
from gateway.store.sessions import Session
from gateway.store.signals import WorkChanged
from gateway.store.work import Work

# Work that was running in this many crashes runs apart from other such work, so that the row at
# fault does not take its neighbours with it when it is set aside.
SUSPECT_CRASHES = 2
MAX_CRASHES = 4
SPARE_ROWS = 16  # of each line, that a claim reads beyond those that it has room for


class GuestShare(Struct, frozen=True):
    """How many turns of guests a node runs at once, and who they are, by route and sender."""

    slots: int
    is_guest: Callable[[str, str], bool]


class Claimed(Struct, frozen=True):
    """What a claim has taken, and what may be left."""

    work: list[tuple[Session, Work]]
    left_some: bool  # due work, which may be free to start when any other ends
    look_again: bool  # at once, since a line goes on past what was read of it


@dataclass(slots=True)
class _Capacity:
    """What a node can still take on, as a claim goes through the rows."""

    room: int
    kept_from_tasks: int
    guest_room: int
    runs_suspect: bool

    def allows(self, row: Row) -> bool:
        if row["is_suspect"] and self.runs_suspect:
            return False
        if row["is_guest"] and self.guest_room <= 0:
            return False
        return bool(row["urgent"]) or self.room > (self.kept_from_tasks if row["task"] else 0)

    def use(self, row: Row) -> None:
        self.room -= not row["urgent"]
        self.guest_room -= row["is_guest"]
        self.runs_suspect |= row["is_suspect"]


def claim(
    tx: Tx,
    node: str,
    routes: Collection[str],
    running: Collection[int],
    room: int,
    now: float,
    kept_from_tasks: int = 0,
    guests: GuestShare | None = None,
) -> Claimed:
    """Take the head of each free lane, beginning with the session that was served longest ago.

    A lane whose head is parked is not free. Urgent work does not count against `room`, and no turn
    starts beside it. A row that names this node and is not in `running` was dropped over a commit
    of unknown outcome, and is taken again. Tasks leave the last `kept_from_tasks` of the room to
    the chats. With `guests`, their sessions come last and fill only their share of the slots.
    """
    length, with_tasks = max(room, 0) + SPARE_ROWS, room > kept_from_tasks
    rows = claim_order.front(tx, node, routes, now, length, with_tasks=with_tasks)
    for row in rows:
        _classify(row, node, guests)
    ours = [it for it in rows if it["id"] in running]
    free = sorted((it for it in rows if not (it["behind"] or it["id"] in running)), key=_rank)
    cut_lines = claim_order.cut_lines(rows, length)
    capacity = _Capacity(
        # If the urgent line was cut, any session may have urgent work that was not read.
        room=0 if claim_order.URGENT in cut_lines else room,
        kept_from_tasks=kept_from_tasks,
        guest_room=guests.slots - sum(it["is_guest"] for it in ours) if guests else 0,
        runs_suspect=any(it["is_suspect"] for it in ours),
    )

    claimed = []
    for row in _candidates(free, rows):
        if capacity.allows(row) and (
            head := claim_head(tx, node, row["session"], row["urgent"], now, row["task"], running)
        ):
            claimed.append(head)
            capacity.use(row)

    taken = {work.id for _, work in claimed}
    left = [it for it in free if it["id"] not in taken]
    moved = _clear_the_way(tx, rows, left, now)
    # A row can be parked and woken while its worker is still ending.
    left_some = bool(left or cut_lines) or not with_tasks or any(not it["node"] for it in ours)
    return Claimed(claimed, left_some, look_again=bool(cut_lines and (moved or claimed)))


def _classify(row: Row, node: str, guests: GuestShare | None) -> None:
    """Add what follows for this node from a row of `claim_order.front`."""
    is_anothers = row["node"] not in (None, node)
    row["is_elsewhere"] = is_anothers and not row["orphaned"]
    row["is_suspect"] = row["crashes"] + is_anothers >= SUSPECT_CRASHES
    row["is_guest"] = bool(
        guests and not row["urgent"] and guests.is_guest(row["route"], row["sender"])
    )


def _rank(row: Row) -> tuple[object, ...]:
    return not row["urgent"], row["is_guest"], row["place"], bool(row["task"]), row["id"]


def _candidates(free: list[Row], rows: list[Row]) -> Iterable[Row]:
    """Return the first free row of each lane, but no turn of a session that has urgent work."""
    with_urgent_work = {it["session"] for it in rows if it["urgent"] and not it["behind"]}
    firsts: dict[tuple[str, int, str], Row] = {}
    for row in free:
        if not row["is_elsewhere"] and (row["urgent"] or row["session"] not in with_urgent_work):
            firsts.setdefault(_lane(row), row)
    return firsts.values()


def _clear_the_way(tx: Tx, rows: list[Row], left: list[Row], now: float) -> bool:
    """Move what could not be taken out of the next claim's way, and tell whether any has moved."""
    closed = {_lane(it) for it in rows if it["behind"]}
    moved = [claim_order.set_aside(tx, *lane, now) for lane in closed]
    guests = [it["id"] for it in left if it["is_guest"] and not it["guest"]]
    return claim_order.move_to_guests(tx, guests) or any(moved)


def _lane(row: Row) -> tuple[str, int, str]:
    return row["session"], row["urgent"], row["task"]


def claim_head(
    tx: Tx, node: str, session: str, urgent: int, now: float, task: str, running: Collection[int]
) -> tuple[Session, Work] | None:
    """Take the head of one lane, unless this node or another is busy with it."""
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
    if row is None or row["due"] > now or row["id"] in running:  # it has changed meanwhile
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


def next_due(tx: Tx, now: float) -> float | None:
    """Return when the next row becomes due.

    That is on any route, since asking for some would let PostgreSQL read all that is parked.
    """
    sql = "SELECT due FROM inbox WHERE due > ? ORDER BY due LIMIT 1"
    due: float | None = tx.value(sql, float(now))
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
    """Tell whether the work has been asked to stop. Raises `Superseded` if the row has moved on."""
    stopped = tx.value("SELECT stopped FROM inbox WHERE id = ? AND fence = ?", work.id, fence)
    if stopped is None:
        raise Superseded
    return bool(stopped)


def undisturbed(tx: Tx, node: str) -> dict[int, int]:
    """Return the fence of each row of a node that is not stopped, and is alone in its session."""
    rows = tx.rows(
        "SELECT id, fence FROM inbox i WHERE node = ? AND stopped = 0"
        " AND NOT EXISTS (SELECT 1 FROM inbox o WHERE o.session = i.session AND o.id <> i.id)",
        node,
    )
    return {row["id"]: row["fence"] for row in rows}


def not_running(tx: Tx, turns: set[str]) -> set[str]:
    """Return those of `turns` that have ended or are parked."""
    return turns - {row["turn"] for row in tx.rows("SELECT turn FROM inbox WHERE node IS NOT NULL")}
