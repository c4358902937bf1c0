"""Which nodes are alive, and which of them holds each platform."""

from collections.abc import Collection

from gateway.store.database import Superseded, Tx
from gateway.store.signals import EVERY_SESSION, WorkChanged

ALIVE = "SELECT id FROM nodes WHERE expires > {now}"


def renew(tx: Tx, node: str, seat: str, hooks: str, seconds: float) -> None:
    """Extend a node's lease.

    Only one process at a time can hold `seat`, so an earlier node in it is known to be dead.
    """
    tx.execute("DELETE FROM nodes WHERE seat = ? AND id <> ?", seat, node)
    tx.execute(
        "INSERT INTO nodes VALUES (?, ?, ?, {now} + ?)"
        " ON CONFLICT (id) DO UPDATE SET hooks = excluded.hooks, expires = excluded.expires",
        *(node, seat, hooks, seconds),
    )


def hold(tx: Tx, node: str, routes: Collection[str]) -> dict[str, int]:
    """Take those of `routes` that no living node holds. Return the fence of each that is ours."""
    holder = "SELECT node FROM holders WHERE route = ?"
    for route in sorted(routes):
        if is_alive(tx, tx.value(holder, route)):
            continue  # without a lock, so that a node which freezes here holds up no other
        tx.execute("INSERT INTO holders VALUES (?, '', 0) ON CONFLICT DO NOTHING", route)
        if not is_alive(tx, tx.value(holder + " {lock}", route)):
            take = "UPDATE holders SET node = ?, fence = fence + 1 WHERE route = ?"
            tx.execute(take, node, route)
    ours = tx.rows("SELECT route, fence FROM holders WHERE node = ? ORDER BY route {share}", node)
    return {row["route"]: row["fence"] for row in ours}


def resign(tx: Tx, node: str, route: str) -> None:
    tx.execute("UPDATE holders SET node = '' WHERE route = ? AND node = ?", route, node)


def is_alive(tx: Tx, node: str) -> bool:
    return bool(tx.value(f"{ALIVE} AND id = ?", node))


def is_held(tx: Tx, route: str) -> bool:
    return is_alive(tx, tx.value("SELECT node FROM holders WHERE route = ?", route))


def check_held(tx: Tx, route: str, fence: int) -> None:
    """Raise `Superseded` unless the route is still ours. It then stays so until `tx` ends."""
    if tx.value("SELECT fence FROM holders WHERE route = ? {share}", route) != fence:
        raise Superseded


def with_other_hooks(tx: Tx, hooks: str) -> list[str]:
    return [row["id"] for row in tx.rows(f"{ALIVE} AND hooks <> ? ORDER BY id", hooks)]


def leave(tx: Tx, node: str) -> None:
    """Give up this node's work, which does not count as a crash, and free its platforms."""
    tx.execute("UPDATE inbox SET node = NULL, fence = fence + 1 WHERE node = ?", node)
    tx.execute("DELETE FROM nodes WHERE id = ?", node)
    tx.signal(WorkChanged(EVERY_SESSION))
