"""Ends a person's work without a trace, and deletes their turns. The session must be locked."""

from collections.abc import Collection

from adapters.types import TurnEnd
from gateway.store import edits, goals, history, inbox, outbox
from gateway.store.database import Tx, marks
from gateway.store.outbox import OutboxMessage, SendOptions
from gateway.store.sessions import Session, new_id, person
from gateway.store.signals import OutboxChanged, TurnIdle, WorkChanged
from gateway.store.work import DecidedReview, Review

WITHDRAWN = "That was withdrawn, as its sender's data was erased."
_TURN_CHARS = 16  # with which the key of a turn's message begins


def withdraw(tx: Tx, session: Session, senders: Collection[str], now: float) -> None:
    """Delete what these senders have under way or planned. A running turn can commit no more."""
    listed = marks(senders)
    tx.execute(
        f"DELETE FROM jobs WHERE session = ? AND person IN ({listed})",
        *(session.id, *(person(session.route, it) for it in senders)),
    )
    if session.goal and goals.creator_of(session.goal).sender in senders:
        goals.drop_goal(tx, session)
    theirs = f"session = ? AND sender IN ({listed})"
    _unsend(tx, theirs, session.id, *senders)
    rows = tx.rows(f"DELETE FROM inbox WHERE {theirs} RETURNING *", session.id, *senders)
    inbox.reopen(tx, session.id)
    for work in map(inbox.from_row, rows):
        delete_turn(tx, session, work.turn)
        tx.signal(TurnIdle(session.route, session.place.chat, work.turn))
        review = work.item.review if isinstance(work.item, DecidedReview) else work.item
        if isinstance(review, Review) and (request := review.posted):
            taken_back = OutboxMessage(f"review-{review.id}", None, SendOptions(request.place))
            outbox.post(tx, request.route, "", taken_back, now)
    if rows and session.route != session.platform:  # a local reader is waiting for the end
        end = SendOptions(session.place, end=TurnEnd(error=WITHDRAWN))
        outbox.post(tx, session.route, "", OutboxMessage(new_id(), None, end), now)
    edits.forget_all_by(tx, session, senders)
    tx.signal(WorkChanged(session.id))


def delete_turn(tx: Tx, session: Session, turn: str) -> None:
    """Delete a turn of theirs, but not the summary, copies and talk that history got with it."""
    of_task = f"live IN ({history.TASK_LIVE}, {history.TASK_PAST})"
    tx.execute(f"DELETE FROM messages WHERE turn = ? AND (original = 1 OR {of_task})", turn)
    _unsend(tx, f"session = ? AND substr(key, 1, {_TURN_CHARS}) = ?", session.id, turn)
    for table in ("approvals", "audit", "transcript"):
        tx.execute(f"DELETE FROM {table} WHERE turn = ?", turn)
    tx.execute("DELETE FROM turns WHERE id = ?", turn)


def _unsend(tx: Tx, where: str, *values: object) -> None:
    for row in tx.rows(f"DELETE FROM outbox WHERE {where} RETURNING route, chat, key", *values):
        tx.execute("DELETE FROM outbox_files WHERE key = ?", row["key"])
        tx.signal(OutboxChanged(row["route"], row["chat"]))
