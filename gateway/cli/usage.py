"""`sluice usage`."""

from datetime import UTC
from typing import Literal, get_args

import click

from gateway.cli.common import configured, read
from gateway.cli.output import Output, forms
from gateway.cli.periods import check_period, period_options
from gateway.store import ledger_reports
from gateway.store.ledger import Spent
from gateway.store.ledger_reports import Grouping

COLUMNS = ("calls", "input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens", "cost")
NO_PERSON = "(the bot)"


@click.command()
@click.option(
    "--by",
    type=click.Choice(get_args(Grouping)),
    multiple=True,
    default=["model"],
    help="What a row is for. Repeat it to combine them.",
)
@period_options(UTC)
@click.option("--person", metavar="WHO", help="Only this person's, written PLATFORM:ID.")
@click.option("--chat", metavar="CHAT", help="Only this chat's, written PLATFORM:ID.")
@click.option("--model", metavar="NAME", help="Only this model's.")
@forms
def usage(
    by: tuple[Grouping, ...], since: float, until: float, form: str | None, **wanted: str | None
) -> None:
    """Report tokens and cost in US dollars, for whole days in UTC."""
    check_period(since, until)
    config, by = configured(), tuple(dict.fromkeys(by))
    filters: tuple[Literal["person", "chat", "model"], ...] = ("person", "chat", "model")
    only = {it: value for it in filters if (value := wanted[it]) is not None}
    groups = read(config, ledger_reports.totals, by, since, until, only)
    for name in ("person", "chat"):
        if not groups and (who := wanted[name]) and ":" not in who:
            raise click.ClickException(f"--{name} is written PLATFORM:ID, such as telegram:1234")
    rows = [dict(zip(by, group, strict=True)) | it.as_row() for group, it in groups.items()]
    total = sum(groups.values(), Spent())
    if rows and not form:
        rows = [row | {"person": row.get("person") or NO_PERSON} for row in rows]
        rows.append(dict.fromkeys(by, "") | {by[0]: "Total"} | total.as_row())
    out = Output(config)
    out.rows(rows, form, (*by, *COLUMNS))
    if total.unpriced and not form:
        out.aside(
            f"The price of {total.unpriced:,} of {total.calls:,} calls is unknown. "
            "A price under `prices` in the config applies to later calls."
        )
