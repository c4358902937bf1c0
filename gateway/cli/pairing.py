"""`sluice pairing`."""

import time

import click

from adapters.types import Role
from gateway.cli.common import configured, read, write
from gateway.cli.output import Output, forms
from gateway.store import pairing as store
from gateway.store.sessions import parse_address
from gateway.work import access


@click.group()
def pairing() -> None:
    """Let in those who ask with a code."""


@pairing.command("list")
@forms
def list_(form: str | None) -> None:
    """Show who is waiting, and who is paired."""
    config = configured()
    people = read(config, lambda tx: [*store.pending(tx, time.time()), *store.paired(tx)])
    rows = (
        {
            "id": it["id"],
            "role": it.get("role", "waiting"),
            "code": it.get("code"),
            "name": it["name"],
        }
        for it in people
    )
    Output(config).rows(rows, form)


@pairing.command()
@click.argument("code")
@click.option("--owner", is_flag=True, help="With every right, tools and approvals included.")
def approve(code: str, owner: bool) -> None:
    """Admit whoever was given CODE, as a guest."""
    role: Role = "owner" if owner else "guest"
    if not (who := write(configured(), store.approve, code, role, time.time())):
        raise click.ClickException(f"nobody is waiting with the code {code!r}; one lasts an hour")
    click.echo(f"Admitted {who} as {role}. They can write again now.")


@pairing.command()
@click.argument("who")
def revoke(who: str) -> None:
    """Take a pairing back. WHO is an id from the list, such as telegram:1234."""
    config = configured()
    paired = [it["id"] for it in read(config, store.paired)]
    # The platform may be left out.
    found = [it for it in paired if who in (it, parse_address(it).id)]
    if len(found) != 1:
        cause = f"could be {' or '.join(found)}" if found else "is not in `sluice pairing list`"
        raise click.ClickException(f"{who!r} {cause}")
    was_last_owner = read(config, access.owners, config.settings) == found
    write(config, store.revoke, found[0])
    click.echo(f"Revoked {found[0]}. Any access that config.yaml gives them stays.")
    # It is not refused, as it is the way to put out a stranger who was made the only owner.
    if was_last_owner and not read(config, access.owners, config.settings):
        click.echo("The bot has no owner left. `sluice pairing approve CODE --owner` makes one.")
