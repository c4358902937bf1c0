"""Reads the ledger for `/usage`, `sluice usage` and the console. A period excludes its end."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Literal

from gateway.schedule import DAY
from gateway.store.database import Tx
from gateway.store.ledger import HOUR, SUMS, Spent, spent_of

Grouping = Literal["person", "chat", "model", "day", "week", "month"]
Group = tuple[str, ...]  # one value for each `Grouping` that was asked for
_PERIODS = {"day": "%Y-%m-%d", "week": "%G-W%V", "month": "%Y-%m"}


def series(tx: Tx, start: float, step: int, count: int) -> list[Spent]:
    """Return what was spent in each of `count` steps. Whole hours are read from the sums."""
    in_hours = not (start % HOUR or step % HOUR)
    source = "ledger_sums WHERE scope = 'hour' AND" if in_hours else "ledger WHERE"
    sql = f"SELECT {SUMS} FROM {source} at >= ? AND at < ?"
    starts = (start + step * number for number in range(count))
    return [spent_of(tx.rows(sql, at, at + step)[0]) for at in starts]


def totals(
    tx: Tx,
    by: Sequence[Grouping],
    since: float = 0,
    until: float = float("inf"),
    only: Mapping[Literal["person", "chat", "model"], str] | None = None,
    limit: int | None = None,
) -> dict[Group, Spent]:
    """Return what was spent on the UTC days that the period touches, in groups.

    The latest period comes first, and within one the dearest group. `limit` keeps the first ones.
    With nothing in `by`, the one group is `()`.
    """
    only = only or {}
    columns = [it for it in by if it not in _PERIODS]
    by_time = len(columns) < len(by)
    scope = "day" if {"person", "chat"} & {*columns, *only} else "hour"
    grouped = ", ".join([*columns, *["at"] * by_time])
    sql = (
        f"SELECT {grouped or 0}, {SUMS} FROM ledger_sums WHERE scope = ? AND at >= ? AND at < ?"
        + "".join(f" AND {column} = ?" for column in only)
        + (f" GROUP BY {grouped}" if grouped else "")
    )
    if limit and not by_time:  # which spares decoding every row
        sql += f" ORDER BY sum(cost) DESC, sum(input_tokens + output_tokens) DESC LIMIT {limit:d}"
    end = -(-min(until, 2**40) // DAY) * DAY
    groups: dict[Group, Spent] = {}
    for row in tx.rows(sql, scope, since // DAY * DAY, end, *only.values()):
        group = tuple(_period(it, row["at"]) if it in _PERIODS else row[it] for it in by)
        groups[group] = groups.get(group, Spent()) + spent_of(row)

    def rank(group: Group) -> tuple[list[str], int, int]:
        periods = [value for name, value in zip(by, group, strict=True) if name in _PERIODS]
        return periods, groups[group].cost, groups[group].tokens

    return {it: groups[it] for it in sorted(groups, key=rank, reverse=True)[:limit]}


def of_conversation(tx: Tx, conversation: str) -> Spent:
    """Return what a conversation has spent, with its tasks, summaries and judges."""
    return spent_of(tx.rows(f"SELECT {SUMS} FROM ledger WHERE conversation = ?", conversation)[0])


def _period(name: str, at: float) -> str:
    return datetime.fromtimestamp(at, UTC).strftime(_PERIODS[name])
