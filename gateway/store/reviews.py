"""Reviews that wait for an owner.

A review is a row of the inbox, in the urgent lane of its sender's session, that is due when it
expires. It has not started, so it closes no lane, and it is erased, backed up and moved like any
other work. A decision deletes that row and adds a `DecidedReview` in one transaction, so only the
first decision counts.
"""

import secrets

import msgspec

from gateway.store import approvals, inbox, sessions
from gateway.store.database import Tx
from gateway.store.review_types import HeldCall, Ruling
from gateway.store.sessions import Session
from gateway.store.work import DecidedReview, Review, tag_of

# Spelled as in the index of these rows, which a prepared statement would not use for a parameter.
IS_REVIEW = f"kind = '{tag_of(Review)}'"
_LETTERS = "bcdfghjkmnpqrstvwxz"  # which spell no word, and match no filter's pattern for digits


def new_id() -> str:
    """Return an id that is short enough to type."""
    return "".join(secrets.choice(_LETTERS) for _ in range(8))


def add(tx: Tx, session: Session, review: Review, now: float, due: float = 0) -> None:
    inbox.add(tx, session.id, session.route, review, now, urgent=True, due=due, turn=review.id)


def waiting(tx: Tx) -> list[Review]:
    """Return them all, oldest first."""
    return _select(tx, "1 = 1")


def find(tx: Tx, review_id: str) -> Review | None:
    return next(iter(_select(tx, "turn = ?", review_id)), None)


def of_session(tx: Tx, session: str) -> list[Review]:
    return _select(tx, "session = ?", session)


def count_for(tx: Tx, route: str, sender: str) -> int:
    """Count what one person has waiting, in all their chats."""
    sql = f"SELECT count(*) FROM inbox WHERE {IS_REVIEW} AND route = ? AND sender = ?"
    return int(tx.value(sql, route, sender))


def end(tx: Tx, review_id: str, ruling: Ruling, now: float) -> bool:
    """Hand the review to the work that carries out `ruling`. False if it had ended already."""
    this = f"FROM inbox WHERE {IS_REVIEW} AND turn = ?"
    if not (session_id := tx.value(f"SELECT session {this}", review_id)):
        return False
    session = sessions.lock(tx, session_id)
    if (review := find(tx, review_id)) is None:  # read again, now that nobody else can end it
        return False
    tx.execute(f"DELETE {this}", review_id)
    if review.task:
        approvals.answer_by_review(tx, review_id, approved=ruling.releases)
    decided = DecidedReview(review.creator, review, ruling)
    inbox.add(tx, session.id, session.route, decided, now, urgent=True)
    return True


def withdraw_turn(tx: Tx, session: Session, turn: str, now: float) -> None:
    """End what a turn left waiting, since the turn has been taken back."""
    for review in of_session(tx, session.id):
        if review.turn == turn:
            end(tx, review.id, Ruling("withdrawn"), now)


def withdraw_calls(tx: Tx, session: Session, now: float) -> None:
    """End the waiting calls of a conversation that is over. Those of tasks stay."""
    for review in of_session(tx, session.id):
        if isinstance(review.held, HeldCall) and not review.task:
            end(tx, review.id, Ruling("withdrawn"), now)


def _select(tx: Tx, where: str, *values: object) -> list[Review]:
    rows = tx.rows(f"SELECT item FROM inbox WHERE {IS_REVIEW} AND {where}", *values)
    found = (msgspec.json.decode(row["item"], type=Review) for row in rows)
    return sorted(found, key=lambda it: it.at)
