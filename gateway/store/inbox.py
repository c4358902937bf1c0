"""Work that was accepted and is not finished.

A session has two lanes, one for turns and an urgent one for commands such as /stop, and each of its
tasks has one more. A lane runs one row at a time, in order. `claims` hands rows to nodes as
`claim_order` sorts them, and `parking` sets them aside to wait.
"""

from collections.abc import Collection

import msgspec

from gateway.store import sessions
from gateway.store.database import Row, Tx, dump, marks
from gateway.store.signals import WorkChanged
from gateway.store.work import (
    Command,
    GoalJudgement,
    GoalStep,
    Item,
    Progress,
    Review,
    UserMessage,
    Work,
    tag_of,
)

PUT_BACK, FIRST, IN_ORDER, LAST = -1, 0, 1, 2  # priorities within a lane
LANE_ORDER = "ORDER BY fence = 0, priority, id"
TURNS_LANE = "session = ? AND urgent = 0 AND task = ''"


def from_row(row: Row) -> Work:
    decoded = {name: msgspec.json.decode(row[name] or "null") for name in ("item", "progress")}
    return msgspec.convert(row | decoded, Work, strict=False)


def add(
    tx: Tx,
    session: str,
    route: str,
    item: Item,
    now: float,
    *,
    urgent: bool = False,
    priority: int = IN_ORDER,
    due: float = 0,
    overtakes: bool = False,
    turn: str = "",
    task: str = "",
) -> None:
    """Queue work. With `overtakes`, it keeps its place unless that is behind a wait for a model."""
    waits = f"SELECT 1 FROM inbox WHERE {TURNS_LANE} AND waiting_since IS NOT NULL AND fence > 0"
    urgent = urgent or (overtakes and bool(tx.value(waits, session)))
    tx.execute(
        "INSERT INTO inbox (turn, session, route, kind, item, sender, urgent, overtakes, task,"
        " priority, at, due, ready_at) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?,"
        " coalesce((SELECT served FROM sessions WHERE id = ? AND served < ?), ?))",
        *(turn or sessions.new_id(), session, route, tag_of(type(item)), dump(item)),
        *(item.author.sender, urgent, overtakes, task, priority, now, due, session, now, now),
    )
    tx.signal(WorkChanged(session))


def put_back(tx: Tx, work: Work, *, due: float = 0) -> None:
    """Return claimed work to the front of the turns' lane, as though it had never started.

    It becomes a new row, since the fence of the old one must never fall.
    """
    tx.execute(
        "INSERT INTO inbox (turn, session, route, kind, item, sender, at, waiting_since, urgent,"
        " priority, due) SELECT turn, session, route, kind, item, sender, at, waiting_since, 0,"
        f" {PUT_BACK}, ? FROM inbox WHERE id = ?",
        *(due, work.id),
    )
    tx.execute("DELETE FROM inbox WHERE id = ?", work.id)
    reopen(tx, work.session)


def reopen(tx: Tx, session: str) -> None:
    """Put a locked session's waiting work back in line. Whoever deletes started work must."""
    served = "(SELECT served FROM sessions WHERE id = ?)"
    waiting = "session = ? AND node IS NULL"
    if tx.execute(f"UPDATE inbox SET ready_at = {served} WHERE {waiting}", session, session):
        tx.signal(WorkChanged(session))


def lane(tx: Tx, session: str, *, urgent: bool = False, limit: int = 100) -> list[Work]:
    """Return the lane's work in the order that it will run, beginning with what has started."""
    sql = f"SELECT * FROM inbox WHERE session = ? AND urgent = ? AND task = '' {LANE_ORDER} LIMIT ?"
    return [from_row(row) for row in tx.rows(sql, session, urgent, limit)]


def of_kind(tx: Tx, session: str, kind: type[Item]) -> list[Work]:
    sql = f"SELECT * FROM inbox WHERE session = ? AND kind = ? {LANE_ORDER}"
    return [from_row(row) for row in tx.rows(sql, session, tag_of(kind))]


def mentioning(tx: Tx, session: str, message_id: str) -> list[Work]:
    """Return the work that may hold this message, without decoding all the rest."""
    sql = "SELECT * FROM inbox WHERE session = ? AND item LIKE ?"
    return [from_row(row) for row in tx.rows(sql, session, f"%{message_id}%")]


def newest(tx: Tx, session: str) -> Work | None:
    """Return what joined the turns' lane last."""
    sql = f"SELECT * FROM inbox WHERE {TURNS_LANE} ORDER BY id DESC LIMIT 1"
    row = tx.row(sql, session)
    return from_row(row) if row else None


def commands_before(tx: Tx, command: Work) -> tuple[str, ...]:
    """Return the turn ids of the waiting commands that were sent before the urgent `command`.

    One that was put back has a newer id, but it has been through the urgent lane already.
    """
    sql = "SELECT turn FROM inbox WHERE session = ? AND kind = ? AND (id < ? OR priority = ?)"
    rows = tx.rows(sql, command.session, tag_of(Command), command.id, PUT_BACK)
    return tuple(row["turn"] for row in rows)


def is_followed_up(tx: Tx, work: Work) -> bool:
    """Tell whether its author has sent another message that is waiting."""
    sql = "SELECT 1 FROM inbox WHERE session = ? AND kind = ? AND sender = ? AND id <> ? LIMIT 1"
    return bool(tx.value(sql, work.session, tag_of(UserMessage), work.item.author.sender, work.id))


def is_someone_waiting(tx: Tx, session: str) -> bool:
    """Tell whether a message or a command waits in the turns' lane."""
    sql = f"SELECT 1 FROM inbox WHERE {TURNS_LANE} AND fence = 0 AND kind IN (?, ?) LIMIT 1"
    return bool(tx.value(sql, session, tag_of(UserMessage), tag_of(Command)))


def first_turn(tx: Tx, session: str) -> str:
    """Return the id of the work at the head of the turns' lane, or "" if that is empty."""
    sql = f"SELECT turn FROM inbox WHERE {TURNS_LANE} {LANE_ORDER} LIMIT 1"
    return tx.value(sql, session) or ""


def holds(tx: Tx, session: str, turn: str) -> bool:
    """Tell whether the work of this id is still to be finished."""
    return bool(tx.value("SELECT 1 FROM inbox WHERE session = ? AND turn = ?", session, turn))


def depth(tx: Tx, session: str, *, urgent: bool = False) -> int:
    """Count the lane's work. Reviews are left out, as they have a limit of their own."""
    sql = "SELECT count(*) FROM inbox WHERE session = ? AND urgent = ? AND task = '' AND kind <> ?"
    return int(tx.value(sql, session, urgent, tag_of(Review)))


def has_work(tx: Tx, session: str) -> bool:
    """Tell whether more is to come without an owner's decision, tasks aside."""
    sql = "SELECT 1 FROM inbox WHERE session = ? AND task = '' AND (kind <> ? OR due = 0) LIMIT 1"
    return bool(tx.value(sql, session, tag_of(Review)))


def end_gathering(tx: Tx, session: str) -> Work | None:
    """Release the message that was waiting for its other parts, if there is one."""
    row = tx.row(
        "UPDATE inbox SET due = 0 WHERE session = ? AND urgent = 0 AND kind = ?"
        " AND due > 0 AND fence = 0 RETURNING *",
        *(session, tag_of(UserMessage)),
    )
    return from_row(row) if row else None


def rewrite(tx: Tx, work: Work, item: Item, due: float = 0) -> None:
    """Replace the newest work of a lane, which must have committed nothing.

    It becomes a new row. So a worker that has it loses it, and a turn that has just read it as
    steering does not remove what it has not read.
    """
    tx.execute(
        "INSERT INTO inbox (turn, session, route, kind, sender, at, waiting_since, urgent,"
        " priority, ready_at, item, due) SELECT turn, session, route, kind, sender, at,"
        " waiting_since, urgent, priority, ready_at, ?, ? FROM inbox WHERE id = ?",
        *(dump(item), float(due), work.id),
    )
    tx.execute("DELETE FROM inbox WHERE id = ?", work.id)
    tx.signal(WorkChanged(work.session))


def correct(tx: Tx, work: Work, item: Item) -> None:
    """Change the item of work that has not started, and nothing else."""
    tx.execute("UPDATE inbox SET item = ? WHERE id = ?", dump(item), work.id)


def stop(tx: Tx, work: Work) -> None:
    """Ask the work to end. Its own handler ends it, here or on another node."""
    tx.execute("UPDATE inbox SET stopped = 1, due = 0 WHERE id = ?", work.id)
    tx.signal(WorkChanged(work.session))


def save_progress(tx: Tx, work: Work, progress: Progress) -> None:
    tx.execute("UPDATE inbox SET progress = ? WHERE id = ?", dump(progress), work.id)


def remove(tx: Tx, work: Work, now: float) -> None:
    tx.execute("DELETE FROM inbox WHERE id = ?", work.id)
    tx.execute("UPDATE sessions SET served = ? WHERE id = ?", now, work.session)
    reopen(tx, work.session)


def keep_goal_in_place(tx: Tx, command: Work) -> None:
    """Put the goal's step where `command` came, ahead of the messages that were sent after it."""
    tx.execute(
        "UPDATE inbox SET priority = ? WHERE session = ? AND urgent = 0 AND priority = ?"
        " AND (id < ? OR kind = ?)",
        *(FIRST, command.session, IN_ORDER, command.id, tag_of(GoalStep)),
    )


def drop_goal_steps(tx: Tx, session: str) -> None:
    """Remove the goal's next step. A turn that has begun is left to finish."""
    tx.execute(
        "DELETE FROM inbox WHERE session = ? AND (kind = ? OR kind = ? AND fence = 0)",
        *(session, tag_of(GoalJudgement), tag_of(GoalStep)),
    )
    reopen(tx, session)
    tx.signal(WorkChanged(session))


def backlog(tx: Tx, routes: Collection[str], now: float) -> tuple[int, float]:
    """Return how much work is due, and the age of the oldest."""
    row = tx.rows(
        "SELECT count(*) AS depth, min(CASE WHEN due > at THEN due ELSE at END) AS since"
        f" FROM inbox WHERE route IN ({marks(routes)}) AND due <= ?",
        *routes,
        now,
    )[0]
    return row["depth"], now - (row["since"] or now)
