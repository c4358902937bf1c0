"""`sluice mcp`: signs in to MCP servers that use OAuth, and out of them."""

import asyncio
import secrets
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

import click

from agent.tools.mcp.connection import INSTALL_HINT, Connection
from agent.tools.results import describe
from agent.tools.settings import McpServer
from gateway.cli.common import configured
from gateway.cli.output import Output
from gateway.config.settings import Config
from gateway.runtime import home

T = TypeVar("T")

SIGN_IN_MINUTES = 15
INSTRUCTIONS = """\
Open this address in a browser, on any machine, and sign in:

{url}

If the browser then shows a page that cannot load, paste that page's address here."""


@click.group()
def mcp() -> None:
    """Sign in to MCP servers that use OAuth."""


@mcp.command()
@click.argument("name")
def login(name: str) -> None:
    """Sign in to the server NAME. This machine needs no browser."""
    config = configured("critical")
    out, server = Output(config), _server(config, name)
    if server.has_credentials:
        fix = "remove them to sign in with OAuth"
        raise click.ClickException(f"{name} has credentials in its `headers` or `url`; {fix}")
    home.prepare(config.home)
    _run(lambda: _sign_in(config, server, out), name, server, out)
    connection = asyncio.run(_tried(Connection(name, name, server, config.home)))
    if connection.problem:
        trouble = out.filters.redact(connection.problem)
        raise click.ClickException(f"signed in, but {name} does not work: {trouble}")
    out.line(f"Signed in to {name}, which has {len(connection.tools)} tools.")
    if server.enabled:
        out.line(
            "A running gateway takes that up by itself. If you edited the config, send /reload."
        )
    else:
        out.line("It stays off until you set its `enabled` to true.")


@mcp.command()
@click.argument("name")
def logout(name: str) -> None:
    """Delete the tokens of the server NAME, and ask for them to be revoked."""
    config = configured("critical")
    out, server = Output(config), _server(config, name)
    out.line(_run(lambda: _sign_out(config, name, server), name, server, out))


def _server(config: Config, name: str) -> McpServer:
    servers = {key: it for key, it in config.settings.mcp_servers.items() if it.url}
    if name not in servers:
        known = f"; there are: {', '.join(servers)}" if servers else ""
        raise click.ClickException(f"mcp_servers has no server {name!r} with a url{known}")
    return servers[name]


def _run(
    step: Callable[[], Coroutine[Any, Any, T]], name: str, server: McpServer, out: Output
) -> T:
    """Run `step`, and turn a missing SDK or an OAuth failure into one line."""
    try:
        from mcp.client.oauth import OAuthError

        from agent.tools.mcp.failures import explain_http
    except ImportError as error:
        raise click.ClickException(f"{describe(error)}; {INSTALL_HINT}") from None
    try:
        return asyncio.run(step())
    except OAuthError as error:
        out.aside(f"Error: {explain_http(error, name, server)}")
        raise SystemExit(1) from None


async def _sign_in(config: Config, server: McpServer, out: Output) -> None:
    from agent.tools.mcp import oauth
    from gateway.cli.oauth_redirect import RedirectReceiver

    store = oauth.TokenStore(config.home)
    auth = oauth.user_auth(server, store, issuer=await oauth.discover_issuer(server, store))
    receiver = RedirectReceiver(server.oauth.redirect_uri or oauth.default_redirect_uri(server))
    session = secrets.token_hex()
    async with receiver.listening():
        request = await auth.start_authorization(session_id=session, redirect_uri=receiver.uri)
        # Not filtered: the filters would take the address's random parts for secrets.
        out.line(INSTRUCTIONS.format(url=request.url))
        try:
            async with asyncio.timeout(SIGN_IN_MINUTES * 60):
                address = await receiver.wait(request.state)
        except TimeoutError:
            raise click.ClickException(f"nobody signed in for {SIGN_IN_MINUTES} minutes") from None
    await auth.finish_authorization(address, session_id=session)


async def _sign_out(config: Config, name: str, server: McpServer) -> str:
    from agent.tools.mcp import oauth

    auth = oauth.user_auth(server, oauth.TokenStore(config.home))
    if not await auth.get_tokens():
        return f"Sluice is not signed in to {name}."
    if await auth.delete_tokens():
        return f"Signed out of {name}, and the tokens are revoked."
    return f"Signed out of {name}. It did not revoke the tokens, so remove Sluice's access there."


async def _tried(connection: Connection) -> Connection:
    connection.start()
    try:
        await connection.tried.wait()
    finally:
        await connection.close()
    return connection
