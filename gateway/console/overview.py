"""Health now, and what turns and hooks did over a period.

Answered turns and passes are nearly all the rows, so they are only counted, in an index. Tokens
and money come from the ledger.
"""

import asyncio
import contextlib
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from itertools import chain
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
TimeSpan = tuple[float, float]
HookSums = dict[tuple[str, str, str], Counter[str]]  # by hook, stage and effect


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
        async with asyncio.timeout(health.STORE_SECONDS):
            counts = await services.db.read(waiting)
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
    spans = [(start + step * number, start + step * (number + 1)) for number in range(count)]
    whole, spent = (start, spans[-1][1]), ledger_reports.series(tx, start, step, count)
    hooks: HookSums = {}
    parts = zip(spans, spent, _turns(tx, spans), _verdicts(tx, hooks, spans), strict=True)
    bars = [
        {"at": at, "input": it.input_tokens, "output": it.output_tokens} | turns | decided
        for (at, _), it, turns, decided in parts
    ]
    _add_passes(tx, hooks, *whole)
    lost = tx.value(
        "SELECT count(DISTINCT coalesce(t.id, l.id)) FROM transcript l LEFT JOIN turns t"
        f" ON t.id = l.turn WHERE {UNDELIVERED} AND l.at >= ? AND l.at < ?",
        *whole,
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


def _for_each(tx: Tx, spans: list[TimeSpan], sql: str) -> list[list[Row]]:
    """Run a query whose values are a start and an end for each span, in one trip to the store."""
    parts = (f"SELECT {number} AS bar, it.* FROM ({sql}) it" for number in range(len(spans)))
    found: list[list[Row]] = [[] for _ in spans]
    for row in tx.rows(" UNION ALL ".join(parts), *chain(*spans)):
        found[row["bar"]].append(row)
    return found


def _turns(tx: Tx, spans: list[TimeSpan]) -> Iterator[Row]:
    within = f"FROM turns WHERE {_WITHIN}"
    lost = tx.rows(
        f"SELECT at FROM turns WHERE outcome IN {WENT_WELL}"
        f" AND id IN (SELECT turn FROM transcript WHERE {UNDELIVERED} AND at >= ?)",
        spans[0][0],
    )
    queries = (
        f"SELECT count(*) AS n {within}",
        f"SELECT outcome, count(*) AS n {within} AND {NOT_ANSWERED} GROUP BY outcome",
        f"SELECT seconds {within} ORDER BY at DESC LIMIT {LATENCY_TURNS}",
    )
    results = (_for_each(tx, spans, sql) for sql in queries)
    for (start, end), [every], others, latest in zip(spans, *results, strict=True):
        outcomes = {it["outcome"]: it["n"] for it in others if it["outcome"] not in WENT_WELL}
        turns = every["n"] - outcomes.pop(posts.TOLD, 0)
        unanswered = sum(outcomes.values()) + sum(start <= it["at"] < end for it in lost)
        seconds = sorted(it["seconds"] for it in latest) or [0]
        yield {
            "turns": turns,
            "answered": turns - unanswered,
            "unanswered": unanswered,
            "outcomes": outcomes,
            "median": seconds[math.ceil(len(seconds) * 0.5) - 1],
            "p95": seconds[math.ceil(len(seconds) * 0.95) - 1],
        }


def _verdicts(tx: Tx, hooks: HookSums, spans: list[TimeSpan]) -> Iterator[Row]:
    """Count each bar's verdicts, and add all but the passes to their `hooks`."""
    within, group = f"FROM audit WHERE {_WITHIN}", "hook, stage, verdict, applied"
    sums = f"SELECT {group}, count(*) AS calls, sum(seconds) AS seconds"
    objections = _for_each(tx, spans, f"{sums} {within} AND {verdicts.OBJECTED} GROUP BY {group}")
    totals = _for_each(tx, spans, f"SELECT count(*) AS n {within}")
    for rows, [every] in zip(objections, totals, strict=True):
        counts: Counter[str] = Counter()
        for row in rows:
            effect = verdicts.effect(row)
            counts[effect] += row["calls"]
            of_hook = hooks.setdefault((row["hook"], row["stage"], effect), Counter())
            of_hook.update({"calls": row["calls"], "seconds": row["seconds"]})
        yield counts | Counter({"pass": every["n"] - counts.total()})


def _add_passes(tx: Tx, hooks: HookSums, *span: float) -> None:
    """Add each hook's passes, which are all its calls less the others."""
    sql = "SELECT count(*) AS calls, sum(seconds) AS seconds FROM audit WHERE hook = ?"
    for hook in verdicts.hooks(tx):
        passes = Counter(tx.rows(f"{sql} AND stage = ? AND {_WITHIN}", *hook, *span)[0])
        for key, sums in hooks.items():
            if key[:2] == hook:
                passes.subtract(sums)
        if passes["calls"]:
            hooks[*hook, "pass"] = passes
