"""`sluice people`."""

import contextlib
import io
import os
import stat
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO

import click
from msgspec.structs import asdict

from adapters.terminal.view import escape_controls
from gateway.cli.common import configured, read, with_store, write
from gateway.cli.output import Output, forms, local_time
from gateway.config.settings import Config
from gateway.runtime.waking import wake_gateway
from gateway.store.database import Database, Row, StoreError
from gateway.store.opening import FILE
from gateway.work import blocking
from gateway.work import people as known

PAGE = 500
_ACCESS = {"blocked": "They stay blocked.", "waiting": "Their request to pair is gone."}
_SAME_ACCESS = "Their access is as it was."


@click.group()
def people() -> None:
    """See who uses the bot, and block, export or erase them. WHO is written as in telegram:1234."""


def _account(config: Config, who: str) -> str:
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
    who, settings, out = _account(config, who), config.settings, Output(config)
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
        accounts = write(
            config, blocking.block, config.settings, _account(config, who), time.time()
        )
    except blocking.Refused as error:
        raise click.ClickException(str(error)) from None
    click.echo(f"Blocked {' and '.join(accounts)}.")


@people.command()
@click.argument("who")
def unblock(who: str) -> None:
    """Give a person back the access that they had."""
    config = configured()
    try:
        accounts = write(config, blocking.unblock, config.settings, _account(config, who))
    except blocking.Refused as error:
        raise click.ClickException(str(error)) from None
    click.echo(f"Unblocked {' and '.join(accounts)}.")


@people.command()
@click.argument("who")
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), metavar="FILE")
def export(who: str, output: Path | None) -> None:
    """Print all that is kept about a person as JSON, with their files, or write it to FILE."""
    from gateway.privacy import exporting

    config = configured()
    who = _account(config, who)

    async def write_to(file: BinaryIO, db: Database) -> None:
        async for piece in exporting.export(db, config, who):
            file.write(piece.encode())

    if not read(config, known.is_known, config.settings, who):
        click.echo(f"{who} has not written to the bot, or has been erased.", err=True)
    with _private_output(output) as file:
        with_store(config, partial(write_to, file))
    if output:
        click.echo(f"Wrote {output}, which only you can read.", err=True)


@contextlib.contextmanager
def _private_output(path: Path | None) -> Iterator[BinaryIO]:
    """Open a file, or else stdout, and close it to other users, even if the shell opened it."""
    try:
        with contextlib.ExitStack() as opened:
            private = partial(os.open, mode=0o600)
            file = (
                opened.enter_context(open(path, "wb", opener=private))
                if path
                else sys.stdout.buffer
            )
            with contextlib.suppress(io.UnsupportedOperation):
                if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                    os.fchmod(file.fileno(), 0o600)
            yield file
            file.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise click.ClickException(
            f"cannot write {path or 'the export'}: {error.strerror}"
        ) from None


@people.command()
@click.argument("who")
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
def erase(who: str, yes: bool) -> None:
    """Delete all that is kept about a person and their linked accounts. A block stays."""
    from gateway.privacy import erasing

    config = configured()
    who = _account(config, who)
    person = read(config, known.find, config.settings, who, time.time())
    is_known = read(config, known.is_known, config.settings, who)
    accounts = " and ".join([who, *person.linked])
    if not yes:
        name = f" ({escape_controls(_shown(person.name))})" if person.name else ""
        question = f"Erase {accounts}{name} for good? (--yes skips this question)"
        click.confirm(question, abort=True)
    wake = partial(wake_gateway, config.home)
    try:
        with_store(config, lambda db: erasing.erase(db, config, who, wake))
    except (StoreError, OSError) as error:
        again = "Run this again once that is mended. A running gateway also keeps trying."
        raise click.ClickException(f"the erasure is not finished: {error}. {again}") from None
    if is_known:
        click.echo(f"Erased {accounts}. {_ACCESS.get(person.status, _SAME_ACCESS)}")
    else:
        click.echo(f"{who} has not written to the bot, or was erased. Any quotes of them are gone.")
    click.echo("Backups, the platform and the model's provider keep their own copies.")
    for copy in sorted(config.home.glob("sluice*.db")):
        if copy.name != FILE or config.settings.storage.url:
            click.echo(f"This copy of the store is unchanged: {copy}")


def _row(person: known.Person) -> Row:
    seen = person.last_seen
    return asdict(person) | {"last_seen": local_time(seen) if seen else None}


def _shown(value: object) -> str:
    match value:
        case bool():
            return "yes" if value else "no"
        case list():
            return ", ".join(value)
        case {"input_tokens": tokens_in, "output_tokens": tokens_out, "cost": cost}:
            return f"{tokens_in + tokens_out:,} tokens, cost {cost}"
        case _:
            return "" if value is None else " ".join(str(value).split())
