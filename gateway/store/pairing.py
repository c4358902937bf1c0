"""Who was admitted by code, and who is asking. A person is `platform:user id`."""

import secrets

from adapters.types import Role
from gateway.store.database import Row, Tx

CODE_SECONDS = 3600
REPEAT_SECONDS = 600
MAX_PENDING = 20
_ALPHABET = "ABCDEFGHJKLMNPQRSTUVWXYZ23456789"  # nothing that reads as something else


def role(tx: Tx, who: str) -> Role | None:
    found: Role | None = tx.value("SELECT role FROM paired WHERE id = ?", who)
    return found


def ask(tx: Tx, who: str, name: str, now: float) -> str | None:
    """Return the code to tell them, or None if they were told lately or too many are waiting."""
    tx.execute("DELETE FROM pairing_codes WHERE at < ?", now - CODE_SECONDS)
    if row := tx.row("SELECT code, told FROM pairing_codes WHERE id = ?", who):
        if now - row["told"] < REPEAT_SECONDS:
            return None
        tx.execute("UPDATE pairing_codes SET told = ? WHERE id = ?", now, who)
        return str(row["code"])
    if tx.value("SELECT count(*) FROM pairing_codes") >= MAX_PENDING:
        return None
    code = "".join(secrets.choice(_ALPHABET) for _ in range(8))
    sql = "INSERT INTO pairing_codes VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"
    return code if tx.execute(sql, who, name[:100], code, now, now) else None


def pending(tx: Tx, now: float) -> list[Row]:
    return tx.rows("SELECT * FROM pairing_codes WHERE at >= ? ORDER BY at", now - CODE_SECONDS)


def paired(tx: Tx) -> list[Row]:
    return tx.rows("SELECT * FROM paired ORDER BY id")


def owners(tx: Tx) -> list[str]:
    return [row["id"] for row in tx.rows("SELECT id FROM paired WHERE role = 'owner' ORDER BY id")]


def approve(tx: Tx, code: str, granted: Role, now: float) -> str | None:
    """Return who was admitted, or None if the code is unknown or has expired."""
    row = tx.row(
        "DELETE FROM pairing_codes WHERE code = ? AND at >= ? RETURNING id, name",
        *(code.strip().upper(), now - CODE_SECONDS),
    )
    if row is None:
        return None
    revoke(tx, row["id"])
    tx.insert("paired", id=row["id"], name=row["name"], role=granted)
    return str(row["id"])


def deny(tx: Tx, who: str) -> bool:
    return bool(tx.execute("DELETE FROM pairing_codes WHERE id = ?", who))


def revoke(tx: Tx, who: str) -> bool:
    tx.execute("DELETE FROM grants WHERE scope = ?", who)
    return bool(tx.execute("DELETE FROM paired WHERE id = ?", who))
