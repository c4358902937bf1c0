"""Health now, and what turns and hooks did over a period."""

import math
from dataclasses import asdict
from typing import Literal

from msgspec import Struct

from gateway.runtime import health
from gateway.services import Services
from gateway.store.database import Row, Tx

_BARS = {"hour": (30, 120), "day": (24, 3600), "week": (42, 4 * 3600)}  # how many, and how long
_WITHIN = "WHERE at >= ? AND at < ?"


class Period(Struct):
    period: Literal["hour", "day", "week"] = "day"


async def report(services: Services, asked: Period) -> Row:
    count, step = _BARS[asked.period]
    end = (services.clock.now() // step + 1) * step
    starts = [end - step * back for back in range(count, 0, -1)]

    def figures(tx: Tx) -> Row:
        bars = [_bar(tx, start, start + step) for start in starts]
        return {"bars": bars, "hooks": _hooks(tx, starts[0], end)}

    state = await health.report(services)
    return {
        "checks": [asdict(check) for check in state.checks],
        "queues": state.queues,
        "problems": services.node.config.problems(),
        # Without a store there are no figures, and the checks say why.
        **(await services.db.read(figures) if state.queues else {"bars": [], "hooks": []}),
    }


def _bar(tx: Tx, *span: float) -> Row:
    sums = tx.rows(
        "SELECT count(CASE WHEN outcome IN ('answered', 'silent', 'undone') THEN 1 END)"
        " AS answered,"
        " count(*) AS turns, sum(input_tokens) AS input, sum(output_tokens) AS output"
        f" FROM turns {_WITHIN}",
        *span,
    )[0]
    bar: Row = {name: int(value or 0) for name, value in sums.items()}
    ranked = f"SELECT seconds FROM turns {_WITHIN} ORDER BY seconds LIMIT 1 OFFSET ?"
    for name, share in (("median", 0.5), ("p95", 0.95)):
        bar[name] = tx.value(ranked, *span, max(math.ceil(bar["turns"] * share) - 1, 0)) or 0
    verdicts = tx.rows(
        f"SELECT verdict, count(*) AS n FROM audit {_WITHIN} GROUP BY verdict", *span
    )
    bar |= {row["verdict"]: row["n"] for row in verdicts}
    return bar | {"at": span[0], "unanswered": bar["turns"] - bar["answered"]}


def _hooks(tx: Tx, *span: float) -> list[Row]:
    return tx.rows(
        "SELECT hook, stage, verdict, count(*) AS calls, sum(seconds) AS seconds"
        f" FROM audit {_WITHIN} GROUP BY hook, stage, verdict ORDER BY hook, stage, verdict",
        *span,
    )
