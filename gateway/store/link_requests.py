"""Links that wait for their code to be entered, or for both accounts to confirm.

A request has a row for each side, and an account takes part in one request at a time.
"""

import secrets

from msgspec import Struct, convert

from gateway.store.database import Tx

CODE_SECONDS = 600
CODE_LENGTH = 12  # 59 bits, which no rate of messages can search
_ALPHABET = "ABCDEFGHJKMNPQRSTUVWXYZ23456789"  # nothing that reads as something else


class Side(Struct, frozen=True):
    """One account's part in a request."""

    code: str
    account: str
    name: str
    session: str
    others: str = ""  # the accounts that it was asked about, once it has been
    confirmed: bool = False


def new_code() -> str:
    return "".join(secrets.choice(_ALPHABET) for _ in range(CODE_LENGTH))


def save(tx: Tx, position: int, side: Side, now: float) -> None:
    tx.execute(
        "INSERT INTO link_requests VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE"
        " SET others = excluded.others, at = excluded.at",
        f"{side.code}:{position}",
        *(side.code, side.account, side.name, side.session, side.others, side.confirmed, now),
    )


def with_code(tx: Tx, code: str, now: float) -> list[Side]:
    """Lock a request that has not expired, and return its sides, the one that began it first."""
    tx.rows("SELECT 1 FROM link_requests WHERE id = ? {lock}", f"{code}:0")
    sql = "SELECT * FROM link_requests WHERE code = ? AND at > ? ORDER BY id"
    return convert(tx.rows(sql, code, now - CODE_SECONDS), list[Side], strict=False)


def code_of(tx: Tx, account: str) -> str:
    return tx.value("SELECT code FROM link_requests WHERE account = ?", account) or ""


def confirm(tx: Tx, account: str) -> None:
    tx.execute("UPDATE link_requests SET confirmed = 1 WHERE account = ?", account)


def remove(tx: Tx, code: str) -> None:
    tx.execute("DELETE FROM link_requests WHERE code = ?", code)
