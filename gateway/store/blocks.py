"""Who is blocked. A row holds only an account's id, so it can outlast the person's erasure."""

from collections.abc import Collection

from msgspec import Struct

from adapters.types import Role
from gateway.store import links
from gateway.store.database import Tx, marks


class Admission(Struct, frozen=True):
    """What the store says about one account's access."""

    id: str
    paired: Role | None
    blocked: bool


def of_person(tx: Tx, account: str) -> list[Admission]:
    """Return it for this account and for each that is linked with it, in one query."""
    rows = tx.rows(
        f"SELECT a.id, paired.role, blocks.id AS blocked FROM {links.ACCOUNTS} a"
        " LEFT JOIN paired ON paired.id = a.id LEFT JOIN blocks ON blocks.id = a.id",
        *(account, account),
    )
    return [Admission(row["id"], row["role"], bool(row["blocked"])) for row in rows]


def add(tx: Tx, account: str) -> None:
    tx.execute("INSERT INTO blocks VALUES (?) ON CONFLICT DO NOTHING", account)


def remove(tx: Tx, accounts: Collection[str]) -> bool:
    """Unblock the accounts, and tell whether any of them was blocked."""
    return bool(tx.execute(f"DELETE FROM blocks WHERE id IN ({marks(accounts)})", *accounts))
