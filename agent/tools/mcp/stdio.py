"""Reaches an MCP server by starting its program."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Callable
from typing import TextIO

from mcp import Client, MCPError, StdioServerParameters, stdio_client
from mcp.types import CONNECTION_CLOSED

from agent.child_process import last_line
from agent.tools.results import describe, first_error
from agent.tools.settings import McpServer


class StdioTransport:
    """A `Transport` whose server is a child process, started anew for each session."""

    def __init__(self, settings: McpServer, on_end: Callable[[], None]) -> None:
        self._settings = settings
        self._stderr = _StderrTail(on_end)

    @contextlib.asynccontextmanager
    async def connect(self, make_client: Callable[..., Client]) -> AsyncIterator[Client]:
        settings = self._settings
        # The SDK adds only PATH, HOME and the like to `env`.
        process = StdioServerParameters(
            command=settings.command, args=settings.args, env=settings.env
        )
        async with self._stderr.pipe() as pipe, make_client(stdio_client(process, pipe)) as client:
            pipe.close()  # leaves the server as the pipe's only writer
            yield client

    def explain(self, error: BaseException) -> str:
        last_words = f" ({line})" if (line := last_line(self._stderr.tail)) else ""
        match error := first_error(error):
            case FileNotFoundError() | PermissionError():
                cause = f"{self._settings.command} cannot be started ({error.strerror})"
                return f"{cause}; install it, or correct `command`"
            case TimeoutError():
                return f"the program does not answer{last_words}; check `command` and `args`"
            case MCPError() if error.code == CONNECTION_CLOSED:
                return f"the program ended{last_words}; check `command`, `args` and `env`"
            case MCPError():
                return describe(error)
        return describe(error) + last_words

    async def wait_to_retry(self, seconds: float) -> None:
        await asyncio.sleep(seconds)


class _StderrTail(asyncio.Protocol):
    """Keeps the end of the server's log, which usually says why the process died."""

    def __init__(self, on_end: Callable[[], None]) -> None:
        self.tail = b""
        self._on_end = on_end

    @contextlib.asynccontextmanager
    async def pipe(self) -> AsyncIterator[TextIO]:
        """A pipe for one process's log. Its end is the first sign that the process has died."""
        self.tail = b""
        reader, writer = os.pipe()
        with os.fdopen(writer, "w") as pipe:
            transport, _ = await asyncio.get_running_loop().connect_read_pipe(
                lambda: self, os.fdopen(reader, "rb")
            )
            with contextlib.closing(transport):
                yield pipe

    def data_received(self, data: bytes) -> None:
        self.tail = (self.tail + data)[-300:]

    def eof_received(self) -> None:
        self._on_end()
