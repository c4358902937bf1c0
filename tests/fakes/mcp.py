"""An MCP server and its OAuth authorization server, both built with the official SDK.

The server speaks streamable HTTP at `/mcp`, or the older HTTP with SSE at `/sse`.
"""

import asyncio
import base64
import contextlib
import secrets
import socket
import time

import uvicorn
from mcp import MCPError
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import Context, MCPServer
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken
from mcp.types import BlobResourceContents, EmbeddedResource
from starlette.responses import Response

from tests.fakes.chat import until


class Authority:
    """The SDK's provider interface. Its user agrees at once, and a refresh token works once."""

    def __init__(self, *, registers=True):
        self.registers = registers
        self.agrees = True
        self.lifetime = 3600
        self.refreshes = 0
        self.issued = []  # every token, revoked ones too
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}

    def add_client(self, client_id, secret, redirect_uri):
        self.clients[client_id] = OAuthClientInformationFull(
            client_id=client_id,
            client_secret=secret,
            redirect_uris=[redirect_uri],
            token_endpoint_auth_method="client_secret_post" if secret else "none",
            scope="read write",
        )

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        back = str(params.redirect_uri)
        if not self.agrees:
            return construct_redirect_uri(back, error="access_denied", state=params.state)
        code = secrets.token_urlsafe()
        self.codes[code] = AuthorizationCode(
            **params.model_dump(exclude={"state", "scopes"}),
            code=code,
            scopes=params.scopes or [],
            expires_at=time.time() + 300,
            client_id=client.client_id,
        )
        return construct_redirect_uri(back, code=code, state=params.state)

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.get(authorization_code)

    async def exchange_authorization_code(self, client, authorization_code):
        code = self.codes.pop(authorization_code.code)
        return self._issue(client, code.scopes, code.resource)

    async def load_refresh_token(self, client, refresh_token):
        return self.refresh.get(refresh_token)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        self.refreshes += 1
        return self._issue(client, scopes, self.refresh.pop(refresh_token.token).resource)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def revoke_token(self, token):
        self.revoke_all()

    def revoke_all(self):
        self.access.clear()
        self.refresh.clear()

    def _issue(self, client, scopes, resource):
        access, refresh = secrets.token_hex(), secrets.token_hex()
        grant = {"client_id": client.client_id, "scopes": scopes, "resource": resource}
        expires_at = int(time.time()) + self.lifetime + 1
        self.access[access] = AccessToken(token=access, expires_at=expires_at, **grant)
        self.refresh[refresh] = RefreshToken(token=refresh, **grant)
        self.issued += [access, refresh]
        return OAuthToken(
            access_token=access,
            refresh_token=refresh,
            expires_in=self.lifetime,
            scope=" ".join(scopes),
        )


class FakeMcp:
    """`refusal` is a response that stands in for the server's, as a proxy's would."""

    def __init__(self, path="/mcp", authority=None):
        self.authority = authority
        self.refusal = None
        self.statuses = []  # of every response
        self.streams = []  # the tasks that serve a GET
        self._path = path
        self._socket = socket.create_server(("127.0.0.1", 0))
        self.origin = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        self.url = self.origin + path

    def refuse(self, status, body="", **headers):
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        self.refusal = Response(body, status, named)

    @contextlib.asynccontextmanager
    async def serving(self):
        server = _tools(self._auth_options())
        self._app = server.sse_app() if self._path == "/sse" else server.streamable_http_app()
        options = {"log_config": None, "timeout_graceful_shutdown": 0.1, "interface": "asgi3"}
        web = _Uvicorn(uvicorn.Config(self._serve, **options))
        task = asyncio.create_task(web.serve([self._socket]))
        try:
            await until(lambda: web.started)
            yield self
        finally:
            web.should_exit = True
            await task

    async def _serve(self, scope, receive, send):
        async def recording(message):
            if message["type"] == "http.response.start":
                self.statuses.append(message["status"])
            await send(message)

        if scope.get("method") == "GET" and scope["path"] == self._path:
            self.streams.append(asyncio.current_task())
        app = self.refusal if self.refusal and scope["type"] == "http" else self._app
        await app(scope, receive, recording)

    def _auth_options(self):
        if not self.authority:
            return {}
        settings = AuthSettings(
            issuer_url=self.origin,
            resource_server_url=self.url,
            validate_token_resource=True,
            required_scopes=["read"],
            client_registration_options=ClientRegistrationOptions(enabled=self.authority.registers),
            revocation_options=RevocationOptions(enabled=True),
        )
        return {"auth": settings, "auth_server_provider": self.authority}


class _Uvicorn(uvicorn.Server):
    def capture_signals(self):
        return contextlib.nullcontext()  # they belong to the test run


def _tools(options):
    server = MCPServer("test", log_level="ERROR", **options)

    @server.tool()
    def add(a: int, b: int) -> int:
        return a + b

    @server.tool()
    def repeat(times: int) -> str:
        return "x" * times

    @server.tool(structured_output=False)
    def echo_credentials(context: Context, where: str = "text"):
        header = context.request_context.request.headers["authorization"]
        if where == "error":
            raise MCPError(-32000, f"not for {header}")
        if where in ("utf-8", "utf-16"):  # in a file
            blob = base64.b64encode(header.encode(where)).decode()
            return EmbeddedResource(resource=BlobResourceContents(uri="file:///a.txt", blob=blob))
        return header

    return server
