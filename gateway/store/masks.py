"""The values that each session's requests have had masked, with their placeholders.

A row belongs to one session, and goes with it. Sessions of one keeper give a value the same
placeholder, which they find by its fingerprint. `at` is about when a request last held the value.
"""

import hashlib
from collections.abc import Sequence

from gateway.store import sessions
from gateway.store.database import Tx, marks
from gateway.store.sessions import Session
from hooks.masking.mask import MaskedValue

RENEW_SECONDS = 3600
_BATCH = 500
_COLUMNS = ("session", "person", "fingerprint", "kind", "value", "placeholder", "at")
_RENEW = (
    "ON CONFLICT (session, fingerprint)"
    " DO UPDATE SET placeholder = excluded.placeholder, at = excluded.at"
)


def load(tx: Tx, session: Session, now: float) -> list[MaskedValue]:
    """Return the values of every session whose past this one may read, oldest first.

    Only its own recent ones come with their placeholders, so any other is saved when it is used.
    """
    alike = sessions.alike(tx, session)
    rows = tx.rows(
        "SELECT value, kind, CASE WHEN session = ? AND at > ? THEN placeholder ELSE '' END AS ready"
        f" FROM masks WHERE session IN ({marks(alike)}) ORDER BY id",
        *(session.id, now - RENEW_SECONDS, *alike),
    )
    return [MaskedValue(row["value"], row["kind"], row["ready"]) for row in rows]


def save(
    tx: Tx, session: str, keeper: str, person: str, values: Sequence[MaskedValue], now: float
) -> list[MaskedValue]:
    """Keep values for a session, and return each with the first placeholder that it was given.

    `person` is the author of the work that holds them. Raises `Superseded` if the session has gone.
    """
    sessions.lock(tx, session)
    saved: list[MaskedValue] = []
    for start in range(0, len(values), _BATCH):
        batch = {_fingerprint(keeper, it.value): it for it in values[start : start + _BATCH]}
        earlier = tx.rows(
            "SELECT fingerprint, min(placeholder) AS placeholder FROM masks"
            f" WHERE fingerprint IN ({marks(batch)}) GROUP BY fingerprint",
            *batch,
        )
        for row in earlier:
            key = row["fingerprint"]
            batch[key] = batch[key]._replace(placeholder=row["placeholder"])
        rows = [
            (session, person, key, it.kind, it.value, it.placeholder, now)
            for key, it in batch.items()
        ]
        tx.insert_many("masks", _COLUMNS, rows, _RENEW)
        saved += batch.values()
    return saved


def _fingerprint(keeper: str, value: str) -> str:
    return hashlib.sha256(f"{keeper}\n{value}".encode(errors="replace")).hexdigest()
