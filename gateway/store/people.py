"""What each person has chosen for themselves. A person is written `PLATFORM:ID`.

Only someone who has made a choice has a row, and taking the choice back removes it.
"""

from gateway.store.database import Tx


def timezone(tx: Tx, person: str) -> str | None:
    zone: str | None = tx.value("SELECT timezone FROM people WHERE id = ?", person)
    return zone


def set_timezone(tx: Tx, person: str, zone: str | None) -> None:
    """Set a person's own time zone. None returns them to the default."""
    if zone is None:
        tx.execute("DELETE FROM people WHERE id = ?", person)
        return
    tx.execute(
        "INSERT INTO people (id, timezone) VALUES (?, ?)"
        " ON CONFLICT (id) DO UPDATE SET timezone = excluded.timezone",
        *(person, zone),
    )
