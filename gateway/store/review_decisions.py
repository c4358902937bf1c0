"""What a chat command, the console and `sluice review` share: listing reviews and deciding them.

The console and the command line also get the calls that wait for approval in a chat.
"""

from collections.abc import Collection

from gateway.store import approvals, outbox, reviews, sessions
from gateway.store.approvals import Approval
from gateway.store.database import Row, Tx
from gateway.store.reports import Exact
from gateway.store.review_types import HeldCall, Ruling
from gateway.store.work import Review
from hooks.filters import REDACTED

NO_EDITING_CALLS = "A call cannot be edited. Approve it or reject it."


class CannotDecide(Exception):
    """Says why a decision was not taken. Nothing has changed."""


def is_awaited(tx: Tx) -> bool:
    """Tell whether anything waits for an owner."""
    held = f"SELECT 1 FROM inbox WHERE {reviews.IS_REVIEW}"
    return bool(tx.value(f"{held} UNION ALL SELECT 1 FROM approvals LIMIT 1"))


def listing(tx: Tx, now: float, credentials: Collection[str]) -> list[Row]:
    """Describe all that waits. Of a call's text, only Sluice's own `credentials` are hidden."""
    rows = [_review_row(it, credentials) for it in reviews.waiting(tx) if it.expires > now]
    return [*rows, *(_approval_row(tx, it) for it in approvals.unanswered(tx, now))]


def open_review(tx: Tx, review_id: str, now: float) -> Review:
    """Return a review that can still be decided, or raise `CannotDecide`."""
    review = reviews.find(tx, review_id)
    if review is None or review.expires <= now:
        raise _gone()
    return review


def decide(tx: Tx, review_id: str, ruling: Ruling, now: float, max_chars: int) -> None:
    """Record an owner's decision, if it is the first. `max_chars` limits an edit."""
    if approval := next((it for it in approvals.unanswered(tx, now) if it.id == review_id), None):
        _answer(tx, approval, ruling, now)
        return
    review = open_review(tx, review_id, now)
    if ruling.verdict == "edited":
        if isinstance(review.held, HeldCall):
            raise CannotDecide(NO_EDITING_CALLS)
        if not any(map(str.isprintable, ruling.text.replace(" ", ""))):
            raise CannotDecide("The edited text is empty. To send nothing, reject it.")
        if len(ruling.text) > max_chars:
            raise CannotDecide(f"That text is too long: the limit is {max_chars:,} characters.")
    if not reviews.end(tx, review_id, ruling, now):
        raise _gone()


def _answer(tx: Tx, approval: Approval, ruling: Ruling, now: float) -> None:
    if ruling.verdict == "edited":
        raise CannotDecide(NO_EDITING_CALLS)
    session = sessions.lock(tx, approval.session)
    if not approvals.answer(tx, approval, "once" if ruling.releases else "deny"):
        raise _gone()
    outbox.post_notice(tx, session, f"The call was {ruling}.", now)


def _gone() -> CannotDecide:
    return CannotDecide("No review with that id is waiting. It may have been decided, or expired.")


def _review_row(review: Review, credentials: Collection[str]) -> Row:
    held, draft = review.held, review.held.text
    if isinstance(held, HeldCall):
        for secret in credentials:
            draft = draft.replace(secret, REDACTED)
        draft = Exact(f"{held.tool} {draft}")
    return {
        "id": review.id,
        "kind": held.kind,
        "sender": review.person,
        "name": review.creator.sender_name,
        "question": review.question,
        "draft": draft,
        "gate": review.gate,
        "reason": review.reason,
        "at": review.at,
        "expires": review.expires,
    }


def _approval_row(tx: Tx, approval: Approval) -> Row:
    sql = "SELECT i.route, i.sender, a.at FROM approvals a JOIN inbox i ON i.turn = a.turn"
    asked = tx.row(f"{sql} WHERE a.id = ?", approval.id) or {}
    return {
        "id": approval.id,
        "kind": "call",
        "sender": sessions.person(asked.get("route", ""), asked.get("sender", "")),
        "name": "",
        "question": "",
        "draft": approval.question,
        "gate": "",
        "reason": "It waits for approval in its chat.",
        "at": asked.get("at", 0),
        "expires": approval.expires,
    }
