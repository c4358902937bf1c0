"""Tool calls that wait for an owner, and the rules that an owner has granted for longer."""

import hashlib
from typing import Literal

from gateway.store import leases
from gateway.store.database import Tx
from gateway.store.inbox import Work
from gateway.store.sessions import Session
from gateway.store.signals import WorkChanged

Answer = Literal["once", "session", "always", "deny"]


def ask(tx: Tx, approval: str, work: Work, shown: float) -> None:
    tx.insert("approvals", id=approval, session=work.session, turn=work.turn, at=shown)


def set_shown(tx: Tx, approval: str, shown: float) -> None:
    """When the question went to the chat. Until it has, that is a time in the future."""
    tx.execute("UPDATE approvals SET at = ? WHERE id = ?", shown, approval)


def pending(tx: Tx, session: Session, command: Work, named: str = "") -> list[str]:
    """The questions in this session's chat, whoever's turn it is, that `command` can answer.

    That is the one `named` by a button, or else those shown before it came. Never one whose turn
    has died.
    """
    seen = "a.id = ?" if named else "a.at <= (SELECT at FROM inbox WHERE id = ?)"
    rows = tx.rows(
        "SELECT a.id FROM approvals a JOIN sessions s ON s.id = a.session"
        " JOIN inbox i ON i.session = a.session AND i.turn = a.turn"
        " WHERE a.answer IS NULL AND s.route = ? AND s.chat = ? AND s.thread = ?"
        f" AND {seen} AND i.node IN ({leases.ALIVE})",
        *(session.route, session.place.chat, session.place.thread, named or command.id),
    )
    return [row["id"] for row in rows]


def answer(tx: Tx, approval: str, given: Answer) -> bool:
    """False if it was answered or withdrawn before."""
    sql = "UPDATE approvals SET answer = ? WHERE id = ? AND answer IS NULL RETURNING session"
    if session := tx.value(sql, given, approval):
        tx.signal(WorkChanged(session))
    return bool(session)


def answered(tx: Tx, approval: str) -> bool:
    return bool(tx.value("SELECT answer FROM approvals WHERE id = ?", approval))


def withdraw(tx: Tx, approval: str) -> Answer | None:
    given: Answer | None = tx.value("DELETE FROM approvals WHERE id = ? RETURNING answer", approval)
    return given


def withdraw_all(tx: Tx, work: Work) -> list[str]:
    rows = tx.rows("DELETE FROM approvals WHERE turn = ? RETURNING id", work.turn)
    return [row["id"] for row in rows]


def grant(tx: Tx, scope: str, rule: str, now: float) -> None:
    """`scope` is a conversation or a person."""
    sql = "INSERT INTO grants VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
    tx.execute(sql, _grant_id(scope, rule), scope, now)


def granted(tx: Tx, scopes: list[str], rule: str) -> bool:
    return any(tx.value("SELECT 1 FROM grants WHERE id = ?", _grant_id(s, rule)) for s in scopes)


def revoke_all(tx: Tx) -> int:
    return tx.execute("DELETE FROM grants")


def _grant_id(scope: str, rule: str) -> str:
    """A digest, since a rule can hold a command and a command can hold a secret."""
    return hashlib.sha256(f"{scope}\n{rule}".encode(errors="replace")).hexdigest()
