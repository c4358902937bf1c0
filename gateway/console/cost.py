"""What the model calls cost, as `sluice usage` reports it."""

from typing import Literal

from msgspec import Struct

from gateway.schedule import DAY
from gateway.services import Services
from gateway.store import ledger_reports
from gateway.store.database import Row, Tx, marks
from gateway.store.ledger import Spent

LISTED = 100
_DAYS = {"day": 1, "week": 7, "month": 30, "year": 365}


class Breakdown(Struct):
    by: ledger_reports.Grouping = "person"
    period: Literal["day", "week", "month", "year"] = "month"


async def report(services: Services, asked: Breakdown) -> Row:
    since = (services.clock.now() // DAY + 1 - _DAYS[asked.period]) * DAY
    return await services.db.read(_report, asked.by, since)


def _report(tx: Tx, by: ledger_reports.Grouping, since: float) -> Row:
    limit = LISTED + 1 if by in ("person", "chat") else None
    groups = [*ledger_reports.totals(tx, [by], since, limit=limit).items()]
    more, groups = len(groups) == limit, groups[: limit and LISTED]
    ids = [key for (key,), _ in groups]
    # A private chat often has its person's id, and then gets their name too.
    sql = f"SELECT person, name FROM speakers WHERE person IN ({marks(ids) or 'NULL'}) ORDER BY at"
    names = {row["person"]: row["name"] for row in tx.rows(sql, *ids)}
    return {
        "since": since,
        "total": ledger_reports.totals(tx, [], since).get((), Spent()).as_row(),
        "groups": [{"id": key, "name": names.get(key)} | it.as_row() for (key,), it in groups],
        "more": more,
    }
