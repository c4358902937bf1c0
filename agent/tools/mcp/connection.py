"""Keeps one MCP server connected, and its list of tools fresh."""

from __future__ import annotations

import asyncio
import contextlib
import json
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import structlog

from agent.decoding import decode_text
from agent.tools.mcp.content import tool_name, tool_output, tool_prefix
from agent.tools.registry import Arguments, Tool
from agent.tools.results import ToolError, ToolOutput, describe
from agent.tools.running import preload
from agent.tools.settings import McpServer
from hooks.filters import REDACTED
from hooks.filters.secrets import distinctive_credentials

if TYPE_CHECKING:
    from mcp import Client
    from mcp.types import Tool as ListedTool

log = structlog.get_logger()

CONNECT_SECONDS = 60  # a first `npx` or `uvx` run downloads the server
RELIST_SECONDS = 300
MAX_RETRY_SECONDS = 60
MAX_TOOLS = 2_000
SECRETS_KEPT = 32  # the present tokens, and those that a slow call may still echo
INSTALL_HINT = "install or upgrade sluice-gateway[mcp]"


class Transport(Protocol):
    """One way to reach a server. It calls its `on_end` when it sees that the server has gone."""

    def connect(
        self, make_client: Callable[..., Client]
    ) -> contextlib.AbstractAsyncContextManager[Client]:
        """Open a session. `make_client` takes the SDK's transport and options of `Client`."""

    def explain(self, error: BaseException) -> str:
        """The cause of a failure and, where it is known, the fix."""

    async def wait_to_retry(self, seconds: float) -> None:
        """Wait between attempts, for less than `seconds` if the cause is seen to have gone."""


class Connection:
    """One server as a toolset. `problem` is None while it is up, and else says why it is not."""

    def __init__(self, name: str, toolset: str, settings: McpServer, home: Path) -> None:
        self.name = name
        self.toolset = toolset
        self.prefix = tool_prefix(name)
        self.tools: dict[str, Tool] = {}
        self.problem: str | None = "still connecting"
        self.tried = asyncio.Event()  # the first attempt has ended, either way
        self._settings = settings
        self._home = home
        self._client: Client | None = None
        self._task: asyncio.Task[None] | None = None
        self._relist = asyncio.Event()
        self._secrets: deque[str] = deque(maxlen=SECRETS_KEPT)

    def start(self) -> None:
        self._task = self._task or asyncio.create_task(self._supervise())

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task], timeout=6)

    def list_tools(self) -> list[Tool]:
        """The server's tools, or a stand-in that carries the problem if it has named none."""
        if self.tools or not self.problem:
            return list(self.tools.values())
        name = tool_name(self.name, "").rstrip("_")
        return [Tool(name, self.toolset, {}, lambda args: "", unavailable=self.problem)]

    def masked(self, text: str) -> str:
        """`text` without this server's OAuth tokens.

        They change while Sluice runs, so the filters, which know the config's secrets, miss them.
        """
        for secret in list(self._secrets):  # a copy, since files are masked on a thread
            text = text.replace(secret, REDACTED)
        return text

    def _masked_bytes(self, data: bytes) -> bytes:
        """Mask a file as its reader will see it. In UTF-16, a token is not the same bytes."""
        if not self._secrets:
            return data
        if decoded := decode_text(data):
            return self.masked(decoded.text).encode(decoded.encoding_for_chat)
        for secret in list(self._secrets):
            data = data.replace(secret.encode(), REDACTED.encode())
        return data

    def _remember(self, *secrets: str) -> None:
        for secret in distinctive_credentials(secrets):
            if secret in self._secrets:
                self._secrets.remove(secret)  # one that is still in use must not age out
            self._secrets.append(secret)

    async def _load_transport(self) -> Transport:
        if self._settings.url:
            await preload("agent.tools.mcp.http")
            from agent.tools.mcp.http import HttpTransport
            from agent.tools.mcp.oauth import TokenStore

            store = TokenStore(self._home, self._remember)
            return HttpTransport(self.name, self._settings, store, self._relist.set)
        await preload("agent.tools.mcp.stdio")
        from agent.tools.mcp.stdio import StdioTransport

        return StdioTransport(self._settings, self._relist.set)

    async def _supervise(self) -> None:
        try:
            transport = await self._load_transport()
        except ImportError as error:
            self._went_down(f"{describe(error)}; {INSTALL_HINT}")
            return
        delay = 0.25
        # The SDK's task groups can turn a cancellation into an error of their own.
        while self._task and not self._task.cancelling():
            began = time.monotonic()
            try:
                await self._serve(transport)
            except Exception as error:  # noqa: BLE001 - a supervised task; _went_down logs
                self._went_down(self.masked(transport.explain(error)))
            if not self._task.cancelling():
                steady = time.monotonic() - began > MAX_RETRY_SECONDS
                delay = 0.5 if steady else min(delay * 2, MAX_RETRY_SECONDS)
                await transport.wait_to_retry(delay)

    def _went_down(self, reason: str) -> None:
        if reason != self.problem:
            log.warning("MCP server is down", server=self.name, reason=reason)
        self.problem = reason
        for tool in self.tools.values():
            tool.unavailable = f"MCP server {self.name} is down: {reason}"
        self.tried.set()

    async def _serve(self, transport: Transport) -> None:
        """Keep the list of tools fresh, until asking for it shows that the server is gone."""
        from mcp import Client

        make_client = partial(Client, message_handler=self._notified, cache=None)
        async with (
            asyncio.timeout(CONNECT_SECONDS) as limit,
            transport.connect(make_client) as client,
        ):
            self._client = client
            while True:
                self._relist.clear()
                self.tools = await self._list(client, transport)
                if self.problem and self.tried.is_set():
                    log.info("MCP server is up", server=self.name)
                self.problem = None
                self.tried.set()
                limit.reschedule(None)
                await asyncio.sleep(0.1)  # a chatty server must not make this loop spin
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(RELIST_SECONDS):
                        await self._relist.wait()
                limit.reschedule(asyncio.get_running_loop().time() + CONNECT_SECONDS)

    async def _notified(self, message: object) -> None:
        if getattr(message, "method", None) == "notifications/tools/list_changed":
            self._relist.set()

    async def _list(self, client: Client, transport: Transport) -> dict[str, Tool]:
        page = await client.list_tools()
        listed = list(page.tools)
        while page.next_cursor and page.tools and len(listed) < MAX_TOOLS:
            page = await client.list_tools(cursor=page.next_cursor)
            listed += page.tools
        tools = []
        for entry in listed[:MAX_TOOLS]:
            try:
                tools.append(self._to_tool(entry, transport))
            except ValueError as error:
                log.warning("MCP tool left out", server=self.name, reason=self.masked(str(error)))
        return {tool.name: tool for tool in tools}

    def _to_tool(self, entry: ListedTool, transport: Transport) -> Tool:
        schema = {"description": entry.description, "parameters": entry.input_schema}
        hints = entry.annotations  # where one is missing, the protocol assumes the worst
        stays_inside = hints and hints.read_only_hint and hints.open_world_hint is False
        return Tool(
            tool_name(self.name, entry.name),
            self.toolset,
            json.loads(self.masked(json.dumps(schema))) if self._secrets else schema,
            partial(self._call, transport, entry.name),
            is_async=True,
            needs_approval=self._settings.needs_approval,
            untrusted=True,
            outward=not stays_inside,
            timeout=self._settings.timeout,
        )

    async def _call(self, transport: Transport, name: str, args: Arguments) -> ToolOutput:
        assert self._client
        try:
            result = await self._client.call_tool(name, args)
        except BaseException as error:
            self._relist.set()
            if not isinstance(error, Exception):
                raise
            # The traceback of any other error would be logged, with whatever the server echoed.
            raise ToolError(transport.explain(error)) from None
        output = tool_output(result)
        # The toolbox masks the text of every result, but files go to the chat as they are.
        files = {
            self.masked(file): await asyncio.to_thread(self._masked_bytes, data)
            for file, data in output.files.items()
        }
        return ToolOutput(output.text, output.images, files)
