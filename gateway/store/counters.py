"""Counts each person's messages in each minute, for the limits."""

from gateway.store.database import Tx


def count_message(tx: Tx, who: str, written: float, now: float) -> int:
    """Count a message, and return how many its minute has.

    That is the minute in which it was written, so that a backlog is not taken for a flood.
    """
    sql = (
        "INSERT INTO counters VALUES (?, 1, ?) ON CONFLICT (id)"
        " DO UPDATE SET amount = counters.amount + 1 RETURNING amount"
    )
    return int(tx.value(sql, f"messages:{int(written // 60)}:{who}", now))
