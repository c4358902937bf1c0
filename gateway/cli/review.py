"""`sluice review`."""

import textwrap
import time

import click

from gateway.cli.common import configured, read, write
from gateway.cli.output import Output, forms, local_time
from gateway.store import review_decisions
from gateway.store.review_types import Ruling

BY = "the command line"


@click.group()
def review() -> None:
    """Decide on the answers, messages and calls that wait for an owner."""


@review.command("list")
@forms
def list_(form: str | None) -> None:
    """Show all that waits, oldest first. A call is shown as it will run, without the filters."""
    config = configured()
    out = Output(config)
    rows = read(config, review_decisions.listing, time.time(), config.credentials)
    for row in rows:
        row["expires"] = local_time(row["expires"])
    if form or not rows:
        out.rows(rows, form)
        return
    for row in map(out.filtered, rows):  # a table would cut the very text that is to be approved
        out.line(f"{row['id']}  {row['kind']}  {row['sender']}  expires {row['expires']}")
        for key in filter(row.get, ("question", "draft", "gate", "reason")):
            out.line(f"  {key}:\n{textwrap.indent(row[key], '    ')}")
        out.line()


@review.command()
@click.argument("review_id", metavar="ID")
def approve(review_id: str) -> None:
    """Send the answer, answer the message or run the call."""
    _decide(review_id, Ruling("approved", BY))


@review.command(context_settings={"ignore_unknown_options": True})  # a text may begin with a dash
@click.argument("review_id", metavar="ID")
@click.argument("text", nargs=-1, required=True)
def edit(review_id: str, text: tuple[str, ...]) -> None:
    """Approve an answer or a message, with TEXT in its place."""
    _decide(review_id, Ruling("edited", BY, " ".join(text)))


@review.command()
@click.argument("review_id", metavar="ID")
def reject(review_id: str) -> None:
    """Drop it, and tell its sender."""
    _decide(review_id, Ruling("rejected", BY))


def _decide(review_id: str, ruling: Ruling) -> None:
    config = configured()
    limit = config.settings.limits.message_chars
    try:
        write(config, review_decisions.decide, review_id.lower(), ruling, time.time(), limit)
    except review_decisions.CannotDecide as error:
        raise click.ClickException(f"cannot decide on {review_id!r}. {error}") from None
    click.echo(f"{review_id} is {ruling.verdict}. The gateway does the rest, now or once it runs.")
