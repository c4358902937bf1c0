"""The time zones that people have chosen, each under the account through which they chose it.

Taking the choice back removes the row. `links.of_person` reads the choices.
"""

from gateway.store.database import Tx


def set_timezone(tx: Tx, person: str, zone: str | None) -> None:
    """Set a person's own time zone. None returns them to the default."""
    if zone is None:
        tx.execute("DELETE FROM time_zones WHERE id = ?", person)
        return
    tx.execute(
        "INSERT INTO time_zones (id, timezone) VALUES (?, ?)"
        " ON CONFLICT (id) DO UPDATE SET timezone = excluded.timezone",
        *(person, zone),
    )
