"""Reaches an MCP server at a URL, over streamable HTTP or else the older HTTP with SSE."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import Any, cast

import httpx2
from mcp import Client, MCPError, SessionNotFoundError
from mcp.client.oauth import OAuthError, Tokens
from mcp.client.sse import sse_client
from mcp.client.streamable_http import MCP_SESSION_ID, streamable_http_client

# Only an error of this private class fails one request and leaves the session open. Nothing public
# gives a refused request's status, and over SSE that request would never end. The test of refused
# calls notices a change.
from mcp.shared._per_request_error import PerRequestError
from mcp.types import INTERNAL_ERROR, UNSUPPORTED_PROTOCOL_VERSION, JSONRPCError

from agent.tools.mcp.failures import explain_http
from agent.tools.mcp.oauth import TokenStore, user_auth
from agent.tools.results import first_error
from agent.tools.settings import McpServer

MAX_EVENT_BYTES = 32 * 2**20  # the SDK's own limit of 1 MB is less than a screenshot
SIGN_IN_POLL_SECONDS = 1
# The specification's signs that a server may speak only the older transport.
_TRY_SSE = (400, 404, 405)


class HttpTransport:
    """A `Transport` that finds out anew, for each session, what the server speaks."""

    def __init__(
        self, name: str, settings: McpServer, store: TokenStore, on_end: Callable[[], None]
    ) -> None:
        self._name = name
        self._settings = settings
        self._store = store
        self._on_end = on_end
        self._tokens_tried: Tokens | None = None

    @contextlib.asynccontextmanager
    async def connect(self, make_client: Callable[..., Client]) -> AsyncIterator[Client]:
        settings = self._settings
        self._tokens_tried = await self._stored_tokens()
        verify = await asyncio.to_thread(httpx2.create_ssl_context)  # reads the certificate store
        oauth_client = partial(httpx2.AsyncClient, verify=verify)
        auth = None
        if not settings.has_credentials:
            auth = user_auth(settings, self._store, http_client=oauth_client)
        options: dict[str, Any] = {"headers": settings.headers, "auth": auth}
        options |= {"verify": verify, "timeout": None}  # each caller keeps its own time
        async with contextlib.AsyncExitStack() as stack:
            http = await stack.enter_async_context(_HttpClient(**options))
            streamable = streamable_http_client(
                settings.url, http_client=http, max_sse_event_size=MAX_EVENT_BYTES
            )
            try:
                client = await stack.enter_async_context(make_client(streamable))
            except Exception as error:
                if not _may_be_sse(first_error(error), http.last_status):
                    raise
                if not (older := await self._connect_sse(stack, make_client, options)):
                    raise
                client = older
            yield client

    async def _connect_sse(
        self,
        stack: contextlib.AsyncExitStack,
        make_client: Callable[..., Client],
        options: dict[str, Any],
    ) -> Client | None:
        """Connect over the older transport. Return None if the URL is no event stream either."""
        sse = sse_client(
            self._settings.url,
            httpx_client_factory=lambda *_, **__: _SseClient(self._on_end, **options),
            max_sse_event_size=MAX_EVENT_BYTES,
        )
        try:
            # Servers of that age can end the session when they are probed for a newer protocol.
            return await stack.enter_async_context(make_client(sse, mode="legacy"))
        except Exception as error:
            match first_error(error):
                case httpx2.SSEError():
                    return None
                case httpx2.HTTPStatusError(response=response) if response.status_code in _TRY_SSE:
                    return None
            raise

    def explain(self, error: BaseException) -> str:
        return explain_http(error, self._name, self._settings)

    async def wait_to_retry(self, seconds: float) -> None:
        """Wait for `seconds`, or until another process has signed in."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await asyncio.sleep(SIGN_IN_POLL_SECONDS)
                while await self._stored_tokens() == self._tokens_tried:  # noqa: ASYNC110
                    await asyncio.sleep(SIGN_IN_POLL_SECONDS)

    async def _stored_tokens(self) -> Tokens | None:
        with contextlib.suppress(OAuthError):  # the next request meets it too, and reports it
            return await user_auth(self._settings, self._store).get_tokens()
        return None


def _may_be_sse(error: BaseException, status: int | None) -> bool:
    """Whether a failed handshake looks like one with a server of the older transport."""
    too_new = isinstance(error, MCPError) and error.code == UNSUPPORTED_PROTOCOL_VERSION
    return status in _TRY_SSE and not too_new


class _RefusedError(httpx2.HTTPStatusError, MCPError, PerRequestError):
    """An HTTP error for one message.

    It is an `MCPError` so that the SDK still tries the older handshake after a refused probe.
    """

    def __init__(self, response: httpx2.Response) -> None:
        MCPError.__init__(self, INTERNAL_ERROR, f"HTTP {response.status_code}")
        self.request, self.response = response.request, response


class _SessionLostError(SessionNotFoundError, PerRequestError):
    """A 404 for a message of an open session, which does not mean that the URL is wrong."""


class _HttpClient(httpx2.AsyncClient):
    """A client that raises for a refused message, whose status the SDK would drop."""

    last_status: int | None = None  # of a POST

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        response = await super().send(request, **options)
        if request.method == "POST":
            self.last_status = response.status_code
            if response.is_error and (error := await self._error_for(response)):
                await response.aclose()
                raise error
        return response

    async def _error_for(self, response: httpx2.Response) -> MCPError | None:
        """Return the error to raise, or None if the SDK can say more than the status does."""
        status = response.status_code
        if status == 404 and MCP_SESSION_ID in response.request.headers:
            return None
        is_json = response.headers.get("content-type", "").lower().startswith("application/json")
        if is_json and status not in (401, 403, 429):
            with contextlib.suppress(ValueError):
                JSONRPCError.model_validate_json(await response.aread())
                return None
        return _RefusedError(response)


class _SseClient(_HttpClient):
    """A client that also reports the end of the event stream, which ends the session."""

    def __init__(self, on_end: Callable[[], None], **options: Any) -> None:
        super().__init__(**options)
        self._on_end = on_end

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        response = await super().send(request, **options)
        if request.method == "GET" and response.is_success:
            stream = cast(httpx2.AsyncByteStream, response.stream)
            response.stream = _WatchedStream(stream, self._on_end)
        return response

    async def _error_for(self, response: httpx2.Response) -> MCPError:
        """Return an error for every refusal, since the SDK reads only the event stream here."""
        if response.status_code == 404:
            return _SessionLostError(INTERNAL_ERROR, "HTTP 404")
        return _RefusedError(response)


class _WatchedStream(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, on_end: Callable[[], None]) -> None:
        self._stream = stream
        self._on_end = on_end

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in self._stream:
                yield chunk
        finally:
            self._on_end()

    async def aclose(self) -> None:
        await self._stream.aclose()
