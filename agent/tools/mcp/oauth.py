"""OAuth for HTTP servers: the SDK does the protocol, and this gives it settings and a store.

Only `sluice mcp login` starts a sign-in. Everywhere else the SDK has no way to ask a person, so a
request that needs one fails at once. The SDK reads the store before each request, and keeps a
token's expiry and endpoints with it. Another process's sign-in or refresh therefore holds at once,
and a refresh works after a restart. It also locks the stored value while it refreshes, so a gateway
and a command beside it never spend the same refresh token twice.
"""

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import httpx2
from mcp.client.oauth import (
    AuthContext,
    FileOAuthStore,
    OAuthApp,
    RegisteredClient,
    ServerSettings,
    StoredTokens,
    StoreKey,
    Tokens,
    UserAuth,
)

from agent.tools.builtin.workspace import TOKEN_FOLDER
from agent.tools.settings import McpServer

# Part of the key that tokens are stored under, with the server's URL. Changing it signs all out.
_USER = "sluice"


class TokenStore:
    """The SDK's file store in the home folder, which is made only by the first sign-in.

    `on_secrets` gets each token that is read or written, so that it can be masked.
    """

    def __init__(self, home: Path, on_secrets: Callable[..., None] = lambda *_: None) -> None:
        self._folder = home / TOKEN_FOLDER
        # A key would have to lie beside the file, where it would protect nothing.
        self._file = FileOAuthStore(self._folder, encryption_key=None)
        self._on_secrets = on_secrets

    async def get(self, key: StoreKey, /) -> str | None:
        value = await self._file.get(key) if self._folder.exists() else None
        self._report_secrets(key, value)
        return value

    async def compare_and_set(
        self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        self._report_secrets(key, value)
        return await self._file.compare_and_set(key, expected, value, ttl)

    def _report_secrets(self, key: StoreKey, value: str | None) -> None:
        if key.kind == "tokens" and (tokens := _parse_tokens(value)):
            client_secret = tokens.client and tokens.client.client_secret
            self._on_secrets(tokens.access_token, tokens.refresh_token or "", client_secret or "")


def _parse_tokens(value: str | None) -> Tokens | None:
    with contextlib.suppress(ValueError):  # the SDK also takes a damaged value for none
        return StoredTokens.model_validate_json(value or "").tokens
    return None


def default_redirect_uri(server: McpServer) -> str:
    """Where the browser is sent after a sign-in, unless the config says. Port 0 is any free one."""
    # A client that was registered by hand needs a path that a person can know beforehand.
    path = "callback" if server.oauth.client_id else "{issuer_hash}/callback"
    return f"http://127.0.0.1:0/{path}"


def user_auth(
    server: McpServer,
    store: TokenStore,
    *,
    issuer: str | None = None,
    http_client: Callable[[], httpx2.AsyncClient] | None = None,
) -> UserAuth:
    """What adds the stored token to a request, and refreshes it when that is due.

    A pre-registered client's secret goes only to the authorization server that was signed in to,
    whichever the MCP server names later. A new sign-in passes that server as `issuer`.
    """
    oauth = server.oauth

    async def settings(context: AuthContext) -> ServerSettings:
        client, signed_in_to = None, issuer
        if oauth.client_id and not signed_in_to:
            tokens = await _auth(server, store).get_tokens()
            signed_in_to = tokens.authorization_server.issuer if tokens else None
        if oauth.client_id and signed_in_to:
            secret = oauth.client_secret or None
            client = RegisteredClient(
                issuer=signed_in_to, client_id=oauth.client_id, client_secret=secret
            )
        return ServerSettings(
            client=client,
            scopes=oauth.scope.split() or None,
            allow_fixed_redirect_uri=bool(oauth.client_id or oauth.redirect_uri),
        )

    return _auth(server, store, server_settings=settings, http_client_factory=http_client)


async def discover_issuer(server: McpServer, store: TokenStore) -> str:
    """The authorization server that the MCP server names now, whichever was signed in to before."""
    discovery = await _auth(server, store).discover()
    return discovery.authorization_server.issuer


def _auth(server: McpServer, store: TokenStore, **options: Any) -> UserAuth:
    return OAuthApp("Sluice", store=store, **options).auth(server.url, user_id=_USER)
