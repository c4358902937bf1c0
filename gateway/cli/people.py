"""`sluice people`."""

import time
from collections.abc import Iterator
from datetime import datetime

import click
from msgspec.structs import asdict

from gateway.cli.common import configured, read, write
from gateway.cli.output import Output, forms
from gateway.config.settings import Config
from gateway.runtime.waking import wake_gateway
from gateway.store.database import Row
from gateway.work import blocking
from gateway.work import people as known

PAGE = 500


@click.group()
def people() -> None:
    """See who uses the bot, and block or unblock them. WHO is written as in telegram:1234."""


def account(config: Config, who: str) -> str:
    """Return the `PLATFORM:ID` that WHO stands for."""
    try:
        return read(config, known.resolve, config.settings, who)
    except known.UnknownPerson as error:
        hint = "`sluice people list NAME` finds an id."
        raise click.ClickException(f"cannot find {who!r}. {error} {hint}") from None


@people.command("list")
@click.argument("words", nargs=-1, metavar="[TEXT]")
@click.option("--blocked", is_flag=True, help="Only those who are blocked.")
@forms
def list_(words: tuple[str, ...], blocked: bool, form: str | None) -> None:
    """Show everyone whom the bot knows, or those whose name or id holds TEXT."""
    config, now = configured(), time.time()

    def page(after: str) -> list[known.Person]:
        text, settings = " ".join(words), config.settings
        return read(
            config,
            lambda tx: known.search(tx, settings, now, text, after, PAGE, blocked_only=blocked),
        )

    def rows() -> Iterator[Row]:
        after = ""
        while found := page(after):
            yield from map(_row, found)
            after = found[-1].id

    Output(config).rows(rows(), form, ("id", "status", "last_seen", "name"))


@people.command()
@click.argument("who")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def show(who: str, as_json: bool) -> None:
    """Show a person's access, chats, work under way and spending."""
    config, now = configured(), time.time()
    who, settings, out = account(config, who), config.settings, Output(config)
    if not read(config, known.is_known, settings, who):
        raise click.ClickException(f"{who} has not written to the bot, or has been erased")
    row = _row(read(config, known.find, settings, who, now))
    row = out.filtered(row | read(config, known.activity, who, now))
    if as_json:
        out.json(row)
        return
    chats = row.pop("chats")
    for key, value in row.items():
        out.line(f"{key.replace('_', ' ').capitalize() + ':':19}{_shown(value)}")
    if chats:
        out.line()
        out.rows(chats, None)


@people.command()
@click.argument("who")
def block(who: str) -> None:
    """Ignore a person from now on, and end their work, goals and jobs."""
    config = configured()
    try:
        accounts = write(config, blocking.block, config.settings, account(config, who), time.time())
    except blocking.Refused as error:
        raise click.ClickException(str(error)) from None
    wake_gateway(config.home)
    click.echo(f"Blocked {' and '.join(accounts)}.")


@people.command()
@click.argument("who")
def unblock(who: str) -> None:
    """Give a person back the access that they had."""
    config = configured()
    try:
        accounts = write(config, blocking.unblock, config.settings, account(config, who))
    except blocking.Refused as error:
        raise click.ClickException(str(error)) from None
    click.echo(f"Unblocked {' and '.join(accounts)}.")


def _row(person: known.Person) -> Row:
    seen = person.last_seen and datetime.fromtimestamp(person.last_seen).astimezone()
    return asdict(person) | {"last_seen": seen.isoformat("T", "seconds") if seen else None}


def _shown(value: object) -> str:
    match value:
        case bool():
            return "yes" if value else "no"
        case list():
            return ", ".join(value)
        case {"input_tokens": tokens_in, "output_tokens": tokens_out, "cost": cost}:
            return f"{tokens_in + tokens_out:,} tokens, {cost}"
        case _:
            return "" if value is None else " ".join(str(value).split())
