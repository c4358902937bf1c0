"""`sluice sessions`."""

import contextlib
from textwrap import indent

import click

from gateway.cli.common import configured, pages, read, write
from gateway.cli.output import Output, forms
from gateway.config.settings import Config
from gateway.store import notes, reports
from gateway.store import sessions as store
from gateway.store.attachments import AttachmentFiles
from gateway.store.database import Superseded, Tx

id_argument = click.argument("prefix", metavar="ID")


@click.group()
def sessions() -> None:
    """Read, export and delete conversations. An ID may be cut short while it is unique."""


@sessions.command("list")
@click.option("--limit", type=click.IntRange(1, 10**9), default=50, show_default=True)
@forms
def list_(limit: int, form: str | None) -> None:
    """Show the sessions that were served last."""
    config = configured()
    Output(config).rows(read(config, reports.sessions, limit), form)


@sessions.command()
@id_argument
def show(prefix: str) -> None:
    """Print all that was said in a session, with its tool calls."""
    config = configured()
    out = Output(config)
    for it in map(out.filtered, pages(config, reports.transcript, _find(config, prefix))):
        out.line(" ".join(filter(None, (it["at"], it["role"], it["outcome"]))))
        calls = [f"→ {call['name']} {call['arguments']}" for call in it["calls"]]
        out.line(indent("\n".join(filter(None, (it["text"], *calls))), "  "))


@sessions.command()
@id_argument
@forms
def export(prefix: str, form: str | None) -> None:
    """Print a session's messages as JSON, or as CSV."""
    config = configured()
    Output(config).rows(pages(config, reports.transcript, _find(config, prefix)), form or "json")


@sessions.command()
@id_argument
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
def delete(prefix: str, yes: bool) -> None:
    """Remove a session with its text, attachments, goal, jobs and audit records."""
    config = configured()
    session = _find(config, prefix)
    if not yes:
        click.confirm(f"Delete {session} for good? (--yes skips this question)", abort=True)
    with contextlib.suppress(Superseded):  # it went while the question was open
        write(config, _delete, session)
    try:
        AttachmentFiles(config).erase_sessions([session])
    except OSError as error:
        raise click.ClickException(f"deleted {session}, but not its attachments: {error}") from None
    click.echo(f"Deleted {session}. Backups and the platform keep their own copies.")


def _find(config: Config, prefix: str) -> str:
    found = read(config, reports.sessions, 2, prefix.strip().lower()) if prefix.strip() else []
    if len(found) != 1:
        which = "several sessions begin" if found else "no session begins"
        raise click.ClickException(f"{which} with {prefix!r}; see `sluice sessions list`")
    return str(found[0]["id"])


def _delete(tx: Tx, name: str) -> None:
    session = store.lock(tx, name)
    # Private notes are kept for an account, so they go with its last private session.
    keeper = store.person(session.route, session.member)
    if store.private_of(tx, keeper) == [name]:
        for number in notes.of(tx, keeper):
            notes.remove(tx, keeper, number)
    store.delete(tx, session)
