"""`sluice console`."""

from urllib.parse import quote

import click

from gateway.cli.common import configured
from gateway.config.settings import DEFAULT_PORT


@click.command()
def console() -> None:
    """Print the link to the web console. It holds the token, so keep it private."""
    config = configured()
    http = config.settings.http
    if not http.console_token:
        raise click.ClickException(
            "the console is off. To turn it on, run this and then /reload or restart:\n"
            f'  echo "SLUICE_CONSOLE_TOKEN=$(openssl rand -hex 24)" >> "{config.home / ".env"}"'
        )
    if http.port == 0:
        raise click.ClickException("http.port is 0, so each start picks another port; set one")
    host = "localhost" if http.host in ("", "0.0.0.0", "::") else http.host
    address = f"{f'[{host}]' if ':' in host else host}:{http.port or DEFAULT_PORT}"
    click.echo(f"http://{address}/console/?token={quote(http.console_token, safe='')}")
