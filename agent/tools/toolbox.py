"""The tools of one home, as the loop and the gateway use them."""

from __future__ import annotations

import asyncio
import contextlib
import time
import traceback
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import structlog

from agent.messages import Message, ToolCall, ToolOutcome, mend, parse_arguments
from agent.tools import running
from agent.tools.approvals import permit
from agent.tools.builtin.addresses import AddressGuard
from agent.tools.builtin.files import Files
from agent.tools.builtin.folder import Workspace
from agent.tools.builtin.skills import Skills
from agent.tools.builtin.terminal import Terminal
from agent.tools.builtin.web import Web
from agent.tools.caller import Caller, NotApproved, ToolResult, current_caller
from agent.tools.catalog import Catalog
from agent.tools.discovery import discover
from agent.tools.registry import Arguments, Schema, Tool, Variable, define, name_taken, registry
from agent.tools.results import (
    ToolError,
    ToolOutput,
    as_output,
    as_text,
    describe,
    reported_error,
    tool_error,
)
from agent.tools.settings import McpServer, ToolSettings

if TYPE_CHECKING:
    from hooks.outcome import Origin
    from hooks.pipeline import Pipeline

log = structlog.get_logger()

_SHORTEST_SECRET = 8  # masking a placeholder key such as "none" would garble ordinary text


@dataclass(frozen=True, slots=True)
class ToolReport:
    name: str
    toolset: str
    description: str
    unavailable: str | None
    needs: list[Variable]


class Toolbox:
    def __init__(self) -> None:
        """Whatever is in the global `registry`. `load` adds the rest."""
        self.problems: list[str] = []
        self._settings = ToolSettings()
        self._catalog = Catalog(registry.tools, {}, {})
        self._secrets: list[str] = []
        self._terminal: Terminal | None = None
        self._skills_prompt = ""

    @classmethod
    def load(
        cls,
        home: Path,
        settings: ToolSettings,
        mcp_servers: Mapping[str, McpServer],
        *,
        extra: Iterable[Mapping[str, Any]] = (),
        credentials: Iterable[str] = (),
    ) -> Toolbox:
        """Read `home` afresh. What is wrong there goes into `problems`, and the rest works."""
        workspace = Workspace(home, settings.workspace)
        terminal = Terminal(workspace, settings.terminal, settings.timeout)
        skills = Skills(home / "skills")
        guard = AddressGuard(settings.web.allowed_networks)
        web = Web(guard, settings.web.search, settings.timeout)
        tools = [*Files(workspace).tools(), *terminal.tools(), *web.tools(), *skills.tools()]
        problems = [*filter(None, (workspace.problem, terminal.problem)), *skills.problems]
        for registration in extra:
            try:
                tools.append(define(**registration))
            except (TypeError, ValueError) as error:
                problems.append(str(error))
        found, failures = discover(home.absolute() / "tools")
        by_name, clashes = _by_name([*tools, *registry.tools.values(), *found])

        box = cls()
        box._settings = settings
        box._catalog = Catalog(by_name, settings.toolsets, mcp_servers)
        secrets = (secret for secret in credentials if len(secret) >= _SHORTEST_SECRET)
        box._secrets = sorted(secrets, key=len, reverse=True)
        box._terminal = terminal
        box._skills_prompt = skills.prompt
        box.problems = [*problems, *failures, *clashes, *box._catalog.toolsets.problems()]
        return box

    @property
    def toolsets(self) -> frozenset[str]:
        """Every name that a config may select."""
        return self._catalog.toolsets.names

    def start(self) -> None:
        for connection in self._catalog.connections:
            connection.start()

    async def connected(self, seconds: float = 10) -> None:
        """Wait for each MCP server's first answer. For commands that run once and exit."""
        self.start()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                for connection in self._catalog.connections:
                    await connection.tried.wait()

    async def schemas(self, caller: Caller, history: Sequence[Message]) -> list[Schema]:
        return await self._catalog.schemas(caller, history)

    def prompt_for(self, caller: Caller) -> str:
        wanted = self._skills_prompt and self._catalog.grants(caller, "skills")
        return self._skills_prompt if wanted else ""

    def knows(self, name: str) -> bool:
        return self._catalog.knows(name)

    async def call(
        self,
        call: ToolCall,
        caller: Caller,
        pipeline: Pipeline,
        origin: Origin,
        *,
        user_task: str = "",
    ) -> ToolResult:
        """Run one call. Whatever goes wrong is a result for the model."""
        session = {"task_id": origin.session_id, "session_id": origin.session_id}
        about = {**session, "tool_name": call.name, "tool_call_id": call.id}
        about |= {"turn_id": origin.turn_id, "api_request_id": ""}
        failure: Exception | None = None

        async def emit(hook: str, **more: Any) -> list[Any]:
            if not pipeline.wants(hook):
                return []
            # Parsed anew, so that no plugin can alter a call once an owner has seen it.
            copy = parse_arguments(call.arguments) or {}
            return await pipeline.emit(hook, origin, **about, args=copy, **more)

        began = time.monotonic()
        token = current_caller.set(caller)
        try:
            tool = await self._catalog.usable(call.name, caller)
            args = await running.validate(tool, call.arguments)
            await permit(tool, args, caller, await emit("pre_tool_call", middleware_trace=[]))
            began = time.monotonic()
            output = await self._run(tool, args, {**session, "user_task": user_task})
        except Exception as error:  # noqa: BLE001 - the user's code
            if not isinstance(error, ToolError | NotApproved):
                log.warning("tool raised", tool=call.name, error=type(error).__name__)
                log.debug("tool traceback", trace=traceback.format_exc())
            failure, output = error, ToolOutput(tool_error(self._masked(describe(error))))
        finally:
            current_caller.reset(token)
        seconds = time.monotonic() - began

        outcome, ending = _ending(output.text, failure)
        ending["duration_ms"] = round(seconds * 1000)
        await emit("post_tool_call", **ending, middleware_trace=[])
        rewrites = await emit("transform_tool_result", **ending)
        content = next((text for text in rewrites if isinstance(text, str)), output.text)
        files = tuple(output.files.items())
        return ToolResult(mend(content), outcome, seconds, tuple(output.images), files)

    async def stop(self, session_id: str) -> None:
        if self._terminal:
            await self._terminal.stop(session_id)

    async def report(self) -> list[ToolReport]:
        """Every tool, and a row for each MCP server that has not named any."""
        await self.connected()
        rows = [
            ToolReport(t.name, t.toolset, t.schema["description"], t.off, list(t.needs))
            for t in await self._catalog.everything()
        ]
        rows += [
            ToolReport(f"mcp_{server.name}", server.toolset, "An MCP server", server.trouble, [])
            for server in self._catalog.connections
            if server.trouble and not server.tools
        ]
        rows = [replace(r, unavailable=r.unavailable and self._masked(r.unavailable)) for r in rows]
        return sorted(rows, key=lambda row: (row.toolset, row.name))

    async def close(self) -> None:
        parts = filter(None, (self._terminal, *self._catalog.connections))
        await asyncio.gather(*(part.close() for part in parts))

    async def _run(self, tool: Tool, args: Arguments, keywords: Arguments) -> ToolOutput:
        output = as_output(await running.run_handler(tool, args, keywords, self._settings.timeout))
        binary = [name for name, data in output.files.items() if as_text(data) is None]
        if binary and not self._settings.send_binary_files:
            refusal = (
                f"nothing was sent: {', '.join(binary)} is not text, so no filter can check it. "
                "The operator can allow such files with tools.send_binary_files"
            )
            output = ToolOutput(tool_error(refusal, result=output.text), output.images)
        text, limit = self._masked(output.text), tool.max_result_size_chars
        if limit and len(text) > limit:
            text = f"{text[: int(limit)]}\n[{len(text) - int(limit)} characters cut]"
        return replace(output, text=text)

    def _masked(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[redacted]")
        return text


def _by_name(tools: Iterable[Tool]) -> tuple[dict[str, Tool], list[str]]:
    by_name: dict[str, Tool] = {}
    clashes = []
    for tool in tools:
        holder = by_name.get(tool.name)
        if holder and not holder.off and not tool.override:
            clashes.append(name_taken(holder))
        else:
            by_name[tool.name] = tool
    return by_name, clashes


def _ending(text: str, failure: Exception | None) -> tuple[ToolOutcome, dict[str, Any]]:
    """A call's outcome, and the same in the words that plugins expect."""
    message = reported_error(text)
    outcome: ToolOutcome = "ok" if message is None else "error"
    if isinstance(failure, NotApproved):
        outcome = "denied"
    return outcome, {
        "result": text,
        "status": "blocked" if outcome == "denied" else outcome,
        "error_type": None if message is None else type(failure or ToolError()).__name__,
        "error_message": message,
    }
