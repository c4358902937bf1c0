"""Work that was accepted and is not finished.

A session has two lanes, one for turns and an urgent one for commands such as /stop, and each runs
one row at a time. A row's `fence` rises with every claim and every commit, and a commit must name
the present value. So a node that lost the row cannot write, and no step is written twice.
"""

from collections.abc import Collection
from typing import Literal

import msgspec
from msgspec import Struct

from adapters.types import Inbound
from agent.messages import Usage
from gateway.store import leases, sessions
from gateway.store.database import Row, Superseded, Tx, dump, marks
from gateway.store.sessions import Session
from gateway.store.signals import WorkChanged

Kind = Literal[
    "message", "command", "notice", "refusal", "excess", "goal", "judge", "job", "reminder"
]
FIRST, IN_ORDER, LAST = 0, 1, 2

# Work that was running in this many crashes runs apart from other such work, so that the row at
# fault does not take its neighbours with it when it is set aside.
SUSPECT_CRASHES = 2
MAX_CRASHES = 4


class Progress(Struct, omit_defaults=True):
    """What a resumed turn needs beside its history."""

    steps: int = 0
    bubbles: int = 0  # segments so far, which numbers the next one's message
    nudge: str | None = None
    usage: Usage = Usage()
    goal: str = ""  # the id of the goal that this turn counts towards


class Work(Struct, kw_only=True):
    id: int
    turn: str  # random, unlike `id`, so it can be shown and can key a message
    session: str
    kind: Kind
    urgent: bool
    inbound: Inbound  # for a goal or job: its creator, and the text for the model
    about: str  # a notice's text, a job's number, the turn to judge, or what a goal still lacks
    fence: int
    crashes: int
    stopped: bool
    progress: Progress | None  # None until the turn's user message is in history


def _work(row: Row) -> Work:
    decoded = {
        "inbound": msgspec.json.decode(row["inbound"]),
        "progress": msgspec.json.decode(row["progress"] or "null"),
    }
    return msgspec.convert(row | decoded, Work, strict=False)


def first_sight(tx: Tx, route: str, inbound: Inbound, now: float) -> bool:
    seen = "INSERT INTO seen VALUES (?, ?) ON CONFLICT DO NOTHING"
    if not tx.execute(seen, f"{route}:{inbound.id}", now):
        return False
    if inbound.cursor:
        name, value = inbound.cursor
        tx.execute(
            "INSERT INTO cursors VALUES (?, ?, ?, ?, ?)"
            " ON CONFLICT (id) DO UPDATE SET value = excluded.value, at = excluded.at",
            *(f"{route}:{name}", route, name, value, now),
        )
    return True


def cursors(tx: Tx, route: str) -> dict[str, str]:
    rows = tx.rows("SELECT name, value FROM cursors WHERE route = ? ORDER BY at DESC", route)
    return {row["name"]: row["value"] for row in rows}


def add(
    tx: Tx,
    session: str,
    route: str,
    kind: Kind,
    inbound: Inbound,
    now: float,
    *,
    about: str = "",
    urgent: bool = False,
    priority: int = IN_ORDER,
    due: float = 0,
) -> None:
    tx.insert(
        "inbox",
        turn=sessions.new_id(),
        session=session,
        route=route,
        kind=kind,
        urgent=urgent,
        priority=priority,
        sender=inbound.sender,
        inbound=dump(inbound),
        about=about,
        at=now,
        due=due,
    )
    tx.signal(WorkChanged(session))


def add_notice(tx: Tx, session: Session, inbound: Inbound, text: str, now: float) -> None:
    """Hooks cannot run inside a transaction, so words that depend on one wait here for them."""
    ask = Inbound(
        id="", place=session.place, sender=inbound.sender, text="", at=now, ref=inbound.ref
    )
    add(tx, session.id, session.route, "notice", ask, now, about=text, urgent=True, priority=FIRST)


def lane(tx: Tx, session: str, *, urgent: bool = False, limit: int = 100) -> list[Work]:
    """In the order that it will run, beginning with what has started."""
    rows = tx.rows(
        "SELECT * FROM inbox WHERE session = ? AND urgent = ?"
        " ORDER BY fence = 0, priority, id LIMIT ?",
        *(session, urgent, limit),
    )
    return [_work(row) for row in rows]


def depth(tx: Tx, session: str, *, urgent: bool = False) -> int:
    sql = "SELECT count(*) FROM inbox WHERE session = ? AND urgent = ?"
    return int(tx.value(sql, session, urgent))


def has_work(tx: Tx, session: str) -> bool:
    return bool(tx.value("SELECT 1 FROM inbox WHERE session = ? LIMIT 1", session))


def ended(tx: Tx, turns: set[str]) -> set[str]:
    return turns - {row["turn"] for row in tx.rows("SELECT turn FROM inbox WHERE fence > 0")}


def end_gathering(tx: Tx, session: str) -> Work | None:
    """Release the message that was waiting for its other parts, if there is one."""
    row = tx.row(
        "UPDATE inbox SET due = 0 WHERE session = ? AND urgent = 0 AND kind = 'message'"
        " AND due > 0 AND fence = 0 RETURNING *",
        session,
    )
    return _work(row) if row else None


def rewrite(tx: Tx, work: Work, inbound: Inbound, due: float = 0) -> None:
    tx.execute("UPDATE inbox SET inbound = ?, due = ? WHERE id = ?", dump(inbound), due, work.id)
    tx.signal(WorkChanged(work.session))


def claim(
    tx: Tx, node: str, routes: Collection[str], running: Collection[int], room: int, now: float
) -> list[tuple[Session, Work]]:
    """Take the head of free lanes, those that were served longest ago first.

    Urgent work does not count against `room`, and no turn starts beside it. A row that names this
    node and is not in `running` was dropped over a commit of unknown outcome, and is taken again.
    """
    lanes = tx.rows(
        "SELECT i.session, i.urgent, max(i.crashes) AS crashes, max(i.node) AS node,"
        " max(CASE WHEN i.fence > 0 THEN i.id END) AS taken"
        " FROM inbox i JOIN sessions s ON s.id = i.session"
        f" WHERE i.route IN ({marks([*routes])}) AND i.due <= ?"
        " GROUP BY i.session, i.urgent, s.served ORDER BY i.urgent DESC, s.served",
        *routes,
        now,
    )
    others = {row["id"] for row in tx.rows(leases.ALIVE)} - {node}
    suspect_runs = any(it["taken"] in running and it["crashes"] >= SUSPECT_CRASHES for it in lanes)
    pressed = {it["session"] for it in lanes if it["urgent"]}
    claimed = []
    for it in (it for it in lanes if it["urgent"] or it["session"] not in pressed):
        suspect = it["crashes"] + (it["node"] not in (None, node)) >= SUSPECT_CRASHES
        if it["taken"] in running or it["node"] in others or (suspect and suspect_runs):
            continue
        if room <= 0 and not it["urgent"]:
            break
        if head := _claim_head(tx, node, it["session"], it["urgent"], now):
            claimed.append(head)
            room -= not it["urgent"]
            suspect_runs |= suspect
    return claimed


def _claim_head(
    tx: Tx, node: str, session: str, urgent: int, now: float
) -> tuple[Session, Work] | None:
    locked = tx.row("SELECT * FROM sessions WHERE id = ? {lock_or_skip}", session)
    if locked is None:
        tx.signal(WorkChanged(session))  # whoever has it locked may have no reason to
        return None
    row = tx.row(
        "SELECT * FROM inbox WHERE session = ? AND urgent = ? AND due <= ?"
        " ORDER BY fence = 0, priority, id LIMIT 1 {lock}",
        *(session, urgent, now),
    )
    if row is None:
        return None
    if row["node"] not in (None, node):
        if leases.is_alive(tx, row["node"]):
            return None
        row["crashes"] += 1
        tx.signal(WorkChanged(session))  # if that node was only paused, it stops when it hears this
    row["fence"] = tx.value(
        "UPDATE inbox SET node = ?, fence = fence + 1, crashes = ? WHERE id = ? RETURNING fence",
        *(node, row["crashes"], row["id"]),
    )
    return sessions.from_row(locked), _work(row)


def next_due(tx: Tx, routes: Collection[str], now: float) -> float | None:
    sql = f"SELECT min(due) FROM inbox WHERE route IN ({marks([*routes])}) AND due > ?"
    due: float | None = tx.value(sql, *routes, now)
    return due


def advance(tx: Tx, work: Work, fence: int) -> None:
    sql = "UPDATE inbox SET fence = fence + 1 WHERE id = ? AND fence = ?"
    if not tx.execute(sql, work.id, fence):
        raise Superseded


def is_stopped(tx: Tx, work: Work, fence: int) -> bool:
    """Raises `Superseded` if the row has moved on."""
    stopped = tx.value("SELECT stopped FROM inbox WHERE id = ? AND fence = ?", work.id, fence)
    if stopped is None:
        raise Superseded
    return bool(stopped)


def stop(tx: Tx, work: Work) -> None:
    tx.execute("UPDATE inbox SET stopped = 1, due = 0 WHERE id = ?", work.id)
    tx.signal(WorkChanged(work.session))


def save_progress(tx: Tx, work: Work, progress: Progress) -> None:
    tx.execute("UPDATE inbox SET progress = ? WHERE id = ?", dump(progress), work.id)


def remove(tx: Tx, work: Work, now: float) -> None:
    tx.execute("DELETE FROM inbox WHERE id = ?", work.id)
    tx.execute("UPDATE sessions SET served = ? WHERE id = ?", now, work.session)


def keep_place(tx: Tx, command: Work) -> None:
    """Put the goal's step where `command` came, ahead of the messages that were sent after it."""
    tx.execute(
        "UPDATE inbox SET priority = ? WHERE session = ? AND urgent = 0 AND priority = ?"
        " AND (id < ? OR kind = 'goal')",
        *(FIRST, command.session, IN_ORDER, command.id),
    )


def drop_goal_steps(tx: Tx, session: str) -> None:
    """All but a turn that has begun, which is left to finish."""
    tx.execute(
        "DELETE FROM inbox WHERE session = ? AND (kind = 'judge' OR kind = 'goal' AND fence = 0)",
        session,
    )
    tx.signal(WorkChanged(session))


def waiting(tx: Tx, routes: Collection[str], now: float) -> tuple[int, float]:
    """How much work is due, and the age of the oldest."""
    row = tx.rows(
        "SELECT count(*) AS depth, min(CASE WHEN due > at THEN due ELSE at END) AS since"
        f" FROM inbox WHERE route IN ({marks([*routes])}) AND due <= ?",
        *routes,
        now,
    )[0]
    return row["depth"], now - (row["since"] or now)
