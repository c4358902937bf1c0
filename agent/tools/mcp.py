"""MCP servers as toolsets. Each has a task that keeps it connected, and nothing waits for it."""

from __future__ import annotations

import asyncio
import base64
import contextlib
import hashlib
import os
import re
import time
from collections.abc import AsyncIterator
from functools import partial
from typing import TYPE_CHECKING, TextIO

import structlog

from agent.tools.registry import Arguments, Tool
from agent.tools.results import ToolError, ToolOutput, describe, tool_result
from agent.tools.running import preload
from agent.tools.settings import McpServer
from hooks.threads import call_foreign

if TYPE_CHECKING:
    from mcp import Client
    from mcp.types import CallToolResult
    from mcp.types import Tool as Listed

log = structlog.get_logger()

CONNECT_SECONDS = 60  # a first `npx` or `uvx` run downloads the server
RELIST_SECONDS = 300
MAX_RETRY_SECONDS = 60
MAX_TOOLS = 2_000


class Connection:
    def __init__(self, name: str, toolset: str, settings: McpServer) -> None:
        self.name = name
        self.toolset = toolset
        self.tools: dict[str, Tool] = {}
        self.trouble: str | None = "still connecting"
        self.tried = asyncio.Event()  # the first attempt has ended, either way
        self._settings = settings
        self._client: Client | None = None
        self._task: asyncio.Task[None] | None = None
        self._relist = asyncio.Event()
        self._log = _Log(self._relist)

    def start(self) -> None:
        self._task = self._task or asyncio.create_task(self._supervise())

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task], timeout=6)

    def report(self) -> list[Tool]:
        if self.tools or not self.trouble:
            return list(self.tools.values())
        name = tool_name(self.name, "").rstrip("_")
        return [Tool(name, self.toolset, {}, self._call, unavailable=self.trouble)]

    async def _supervise(self) -> None:
        try:
            await preload("mcp")
        except ImportError as error:
            self._went_down(f"{describe(error)}; install sluice-gateway[mcp]")
            return
        delay = 0.25
        # The SDK's task groups can turn a cancellation into an error of their own.
        while self._task and not self._task.cancelling():
            began, self._log.tail = time.monotonic(), b""
            try:
                await self._serve()
            except Exception as error:  # noqa: BLE001 - a supervised task; _went_down logs
                last_line = self._log.tail.decode(errors="replace").strip().rpartition("\n")[2]
                self._went_down(describe(error) + (f" ({last_line})" if last_line else ""))
            if not self._task.cancelling():
                steady = time.monotonic() - began > MAX_RETRY_SECONDS
                delay = 0.5 if steady else min(delay * 2, MAX_RETRY_SECONDS)
                await asyncio.sleep(delay)

    def _went_down(self, reason: str) -> None:
        if reason != self.trouble:
            log.warning("MCP server is down", server=self.name, reason=reason)
        self.trouble = reason
        for tool in self.tools.values():
            tool.unavailable = f"MCP server {self.name} is down: {reason}"
        self.tried.set()

    async def _serve(self) -> None:
        """Keep the list of tools fresh, until asking for it shows that the server is gone."""
        async with asyncio.timeout(CONNECT_SECONDS) as limit, self._connected() as client:
            self._client = client
            while True:
                self._relist.clear()
                self.tools = await self._list(client)
                self.trouble = None
                self.tried.set()
                limit.reschedule(None)
                await asyncio.sleep(0.1)  # a chatty server must not make this loop spin
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(RELIST_SECONDS):
                        await self._relist.wait()
                limit.reschedule(asyncio.get_running_loop().time() + CONNECT_SECONDS)

    @contextlib.asynccontextmanager
    async def _connected(self) -> AsyncIterator[Client]:
        import httpx2
        from mcp import Client, StdioServerParameters, stdio_client
        from mcp.client.streamable_http import streamable_http_client

        settings = self._settings
        async with contextlib.AsyncExitStack() as stack:
            if settings.url:
                # Building one loads the certificate store.
                build = partial(httpx2.AsyncClient, headers=settings.headers, timeout=None)
                http = await stack.enter_async_context(await call_foreign(build, timeout=10))
                transport = streamable_http_client(settings.url, http_client=http)
            else:
                # The SDK adds only PATH, HOME and the like to `env`.
                process = StdioServerParameters(
                    command=settings.command, args=settings.args, env=settings.env
                )
                stderr = await stack.enter_async_context(self._stderr())
                transport = stdio_client(process, stderr)
            client = Client(transport, message_handler=self._notified, cache=None)
            await stack.enter_async_context(client)
            if not settings.url:
                stderr.close()  # leaves the server as the pipe's only writer
            yield client

    @contextlib.asynccontextmanager
    async def _stderr(self) -> AsyncIterator[TextIO]:
        """A pipe for the server's log. Its end is the first sign that the process has died."""
        reader, writer = os.pipe()
        with os.fdopen(writer, "w") as pipe:
            transport, _ = await asyncio.get_running_loop().connect_read_pipe(
                lambda: self._log, os.fdopen(reader, "rb")
            )
            with contextlib.closing(transport):
                yield pipe

    async def _notified(self, message: object) -> None:
        if getattr(message, "method", None) == "notifications/tools/list_changed":
            self._relist.set()

    async def _list(self, client: Client) -> dict[str, Tool]:
        page = await client.list_tools()
        listed = list(page.tools)
        while page.next_cursor and page.tools and len(listed) < MAX_TOOLS:
            page = await client.list_tools(cursor=page.next_cursor)
            listed += page.tools
        tools = []
        for entry in listed[:MAX_TOOLS]:
            try:
                tools.append(self._adopt(entry))
            except ValueError as error:
                log.warning("MCP tool left out", server=self.name, reason=str(error))
        return {tool.name: tool for tool in tools}

    def _adopt(self, entry: Listed) -> Tool:
        return Tool(
            tool_name(self.name, entry.name),
            self.toolset,
            {"description": entry.description, "parameters": entry.input_schema},
            partial(self._call, entry.name),
            is_async=True,
            needs_approval=self._settings.needs_approval,
            timeout=self._settings.timeout,
        )

    async def _call(self, name: str, args: Arguments) -> ToolOutput:
        assert self._client
        try:
            result = await self._client.call_tool(name, args)
        except BaseException:
            self._relist.set()
            raise
        return _output(result)


class _Log(asyncio.Protocol):
    def __init__(self, ended: asyncio.Event) -> None:
        self.tail = b""
        self._ended = ended

    def data_received(self, data: bytes) -> None:
        self.tail = (self.tail + data)[-300:]

    def eof_received(self) -> None:
        self._ended.set()


def tool_name(server: str, name: str) -> str:
    """A name that every provider takes. A digest keeps altered names apart."""
    whole = f"mcp_{server}_{name}"
    safe = re.sub(r"[^A-Za-z0-9_-]", "_", whole)
    if safe == whole and len(whole) <= 64:
        return whole
    return f"{safe[:57]}_{hashlib.sha256(whole.encode()).hexdigest()[:6]}"


def _output(result: CallToolResult) -> ToolOutput:
    from mcp import types

    texts, images, files = [], [], {}
    for block in result.content:
        match block:
            case types.TextContent(text=text):
                texts.append(text)
            case types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
                texts.append(text)
            case types.ImageContent():
                images.append(f"data:{block.mime_type};base64,{block.data}")
            case types.EmbeddedResource(resource=types.BlobResourceContents(uri=uri, blob=blob)):
                files[str(uri).rpartition("/")[2] or "file"] = base64.b64decode(blob)
            case types.ResourceLink():
                texts.append(f"{block.name}: {block.uri}")
            case _:
                texts.append(f"[{block.type} left out]")
    if not texts and result.structured_content is not None:
        texts.append(tool_result(result.structured_content))
    if result.is_error:
        raise ToolError("\n".join(texts) or "the tool failed")
    return ToolOutput("\n".join(texts), images, files)
