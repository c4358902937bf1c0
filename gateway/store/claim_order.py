"""The order in which waiting work gets a node. Reading it costs the same however much waits.

Rows without a node stand in three lines, which are ranges of the index `inbox_in_line`: urgent
work, turns, and guests' turns. A row's place is when its session was last served or, if that is
later, when the row is due. So parked work lies beyond the present, and is never read.

A claim sorts each row that it cannot take out of the next claim's way. A guest's goes to the
guests' line. One that is behind started work gets a place in the future, and `inbox.reopen` brings
it back.
"""

from collections import Counter
from collections.abc import Collection

from gateway.store import leases
from gateway.store.database import Row, Tx, marks

URGENT, TURNS, GUESTS = (1, 0), (0, 0), (0, 1)  # each line's values of `urgent` and `guest`
RECHECK_SECONDS = 60  # of a row behind running work, should nothing bring it back
_PLACE = "CASE WHEN due > ready_at THEN due ELSE ready_at END"  # spelled as in the index
_COLUMNS = f"id, session, route, sender, urgent, task, guest, node, crashes, {_PLACE} AS place"
_IS_BEHIND = (
    "fence = 0 AND EXISTS (SELECT 1 FROM inbox p WHERE p.session = i.session"
    " AND p.urgent = i.urgent AND p.task = i.task AND p.fence > 0)"
)


def front(
    tx: Tx, node: str, routes: Collection[str], now: float, length: int, *, with_tasks: bool
) -> list[Row]:
    """Return the first `length` rows of each line, and the taken rows that a claim must know of.

    Those are this node's, all urgent ones, and those of dead nodes, which are `orphaned`. A
    waiting row is `behind` if other work of its lane has started.
    """
    ours, orphaned = f"route IN ({marks(routes)})", f"node NOT IN ({leases.ALIVE})"
    parts = [
        f"SELECT {_COLUMNS}, {orphaned} AS orphaned, FALSE AS behind FROM inbox"
        f" WHERE node IS NOT NULL AND {ours} AND (node = ? OR urgent = 1 OR {orphaned})"
    ]
    for urgent, guest in (URGENT, TURNS, GUESTS):
        kinds = "" if with_tasks or urgent else "AND task = ''"
        parts.append(
            f"SELECT * FROM (SELECT {_COLUMNS}, FALSE AS orphaned, {_IS_BEHIND} AS behind"
            f" FROM inbox i WHERE node IS NULL AND urgent = {urgent} AND guest = {guest} {kinds}"
            f" AND {ours} AND {_PLACE} <= ? ORDER BY {_PLACE}, id LIMIT ?) AS line"
        )
    return tx.rows(" UNION ALL ".join(parts), *routes, node, *(*routes, float(now), length) * 3)


def cut_lines(rows: list[Row], length: int) -> list[tuple[int, int]]:
    """Return the lines that may go on past the `length` rows that `front` has read of each."""
    read = Counter((it["urgent"], it["guest"]) for it in rows if it["node"] is None)
    return [line for line, count in read.items() if count == length]


def set_aside(tx: Tx, session: str, urgent: int, task: str, now: float) -> bool:
    """Take the rows behind a lane's started work out of the line, and tell whether any left it."""
    if not tx.value("SELECT 1 FROM sessions WHERE id = ? {lock_or_skip}", session):
        return False
    lane, values = "session = ? AND urgent = ? AND task = ?", (session, urgent, task)
    due = tx.value(f"SELECT max(due) FROM inbox WHERE {lane} AND fence > 0", *values)
    if due is None:  # it has ended meanwhile
        return False
    until = float(max(due, now + RECHECK_SECONDS))
    sql = f"UPDATE inbox SET ready_at = ? WHERE {lane} AND fence = 0"
    return bool(tx.execute(sql, until, *values))


def move_to_guests(tx: Tx, rows: list[int]) -> bool:
    """Put rows in the guests' line, and tell whether any has moved."""
    free = f"SELECT id FROM inbox WHERE id IN ({marks(rows)}) {{lock_or_skip}}"
    return bool(rows and tx.execute(f"UPDATE inbox SET guest = 1 WHERE id IN ({free})", *rows))
