"""The memory toolset's notes. Each has one keeper, and is seen only by those who name that one."""

from collections.abc import Sequence

from gateway.store.database import Tx, marks

_HISTORY_BEGAN = "(SELECT at FROM messages WHERE session = ? AND live = 1 ORDER BY id LIMIT 1)"


def of(tx: Tx, *keepers: str) -> dict[int, str]:
    sql = f"SELECT id, text FROM notes WHERE keeper IN ({marks(keepers)}) ORDER BY id"
    return {row["id"]: row["text"] for row in tx.rows(sql, *keepers)}


def dates(tx: Tx, numbers: Sequence[int]) -> dict[int, float]:
    """Return when each of these notes was saved."""
    rows = tx.rows(f"SELECT id, at FROM notes WHERE id IN ({marks(numbers)})", *numbers)
    return {row["id"]: row["at"] for row in rows}


def settled(
    tx: Tx, keepers: Sequence[str], session: str, limit: int, *, newest: bool = False
) -> dict[int, str]:
    """Return the oldest or the newest of those that the session's history does not hold.

    It holds those that its own conversation has saved since it was last rewritten, so saving a
    note leaves the prompt's prefix alone.
    """
    rows = tx.rows(
        f"SELECT id, text FROM notes WHERE keeper IN ({marks(keepers)})"
        " AND (conversation <> (SELECT conversation FROM sessions WHERE id = ?)"
        f" OR at <= coalesce({_HISTORY_BEGAN}, at))"
        f" ORDER BY id {'DESC' * newest} LIMIT ?",
        *(*keepers, session, session, limit),
    )
    return {row["id"]: row["text"] for row in rows}


def first_marked(tx: Tx, keepers: Sequence[str]) -> int | None:
    """Return the number of the oldest note that was saved, unapproved, in a marked conversation."""
    number: int | None = tx.value(
        f"SELECT min(id) FROM notes WHERE keeper IN ({marks(keepers)}) AND mark <> ''", *keepers
    )
    return number


def add(
    tx: Tx, keeper: str, text: str, now: float, mark: str = "", author: str = "", saved_in: str = ""
) -> None:
    """Save a note. `author` is the account whose turn saves it, and with which it is erased."""
    tx.insert(
        "notes", keeper=keeper, text=text, at=now, mark=mark, author=author, conversation=saved_in
    )


def correct(tx: Tx, number: int, text: str, now: float, author: str) -> None:
    """Give a note its keeper's own words, which carry no mark and are in no history."""
    tx.execute(
        "UPDATE notes SET text = ?, author = ?, mark = '', conversation = '', at = ? WHERE id = ?",
        *(text, author, now, number),
    )
    tx.execute("DELETE FROM search_sources WHERE note = ?", number)


def remove(tx: Tx, keeper: str, number: int) -> None:
    tx.execute("DELETE FROM notes WHERE keeper = ? AND id = ?", keeper, number)
