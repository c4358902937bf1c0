"""Tool calls that wait for an owner, and the rules that an owner has granted for longer."""

import hashlib
from typing import Literal

import msgspec
from msgspec import Struct

from gateway.store import outbox, parking
from gateway.store.database import Tx, dump
from gateway.store.sessions import Session
from gateway.store.work import Work

ApprovalAnswer = Literal["once", "session", "always", "deny"]


class Approval(Struct, frozen=True):
    """A question about one call. Its id is also the key of its message in the chat."""

    id: str
    session: str
    call_id: str
    grants: dict[str, tuple[str, str]]  # for each lasting answer, the grant's id and scope
    question: str  # as it was cleared
    expires: float
    answer: ApprovalAnswer | None = None
    # The tool and the action, where a task waits for the review of this id in place of a question.
    reviewed: tuple[str, str] | None = None


def ask(tx: Tx, approval: Approval, work: Work, now: float) -> None:
    details = dump(approval)
    tx.insert(
        "approvals", id=approval.id, session=work.session, turn=work.turn, details=details, at=now
    )


def of_turn(tx: Tx, work: Work) -> Approval | None:
    """Return a turn's question. It asks one at a time, so a bare /approve has one meaning."""
    found = _select(tx, "turn = ?", work.turn)
    return found[0] if found else None


def answerable(tx: Tx, session: Session, command: Work, named: str = "") -> list[Approval]:
    """Return the open questions in this session's chat, anyone's, that `command` can answer.

    That is the one `named` by a button, or else those that were shown before the command came.
    """
    came = tx.value("SELECT at FROM inbox WHERE id = ?", command.id)
    here = "session IN (SELECT id FROM sessions WHERE route = ? AND chat = ? AND thread = ?)"
    place = session.place
    waiting = _questions(tx, here, session.route, place.chat, place.thread)

    def is_meant(approval: Approval) -> bool:
        if named:
            return approval.id == named
        shown = outbox.sent_messages(tx, approval.id).buttons_since
        return shown is not None and shown <= came

    return [approval for approval in waiting if approval.expires > came and is_meant(approval)]


def unanswered(tx: Tx, now: float) -> list[Approval]:
    """Return the open questions of every chat."""
    return [it for it in _questions(tx, "1 = 1") if it.expires > now]


def answer(tx: Tx, approval: Approval, given: ApprovalAnswer) -> bool:
    """Record the answer and wake the turn. False if it was answered or withdrawn before."""
    parking.wake(tx, approval.session)  # first, since the turn takes its locks in this order
    sql = "UPDATE approvals SET answer = ? WHERE id = ? AND answer IS NULL"
    return bool(tx.execute(sql, given, approval.id))


def answer_by_review(tx: Tx, review_id: str, *, approved: bool) -> None:
    """Let the task go on that waits for this review, if one does."""
    for approval in _select(tx, "id = ?", review_id):
        answer(tx, approval, "once" if approved else "deny")


def remove(tx: Tx, approval: Approval) -> None:
    tx.execute("DELETE FROM approvals WHERE id = ?", approval.id)


def grant_id(scope: str, rule: str) -> str:
    """Return a digest, since a rule can hold a command and a command can hold a secret."""
    return hashlib.sha256(f"{scope}\n{rule}".encode()).hexdigest()


def grant(tx: Tx, grant_id: str, scope: str, now: float) -> None:
    """Record a lasting approval for `scope`, which is a conversation or a person."""
    tx.execute("INSERT INTO grants VALUES (?, ?, ?) ON CONFLICT DO NOTHING", grant_id, scope, now)


def is_granted(tx: Tx, grant_id: str) -> bool:
    return bool(tx.value("SELECT 1 FROM grants WHERE id = ?", grant_id))


def revoke(tx: Tx, scope: str) -> None:
    tx.execute("DELETE FROM grants WHERE scope = ?", scope)


def revoke_all(tx: Tx) -> int:
    return tx.execute("DELETE FROM grants")


def _questions(tx: Tx, where: str, *values: object) -> list[Approval]:
    found = _select(tx, f"answer IS NULL AND {where} ORDER BY at", *values)
    return [it for it in found if not it.reviewed]


def _select(tx: Tx, where: str, *values: object) -> list[Approval]:
    rows = tx.rows(f"SELECT details, answer FROM approvals WHERE {where}", *values)
    stored = (msgspec.json.decode(row["details"]) | {"answer": row["answer"]} for row in rows)
    return [msgspec.convert(each, Approval) for each in stored]
