"""Who is blocked. A row holds only an account's id, so it can outlast the person's erasure.

`links.of_person` reads the blocks, with all else that is known of a person's accounts.
"""

from collections.abc import Collection

from gateway.store.database import Tx, marks


def add(tx: Tx, account: str) -> None:
    tx.execute("INSERT INTO blocks VALUES (?) ON CONFLICT DO NOTHING", account)


def remove(tx: Tx, accounts: Collection[str]) -> bool:
    """Unblock the accounts, and tell whether any of them was blocked."""
    return bool(tx.execute(f"DELETE FROM blocks WHERE id IN ({marks(accounts)})", *accounts))
