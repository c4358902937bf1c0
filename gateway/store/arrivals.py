"""Which of a platform's messages have been seen, and how far each of its chats has been read."""

from adapters.types import Inbound
from gateway.store.database import Tx


def first_sight(tx: Tx, route: str, inbound: Inbound, now: float) -> bool:
    """Record the message and its cursor. False if the platform has delivered it before."""
    seen = "INSERT INTO seen VALUES (?, ?) ON CONFLICT DO NOTHING"
    if not tx.execute(seen, f"{route}:{inbound.id}", now):
        return False
    if inbound.cursor:
        move_cursor(tx, route, *inbound.cursor, now)
    return True


def move_cursor(tx: Tx, route: str, name: str, value: str, now: float) -> None:
    tx.execute(
        "INSERT INTO cursors VALUES (?, ?, ?, ?, ?)"
        " ON CONFLICT (id) DO UPDATE SET value = excluded.value, at = excluded.at",
        *(f"{route}:{name}", route, name, value, now),
    )


def was_seen(tx: Tx, route: str, inbound: Inbound) -> bool:
    return bool(tx.value("SELECT 1 FROM seen WHERE id = ?", f"{route}:{inbound.id}"))


def cursors(tx: Tx, route: str) -> dict[str, str]:
    rows = tx.rows("SELECT name, value FROM cursors WHERE route = ? ORDER BY at DESC", route)
    return {row["name"]: row["value"] for row in rows}
