"""What each person has chosen for themselves, under the account through which they chose it.

Only someone who has made a choice has a row, and taking the choice back removes it.
`links.of_person` reads the choices.
"""

from gateway.store.database import Tx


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
