"""`sluice console`."""

import secrets
from urllib.parse import quote

import click

from gateway.cli.common import configured
from gateway.config.settings import Config
from gateway.runtime import home

VARIABLE = "SLUICE_CONSOLE_TOKEN"


@click.command()
def console() -> None:
    """Print the link to the web console, and make its token if there is none.

    The link holds the token, so keep it private.
    """
    config = configured()
    http, dotenv = config.settings.http, config.home / ".env"
    if http.port == 0:
        raise click.ClickException("http.port is 0, so each start picks another port; set one")
    token = http.console_token or _save_new_token(config)
    if dotenv.is_file() and dotenv.stat().st_mode & 0o077:
        click.echo(f"Other users can read {dotenv}. Run: chmod 600 {dotenv}", err=True)
    click.echo(f"{http.url}/console/?token={quote(token, safe='')}")


def _save_new_token(config: Config) -> str:
    from gateway.cli.setup.editing import Edit

    home.prepare(config.home)
    token = secrets.token_hex(24)
    edit = Edit(config.home, {}, {VARIABLE: token})
    if edit.config.settings.http.console_token != token:
        raise click.ClickException("config.yaml leaves http.console_token empty; remove that line")
    edit.save()
    saved = f"Saved a new token in {config.home / '.env'}, which only you can read."
    click.echo(f"{saved} Send /reload or restart the gateway, then open:", err=True)
    return token
