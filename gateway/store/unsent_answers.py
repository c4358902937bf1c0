"""The model's words and files that still wait in the outbox, and how /stop ends them.

A stopped row is marked and not deleted. Only the node that holds the route knows what is on show
at this moment, and it still has to correct or withdraw the row's preview.
"""

from msgspec import Struct

from gateway.store import outbox
from gateway.store.database import Tx
from gateway.store.sessions import Session
from gateway.store.signals import OutboxChanged

_OF_SESSION = "route = ? AND chat = ? AND session = ?"


class Unsent(Struct, frozen=True):
    """An outbox row, and how far its delivery has come."""

    id: int
    turn: str
    sender: str
    at: float
    is_file: bool
    shown: int  # messages, of which a call under way may be about to add one
    planned: int  # messages in all, which is an estimate until its delivery has begun


def of_session(tx: Tx, session: Session, message_length: int | None) -> list[Unsent]:
    """Return the rows that can be stopped, oldest first. Notices and progress cannot."""
    rows = tx.rows(
        "SELECT id, turn, sender, at, key, length(text) AS chars, length(file) AS bytes"
        f" FROM outbox WHERE {_OF_SESSION} AND max_messages IS NULL"
        " AND (surface NOT IN ('', 'notice', 'progress') OR file IS NOT NULL) ORDER BY id",
        *_of_session(session),
    )
    found = []
    for row in rows:
        sent, is_file = outbox.sent_messages(tx, row["key"]), row["bytes"] is not None
        estimate = -(-row["chars"] // message_length) if message_length and not is_file else 1
        planned = sent.planned or estimate
        shown = min(len(sent.messages), planned)
        found.append(
            Unsent(row["id"], row["turn"], row["sender"], row["at"], is_file, shown, planned)
        )
    return found


def cut(tx: Tx, session: Session, row: Unsent, max_messages: int) -> None:
    """Let a row send no message past its first `max_messages`. A file is dropped unread."""
    if row.is_file:
        outbox.drop_file(tx, row.id)
    tx.execute("UPDATE outbox SET max_messages = ?, ahead = 1 WHERE id = ?", max_messages, row.id)
    tx.signal(OutboxChanged(session.route, outbox.queue_of(session.place)))


def move_ahead(tx: Tx, session: Session, sender: str, rank: int = outbox.AHEAD) -> None:
    """Put one person's rows, in their order, ahead of the other people's in the chat."""
    sql = f"UPDATE outbox SET ahead = ? WHERE {_OF_SESSION} AND sender IN (?, '') AND ahead < ?"
    if tx.execute(sql, rank, *_of_session(session), sender, rank):
        tx.signal(OutboxChanged(session.route, outbox.queue_of(session.place)))


def record(tx: Tx, session: Session, turn: str, note: str) -> None:
    """Mark a turn as stopped, and end its answer in history with a note for the model.

    The note is no message of its own, which could come between a later call and its result. If
    the answer has gone into a summary, the model's newest message gets the note as well.
    """
    tx.execute("UPDATE turns SET outcome = 'stopped' WHERE id = ? AND outcome = 'answered'", turn)
    add = (
        "UPDATE messages SET text = text || ? WHERE id ="
        " (SELECT max(id) FROM messages WHERE session = ? AND role = 'assistant' AND {})"
        " RETURNING live"
    )
    text = f"\n\n{note}"
    is_live = tx.value(add.format("turn = ? AND original = 1"), text, session.id, turn)
    left_behind = "SELECT 1 FROM turns WHERE id = ? AND (conversation <> ? OR outcome = 'undone')"
    if is_live == 0 and not tx.value(left_behind, turn, session.conversation):
        tx.value(add.format("live = 1"), text, session.id)


def accepted_at(tx: Tx, work_id: int) -> float:
    """Return when a piece of work entered the inbox, on the clock that dates outbox rows."""
    return float(tx.value("SELECT at FROM inbox WHERE id = ?", work_id))


def _of_session(session: Session) -> tuple[str, str, str]:
    return session.route, outbox.queue_of(session.place), session.id
