"""The memory toolset's notes. Each has one keeper, and no other ever sees it."""

from gateway.store.database import Tx


def of(tx: Tx, keeper: str) -> dict[int, str]:
    rows = tx.rows("SELECT id, text FROM notes WHERE keeper = ? ORDER BY id", keeper)
    return {row["id"]: row["text"] for row in rows}


def settled(tx: Tx, keeper: str, session: str) -> dict[int, str]:
    """Those older than the session's history. It holds the newer ones itself, until it is
    rewritten, so saving a note leaves the prompt's prefix alone."""
    rows = tx.rows(
        "SELECT id, text FROM notes n WHERE keeper = ? AND at <= coalesce((SELECT at FROM messages"
        " WHERE session = ? AND live = 1 ORDER BY id LIMIT 1), n.at) ORDER BY id",
        *(keeper, session),
    )
    return {row["id"]: row["text"] for row in rows}


def first_marked(tx: Tx, keeper: str) -> int | None:
    """The number of the oldest note that was saved, unapproved, in a marked conversation."""
    number: int | None = tx.value(
        "SELECT min(id) FROM notes WHERE keeper = ? AND mark <> ''", keeper
    )
    return number


def add(tx: Tx, keeper: str, text: str, now: float, mark: str = "") -> None:
    tx.insert("notes", keeper=keeper, text=text, at=now, mark=mark)


def remove(tx: Tx, keeper: str, number: int) -> None:
    tx.execute("DELETE FROM notes WHERE keeper = ? AND id = ?", keeper, number)
