"""Ends all that is under way or planned in a blocked person's name, without a word to them.

Work that has not started is deleted. Work that has is stopped, so that its own handler closes its
calls, questions and history, and each of its later commits is followed by `end_in_session`. Other
members of a shared session keep what is theirs.
"""

from collections.abc import Collection, Sequence

from gateway.store import edits, goals, inbox, outbox, reviews, sessions, unsent_answers
from gateway.store.database import Tx, marks
from gateway.store.review_types import Ruling
from gateway.store.sessions import Session
from gateway.store.signals import OutboxChanged, WorkChanged
from gateway.store.work import DecidedReview, Review

BATCH = 500
NOT_DELIVERED = "[This answer was not delivered whole.]"


def end_work(tx: Tx, route: str, senders: Sequence[str], now: float) -> None:
    """End these senders' work, goals, jobs, tasks, reviews and unsent answers in every chat."""
    for start in range(0, len(senders), BATCH):
        batch = senders[start : start + BATCH]
        people, listed = [sessions.person(route, it) for it in batch], f"IN ({marks(batch)})"
        theirs = f"route = ? AND sender {listed}"
        busy = tx.rows(
            f"SELECT session FROM inbox WHERE {theirs}"
            f" UNION SELECT session FROM outbox WHERE {theirs}"
            f" UNION SELECT session FROM jobs WHERE person {listed}"
            " UNION SELECT id FROM sessions WHERE route = ? AND goal IS NOT NULL"
            f" AND (member = '' OR member {listed})",
            *(route, *batch, route, *batch, *people, route, *batch),
        )
        for session_id in sorted(row["session"] for row in busy):
            if session := sessions.lock_if_there(tx, session_id):
                end_in_session(tx, session, set(batch), now)
        tx.execute(f"DELETE FROM pairing_codes WHERE id {listed}", *people)
        tx.execute(f"DELETE FROM group_talk WHERE {theirs}", route, *batch)


def end_in_session(tx: Tx, session: Session, senders: Collection[str], now: float) -> None:
    """End what these senders have in one session, which must be locked, and all their jobs."""
    people = [sessions.person(session.route, it) for it in senders]
    tx.execute(f"DELETE FROM jobs WHERE person IN ({marks(people)})", *people)
    if session.goal and goals.creator_of(session.goal).sender in senders:
        goals.drop_goal(tx, session)
    for row in tx.rows("SELECT * FROM inbox WHERE session = ?", session.id):
        if row["sender"] not in senders:
            continue
        match (work := inbox.from_row(row)).item:
            case Review(id=review_id):
                reviews.end(tx, review_id, Ruling("withdrawn"), now)
            case DecidedReview():  # it is refused, and takes the buttons off the owners' request
                pass
            case _ if work.started:
                inbox.stop(tx, work)
            case _:
                inbox.remove(tx, work, now)
                tx.signal(WorkChanged(session.id))
    edits.forget_all_by(tx, session, senders)
    _withhold(tx, session, senders)


def _withhold(tx: Tx, session: Session, senders: Collection[str]) -> None:
    """Send no further message. What is on show stays, and a preview of it is still corrected."""
    answers = [it for it in unsent_answers.of_session(tx, session, None) if it.sender in senders]
    for answer in answers:
        unsent_answers.cut(tx, session, answer, 0)
    for turn in {it.turn for it in answers}:
        unsent_answers.record(tx, session, turn, NOT_DELIVERED)
    queue = outbox.queue_of(session.place)
    if tx.execute(
        "UPDATE outbox SET max_messages = 0, ahead = 1 WHERE route = ? AND chat = ? AND session = ?"
        f" AND max_messages IS NULL AND sender IN ({marks(senders)})",
        *(session.route, queue, session.id, *senders),
    ):
        tx.signal(OutboxChanged(session.route, queue))
