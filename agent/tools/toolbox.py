"""The tools of one home: which there are, and who may have which."""

import asyncio
import contextlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from agent.messages import Message, ToolCall
from agent.tools import on_demand, running
from agent.tools.builtin.files import Files
from agent.tools.builtin.skills import Skills
from agent.tools.builtin.terminal import Terminal
from agent.tools.builtin.web import Web
from agent.tools.builtin.workspace import Workspace
from agent.tools.caller import Caller, NotApproved, ToolResult
from agent.tools.decorator import HostTool
from agent.tools.discovery import discover
from agent.tools.guard import CallGuard
from agent.tools.invocation import Invocation
from agent.tools.registry import Schema, Tool, registry
from agent.tools.results import ToolError
from agent.tools.settings import McpServer, ToolSettings
from hooks.filters import REDACTED
from hooks.filters.secrets import distinctive_credentials
from hooks.outcome import Origin
from hooks.pipeline import Pipeline
from hooks.plugins import PluginSkill
from hooks.surrogates import repair_surrogates

if TYPE_CHECKING:
    from agent.tools.mcp.connection import Connection

CORE = "core"


class Toolbox:
    """The tools of one configuration. `problems` lists those that could not be loaded."""

    def __init__(self) -> None:
        """Start with the tools of the global `registry`. `load` builds a home's whole set."""
        self.problems: list[str] = []
        self._settings = ToolSettings()
        self._tools = registry.tools
        self._servers: list[Connection] = []
        self._availability = running.Availability()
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
        extra: Iterable[Tool | Mapping[str, Any]] = (),
        yielding: Iterable[Tool] = (),
        credentials: Iterable[str] = (),
        plugin_skills: Iterable[PluginSkill] = (),
    ) -> Self:
        """Read `home` afresh. What is wrong there goes into `problems`, and the rest works.

        Each of the `yielding` tools is left out if the home has a tool or toolset of its name.
        """
        box, workspace = cls(), Workspace(home, settings.workspace)
        skills = Skills(workspace, plugin_skills)

        def readable(caller: Caller) -> list[Path]:
            return skills.paths if "skills" in box._expanded(caller.toolsets) else []

        terminal = Terminal(workspace, settings, readable)
        box._settings, box._terminal, box._skills_prompt = settings, terminal, skills.prompt
        box._secrets = sorted(distinctive_credentials(credentials), key=len, reverse=True)
        found, failures = discover(home)
        box.problems = [*filter(None, (workspace.problem, terminal.problem)), *skills.problems]
        box.problems += failures

        box._tools = {}
        for builtin in (Files(workspace), terminal, Web(settings), skills):
            box._add(*builtin.tools())
        for given in extra:
            try:
                box._add(given if isinstance(given, Tool) else Tool(**given))
            except (TypeError, ValueError) as error:
                box.problems.append(str(error))
        box._add(*registry.tools.values(), *found)

        taken = box.toolsets  # a server named `files` must not come with that toolset's grant
        for name, server in mcp_servers.items():
            if server.enabled:
                from agent.tools.mcp.connection import Connection

                toolset = f"mcp-{name}" if name in taken else name
                box._servers.append(Connection(name, toolset, server, home))
        for tool in yielding:
            if tool.name not in box._tools and tool.toolset not in box.toolsets:
                box._add(tool)
        box._check_includes()
        box._check_marks()
        box.problems = repair_surrogates(box.problems)  # they quote the names of files
        return box

    def _add(self, *tools: Tool) -> None:
        for tool in tools:
            holder = self._tools.get(tool.name)
            if holder and not holder.unavailable and not tool.override:
                self.problems.append(holder.name_clash())
            else:
                self._tools[tool.name] = tool

    def _check_includes(self) -> None:
        for name, members in self._settings.toolsets.items():
            for member in members:
                if member not in self.toolsets:
                    known = ", ".join(sorted(self.toolsets))
                    problem = f"there is no toolset {member!r} (known: {known})"
                elif name in self._expanded([member]):
                    problem = f"includes itself through {member!r}"
                else:
                    continue
                self.problems.append(f"tools.toolsets.{name}: {problem}")

    def _check_marks(self) -> None:
        """Report each entry of `tools.marks` that names no tool or toolset.

        A server's tools are not known yet, so any name with a server's prefix passes.
        """
        prefixes = tuple(server.prefix for server in self._servers)
        for name in self._settings.marks:
            if not (name in self._tools or name in self._registered() or name.startswith(prefixes)):
                self.problems.append(
                    f"tools.marks.{name}: no tool has that name or is registered in such a toolset"
                )

    def _with_marks(self, tool: Tool) -> Tool:
        """Lay the operator's marks over a tool's own. Those for the tool win over its toolset's."""
        for marks in filter(None, map(self._settings.marks.get, (tool.toolset, tool.name))):
            if marks.untrusted is not None:
                tool = replace(tool, untrusted=marks.untrusted)
            if marks.outward is not None:
                tool = replace(tool, outward=marks.outward)
        return tool

    @property
    def toolsets(self) -> frozenset[str]:
        """Every name that a config may select."""
        return frozenset({CORE, *self._registered(), *self._settings.toolsets})

    def _registered(self) -> set[str]:
        return {it.toolset for it in self._tools.values()} | {it.toolset for it in self._servers}

    def _expanded(self, names: Iterable[str]) -> set[str]:
        """`names`, and all the toolsets that they include."""
        includes = {CORE: self._registered(), **self._settings.toolsets}
        found: set[str] = set()
        pending = list(names)
        while pending:
            if (name := pending.pop()) not in found:
                found.add(name)
                pending += includes.get(name, ())
        return found

    def _get(self, name: str) -> Tool | None:
        tables = (self._tools, *(server.tools for server in self._servers))
        return next((table[name] for table in tables if name in table), None)

    def _remote(self, granted: set[str]) -> list[Tool]:
        up = (it for it in self._servers if it.toolset in granted and not it.problem)
        tools = (tool for it in up for tool in it.tools.values() if self._get(tool.name) is tool)
        return sorted(tools, key=lambda tool: tool.name)

    def common(self, one: Iterable[str], other: Iterable[str]) -> list[str]:
        """Return the toolsets that both selections include."""
        return sorted(self._expanded(one) & self._expanded(other))

    def has(self, tool: Tool) -> bool:
        """Tell whether its name means this very tool."""
        return self._get(tool.name) is tool

    def knows(self, name: str) -> bool:
        return bool(self._get(name) or (name == on_demand.FIND and self._servers))

    async def schemas(self, caller: Caller, history: Sequence[Message]) -> list[Schema]:
        """Return the schemas of the tools that this caller may use and that work just now."""
        granted = self._expanded(caller.toolsets)
        own = await self._availability.checked(
            tool for _, tool in sorted(self._tools.items()) if tool.toolset in granted
        )
        own = [tool for tool in own if await _is_offered(tool, caller)]
        remote = self._remote(granted)
        if on_demand.FIND not in self._tools:
            remote = on_demand.offered(remote, history)
        return [tool.schema for tool in own + remote if not tool.unavailable]

    def prompt_for(self, caller: Caller) -> str:
        """Return the list of skills for the system prompt, if the caller may open them."""
        wanted = self._skills_prompt and "skills" in self._expanded(caller.toolsets)
        return self._skills_prompt if wanted else ""

    async def _usable(self, name: str, caller: Caller) -> Tool:
        tool, granted = self._get(name), self._expanded(caller.toolsets)
        if tool is None and name == on_demand.FIND and (remote := self._remote(granted)):
            return on_demand.finder(remote)
        if tool is None:
            raise ToolError(f"unknown tool {name[:100]!r}")
        if tool.toolset not in granted:
            raise NotApproved(f"tool {name!r} is not enabled for this user in this chat")
        [tool] = await self._availability.checked([tool])
        if tool.unavailable:
            raise ToolError(f"tool {name!r} is unavailable: {tool.unavailable}")
        return self._with_marks(tool)

    async def call(
        self,
        call: ToolCall,
        caller: Caller,
        pipeline: Pipeline,
        origin: Origin,
        *,
        user_task: str = "",
    ) -> ToolResult:
        """Run one call. Whatever goes wrong is a result for the model. May raise `CallDeferred`."""
        mode, guard = self._settings.guard, None
        if caller.conversation and mode != "off":
            guard = CallGuard(call, caller.conversation, mode == "ask", pipeline, origin, self._get)
        invocation = Invocation(call, caller, pipeline, origin, self._settings, self._masked, guard)
        return await invocation.run(partial(self._usable, call.name, caller), user_task)

    def _masked(self, text: str) -> str:
        """Remove Sluice's own credentials from a text that the provider will see.

        The chat's filters would also take out whatever looks like a key, and so corrupt a file that
        the model reads and writes back.
        """
        for secret in self._secrets:
            text = text.replace(secret, REDACTED)
        for server in self._servers:
            text = server.masked(text)
        return text

    async def list_tools(self) -> list[Tool]:
        """List every tool as it stands now, and each MCP server that has named none."""
        await self.connected()
        remote = [tool for server in self._servers for tool in server.list_tools()]
        tools = await self._availability.checked([*self._tools.values(), *remote])
        tools.sort(key=lambda tool: (tool.toolset, tool.name))
        return [
            replace(tool, unavailable=tool.unavailable and self._masked(tool.unavailable))
            for tool in map(self._with_marks, tools)
        ]

    def start(self) -> None:
        """Begin connecting to the MCP servers in the background."""
        for server in self._servers:
            server.start()

    async def connected(self, seconds: float = 10) -> None:
        """Wait for each MCP server's first answer. For commands that run once and exit."""
        self.start()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                for server in self._servers:
                    await server.tried.wait()

    async def stop(self, session_id: str) -> None:
        """Kill a session's terminal commands."""
        if self._terminal:
            await self._terminal.stop(session_id)

    async def close(self) -> None:
        parts = filter(None, (self._terminal, *self._servers))
        await asyncio.gather(*(part.close() for part in parts))


async def _is_offered(tool: Tool, caller: Caller) -> bool:
    if isinstance(tool, HostTool) and tool.is_offered and caller.host:
        return await tool.is_offered(caller.host)
    return True
