"""`sluice audit`."""

from itertools import islice
from typing import get_args

import click

from gateway.cli.common import configured, pages, since_option
from gateway.cli.output import Output, forms
from gateway.store import reports
from hooks.outcome import Verdict
from hooks.settings import Surface

TABLE_ROWS = 50
COLUMNS = ("at", "hook", "surface", "verdict", "applied", "seconds", "detail")


@click.command()
@click.option("--hook", metavar="NAME", help="Only this hook's; `filters` for redactions.")
@click.option("--verdict", type=click.Choice(get_args(Verdict)))
@click.option("--surface", type=click.Choice(get_args(Surface)))
@since_option
@click.option("--limit", type=click.IntRange(1, 10**9), help=f"{TABLE_ROWS} in a table, else all.")
@forms
def audit(since: float, limit: int | None, form: str | None, **wanted: str | None) -> None:
    """List or export the pipeline's decisions, newest first."""
    config = configured()
    equal = {column: value for column, value in wanted.items() if value is not None}
    decisions = pages(config, reports.decisions, since, equal)
    Output(config).rows(islice(decisions, limit or (None if form else TABLE_ROWS)), form, COLUMNS)
