"""Edits that came after their message's turn had begun. Each waits for the session's next turn.

Only the newest edit of a message is kept. It stays until a turn's record shows that the model has
had it, so a turn that crashes or is refused does not use it up.
"""

from collections.abc import Collection, Iterator

import msgspec

from adapters.types import Inbound
from gateway.store.database import Tx, dump
from gateway.store.sessions import Session

CLOCK_SKEW = 3600  # seconds by which the platform's clock may be ahead of ours


def put(tx: Tx, session: Session, edit: Inbound, now: float) -> None:
    tx.execute(
        "INSERT INTO edits VALUES (?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE"
        " SET conversation = excluded.conversation, inbound = excluded.inbound, at = excluded.at",
        *(_key(session, edit), session.id, session.conversation, dump(edit), now),
    )


def pending(tx: Tx, session: Session) -> list[Inbound]:
    """Return the edits of the present conversation, oldest first, and forget any others."""
    ended = "DELETE FROM edits WHERE session = ? AND conversation <> ?"
    rows = tx.rows("SELECT * FROM edits WHERE session = ? ORDER BY at, id", session.id)
    current = [row for row in rows if row["conversation"] == session.conversation]
    if len(current) < len(rows):
        tx.execute(ended, session.id, session.conversation)
    return [msgspec.json.decode(row["inbound"], type=Inbound) for row in current]


def forget(tx: Tx, session: Session, edit: Inbound) -> None:
    """Remove this edit, but not a newer one that has just taken its place."""
    tx.execute("DELETE FROM edits WHERE id = ? AND inbound = ?", _key(session, edit), dump(edit))


def forget_all_by(tx: Tx, session: Session, senders: Collection[str]) -> None:
    for edit in pending(tx, session):
        if edit.sender in senders:
            forget(tx, session, edit)


def recorded(tx: Tx, session: Session, edit: Inbound) -> Iterator[tuple[list[Inbound], bool]]:
    """Yield what was sent in each turn that may hold the edited message, newest turn first.

    With it comes whether the turn still stands, being neither undone nor left behind by /new.
    """
    for row in tx.rows(
        "SELECT inbound, steered, conversation, outcome FROM turns WHERE session = ? AND at > ?"
        " AND inbound || steered LIKE ? ORDER BY at DESC",
        *(session.id, edit.at - CLOCK_SKEW, f"%{edit.corrects}%"),
    ):
        asked = msgspec.json.decode(row["inbound"], type=Inbound)
        steered = msgspec.json.decode(row["steered"], type=list[Inbound])
        stands = row["conversation"] == session.conversation and row["outcome"] != "undone"
        yield steered if row["outcome"] == "refused" else [asked, *steered], stands


def _key(session: Session, edit: Inbound) -> str:
    return f"{session.id}:{edit.corrects}"
