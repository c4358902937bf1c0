"""Health now, and what turns and hooks did over a period.

Answered turns and passes are nearly all the rows, so they are only counted, in an index. Tokens
and money come from the ledger.
"""

import asyncio
import contextlib
import math
from collections import Counter
from dataclasses import asdict
from typing import Literal

from msgspec import Struct

from gateway.console import verdicts
from gateway.console.turn_query import NOT_ANSWERED, UNDELIVERED, WENT_WELL
from gateway.runtime import health
from gateway.services import Services
from gateway.store import approvals, ledger_reports, pairing, posts
from gateway.store.database import Row, StoreError, Tx
from gateway.store.ledger import Spent
from gateway.store.work import Review, tag_of

_BARS = {"hour": (30, 120), "day": (24, 3600), "week": (42, 4 * 3600)}  # how many, and how long
_WITHIN = "at >= ? AND at < ?"
LATENCY_TURNS = 300  # of a bar, the latest so many


class Period(Struct):
    period: Literal["hour", "day", "week"] = "day"


async def status(services: Services, _: object) -> Row:
    """Return what every page shows. Asking for it also tells whether the gateway is there."""
    now = services.clock.now()

    def waiting(tx: Tx) -> Row:
        reviews = tx.value("SELECT count(*) FROM inbox WHERE kind = ?", tag_of(Review))
        reviews += len(approvals.unanswered(tx, now))
        return {"reviews": reviews, "requests": len(pairing.pending(tx, now))}

    counts: Row = {}
    with contextlib.suppress(StoreError, TimeoutError):  # the Overview must open to say so
        counts = await asyncio.wait_for(services.db.read(waiting), health.STORE_SECONDS)
    return counts | {"zone": {"id": services.node.config.settings.schedules.timezone}}


async def report(services: Services, asked: Period) -> Row:
    count, step = _BARS[asked.period]
    start = (services.clock.now() // step + 1 - count) * step
    state = await health.report(services)
    # Without a store there are no figures, and the checks say why.
    figures = await services.db.read(_figures, start, step, count) if state.queues else {}
    return {
        "checks": [asdict(check) for check in state.checks],
        "queues": state.queues,
        "problems": services.node.config.problems(),
        "step": step,
        "bars": [],
        "hooks": [],
    } | figures


def _figures(tx: Tx, start: float, step: int, count: int) -> Row:
    span = start, start + step * count
    hooks: dict[tuple[str, str, str], Counter[str]] = {}
    bars, spent = [], ledger_reports.series(tx, start, step, count)
    for number, it in enumerate(spent):
        at = start + step * number
        bar = _turns(tx, at, at + step) | _verdicts(tx, hooks, at, at + step)
        tokens = {"input": it.input_tokens, "output": it.output_tokens}
        bars.append(bar | tokens | {"at": at})
    _add_passes(tx, hooks, *span)
    lost = tx.value(
        "SELECT count(DISTINCT coalesce(t.id, l.id)) FROM transcript l LEFT JOIN turns t"
        f" ON t.id = l.turn WHERE {UNDELIVERED} AND l.at >= ? AND l.at < ?",
        *span,
    )
    return {
        "bars": bars,
        "hooks": [
            dict(zip(("hook", "stage", "verdict"), key, strict=True)) | sums
            for key, sums in sorted(hooks.items())
        ],
        "spent": sum(spent, Spent()).as_row(),
        "undelivered": lost,
    }


def _turns(tx: Tx, *span: float) -> Row:
    others = f"FROM turns WHERE {NOT_ANSWERED} AND {_WITHIN} GROUP BY outcome"
    counted = tx.rows(f"SELECT outcome, count(*) AS n {others}", *span)
    outcomes = {row["outcome"]: row["n"] for row in counted}
    turns = tx.value(f"SELECT count(*) FROM turns WHERE {_WITHIN}", *span)
    turns -= outcomes.pop(posts.TOLD, 0)
    outcomes = {name: n for name, n in outcomes.items() if name not in WENT_WELL}
    # A line comes after its turn began, by up to a day if the turn waited for an approval.
    lost = tx.value(
        f"SELECT count(*) FROM (SELECT DISTINCT turn FROM transcript WHERE {UNDELIVERED}"
        f" AND at >= ? AND at < ? + 86400) l WHERE (SELECT 1 FROM turns WHERE id = l.turn"
        f" AND outcome IN {WENT_WELL} AND {_WITHIN}) = 1",
        *span * 2,
    )
    latest = f"SELECT seconds FROM turns WHERE {_WITHIN} ORDER BY at DESC LIMIT {LATENCY_TURNS}"
    seconds = sorted(row["seconds"] for row in tx.rows(latest, *span)) or [0]
    unanswered = sum(outcomes.values()) + lost
    return {
        "turns": turns,
        "answered": turns - unanswered,
        "unanswered": unanswered,
        "outcomes": outcomes,
        "median": seconds[math.ceil(len(seconds) * 0.5) - 1],
        "p95": seconds[math.ceil(len(seconds) * 0.95) - 1],
    }


def _verdicts(tx: Tx, hooks: dict[tuple[str, str, str], Counter[str]], *span: float) -> Row:
    """Count a bar's verdicts, and add all but the passes to their `hooks`."""
    counts: Counter[str] = Counter()
    for row in tx.rows(
        "SELECT hook, stage, verdict, applied, count(*) AS calls, sum(seconds) AS seconds"
        f" FROM audit WHERE {verdicts.OBJECTED} AND {_WITHIN}"
        " GROUP BY hook, stage, verdict, applied",
        *span,
    ):
        effect = verdicts.effect(row)
        counts[effect] += row["calls"]
        sums = hooks.setdefault((row["hook"], row["stage"], effect), Counter())
        sums.update({"calls": row["calls"], "seconds": row["seconds"]})
    every = tx.value(f"SELECT count(*) FROM audit WHERE {_WITHIN}", *span)
    return counts | Counter({"pass": every - counts.total()})


def _add_passes(tx: Tx, hooks: dict[tuple[str, str, str], Counter[str]], *span: float) -> None:
    """A hook's passes are all its calls less the others."""
    sql = "SELECT count(*) AS calls, sum(seconds) AS seconds FROM audit WHERE hook = ?"
    for hook in verdicts.hooks(tx):
        passes = Counter(tx.rows(f"{sql} AND stage = ? AND {_WITHIN}", *hook, *span)[0])
        for key, sums in hooks.items():
            if key[:2] == hook:
                passes.subtract(sums)
        if passes["calls"]:
            hooks[*hook, "pass"] = passes
