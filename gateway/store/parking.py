"""Work that waits for a person, a time, a task or a model, and holds no worker meanwhile.

A parked row has started, has no node, and is due in the future. It keeps its lane closed, so that
what was sent after it is still answered after it. Waking it is making it due.
"""

from collections.abc import Collection

from gateway.store.database import Tx, marks
from gateway.store.sessions import Session
from gateway.store.signals import WorkChanged
from gateway.store.work import Work


def park(tx: Tx, work: Work, until: float) -> None:
    """Set work aside until then. If it has been stopped it stays due, for its handler to end."""
    sql = "UPDATE inbox SET node = NULL, due = CASE WHEN stopped = 1 THEN 0 ELSE ? END WHERE id = ?"
    tx.execute(sql, float(until), work.id)
    tx.signal(WorkChanged(work.session))


def wake(tx: Tx, session: str) -> None:
    """Make the session's started turn due, and any work of it that waits for a model.

    A turn that is running is included, so that this waits for a commit that is parking it.
    """
    waiting = "urgent = 0 AND (fence > 0 OR waiting_since IS NOT NULL)"
    tx.execute(f"UPDATE inbox SET due = 0 WHERE session = ? AND {waiting}", session)
    tx.signal(WorkChanged(session))


def wake_turn(tx: Tx, session: str, turn: str) -> None:
    """Have one parked turn look again at what it waits for, unless that is a model.

    The session must be locked, so that this comes before or after a commit that parks the turn.
    """
    parked = "session = ? AND turn = ? AND fence > 0 AND due > 0 AND waiting_since IS NULL"
    if tx.execute(f"UPDATE inbox SET due = 0 WHERE {parked}", session, turn):
        tx.signal(WorkChanged(session))


def begin_model_wait(tx: Tx, work: Work, since: float) -> None:
    tx.execute("UPDATE inbox SET waiting_since = ? WHERE id = ?", since, work.id)


def let_commands_overtake(tx: Tx, work: Work) -> None:
    """Move the commands that need not wait for a model from behind `work` into the urgent lane."""
    behind = "session = ? AND task = ? AND overtakes = 1"
    sql = f"UPDATE inbox SET urgent = 1, guest = 0, ready_at = 0 WHERE {behind}"
    tx.execute(sql, work.session, work.task)


def end_model_wait(tx: Tx, work: Work, now: float) -> None:
    """Clear the wait of the work that is queued behind `work`, whose model has responded."""
    sql = "UPDATE inbox SET waiting_since = NULL WHERE session = ? AND task = ? AND due <= ?"
    tx.execute(sql, work.session, work.task, now)


def pass_on_model_wait(tx: Tx, work: Work, now: float) -> None:
    """Mark the work behind `work` as waiting too, if `work` leaves before its model is back."""
    if (since := tx.value("SELECT waiting_since FROM inbox WHERE id = ?", work.id)) is None:
        return
    tx.execute(
        "UPDATE inbox SET waiting_since = CASE WHEN at > ? THEN at ELSE ? END WHERE session = ?"
        " AND urgent = 0 AND task = ? AND due <= ? AND waiting_since IS NULL",
        *(since, since, work.session, work.task, now),
    )


def chat_waits_for_model(tx: Tx, session: Session) -> bool:
    """Tell whether anyone's work in this session's chat waits for a model."""
    return bool(
        tx.value(
            "SELECT 1 FROM sessions s JOIN inbox i ON i.session = s.id WHERE s.route = ?"
            " AND s.chat = ? AND s.thread = ? AND i.waiting_since IS NOT NULL LIMIT 1",
            *(session.route, session.place.chat, session.place.thread),
        )
    )


def model_waits(tx: Tx, routes: Collection[str], now: float) -> tuple[int, float]:
    """Return how many sessions wait for a model, and for how long the first of them has."""
    row = tx.rows(
        "SELECT count(DISTINCT session) AS sessions, min(waiting_since) AS since FROM inbox"
        f" WHERE waiting_since IS NOT NULL AND route IN ({marks(routes)})",
        *routes,
    )[0]
    return row["sessions"], now - (row["since"] or now)
