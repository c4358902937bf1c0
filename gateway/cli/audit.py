"""`sluice audit`."""

from collections import Counter
from itertools import islice
from typing import get_args

import click

from gateway.cli.common import configured, pages, read
from gateway.cli.output import Output, forms
from gateway.cli.periods import check_period, period_options
from gateway.store import audit_reports
from gateway.store.audit import effect
from gateway.store.database import Row
from hooks.outcome import Verdict
from hooks.settings import Surface

TABLE_ROWS = 50
COLUMNS = (
    *("at", "person", "name", "chat"),
    *("hook", "surface", "verdict", "applied", "seconds", "detail", "asked"),
)


@click.command()
@click.option("--hook", metavar="NAME", help="Only this hook's; `filters` for redactions.")
@click.option("--verdict", type=click.Choice(get_args(Verdict)))
@click.option("--surface", type=click.Choice(get_args(Surface)))
@period_options()
@click.option("--limit", type=click.IntRange(1, 10**9), help=f"{TABLE_ROWS} in a table, else all.")
@click.option("--totals", is_flag=True, help="Instead, count them by hook, surface and verdict.")
@forms
def audit(
    since: float,
    until: float,
    limit: int | None,
    totals: bool,
    form: str | None,
    **wanted: str | None,
) -> None:
    """List or export the pipeline's decisions, newest first."""
    check_period(since, until)
    config = configured()
    out, equal = Output(config), {key: it for key, it in wanted.items() if it is not None}
    selection = audit_reports.Selection(since, until, equal)
    counted = read(config, audit_reports.totals, selection) if totals or not form else []
    if totals:
        out.rows(counted[:limit], form)
    else:
        limit = limit or (None if form else TABLE_ROWS)
        out.rows(islice(pages(config, audit_reports.decisions, selection), limit), form, COLUMNS)
    if counted and not form:
        out.line(f"\n{_summary(counted, None if totals else limit)}")


def _summary(counted: list[Row], shown: int | None) -> str:
    """Give the totals of all that was selected, however few of them the table has."""
    verdicts: Counter[str] = Counter()
    for row in counted:
        had_no_effect = effect(row["verdict"], row["applied"]) != row["verdict"]
        verdicts[row["verdict"] + " (not applied)" * had_no_effect] += row["decisions"]
    total = verdicts.total()
    each = ", ".join(f"{count:,} {verdict}" for verdict, count in verdicts.most_common())
    cut = f" The newest {shown:,} are shown." if shown and shown < total else ""
    return f"Total: {total:,} decision{'s' * (total != 1)}: {each}.{cut}"
