"""Every tool that one configuration brings, and who may see which."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from agent.messages import Message
from agent.tools import on_demand
from agent.tools.availability import Availability
from agent.tools.caller import Caller, NotApproved
from agent.tools.mcp import Connection
from agent.tools.registry import Arguments, Schema, Tool, define
from agent.tools.results import ToolError, tool_result
from agent.tools.settings import McpServer
from agent.tools.toolsets import CORE, Toolsets


class Catalog:
    def __init__(
        self,
        tools: Mapping[str, Tool],
        named: Mapping[str, list[str]],
        servers: Mapping[str, McpServer],
    ) -> None:
        self._tools = tools
        self._named = named
        self._availability = Availability()
        # A server named `files` must not come with the grant of the toolset of that name.
        taken = {CORE, *named, *(tool.toolset for tool in tools.values())}
        self.connections = [
            Connection(name, f"mcp-{name}" if name in taken else name, settings)
            for name, settings in servers.items()
            if settings.enabled
        ]

    @property
    def toolsets(self) -> Toolsets:
        sources: Iterable[Tool | Connection] = (*self._tools.values(), *self.connections)
        return Toolsets((source.toolset for source in sources), self._named)

    def get(self, name: str) -> Tool | None:
        tables = (self._tools, *(connection.tools for connection in self.connections))
        return next((table[name] for table in tables if name in table), None)

    def knows(self, name: str) -> bool:
        return self.get(name) is not None or (name == on_demand.FIND and bool(self.connections))

    def grants(self, caller: Caller, toolset: str) -> bool:
        return toolset in self.toolsets.expand(caller.toolsets)

    async def everything(self) -> list[Tool]:
        remote = [tool for connection in self.connections for tool in connection.tools.values()]
        return await self._availability.checked([*self._tools.values(), *remote])

    async def schemas(self, caller: Caller, history: Sequence[Message]) -> list[Schema]:
        granted = self.toolsets.expand(caller.toolsets)
        own = await self._availability.checked(
            tool for _, tool in sorted(self._tools.items()) if tool.toolset in granted
        )
        schemas = [tool.schema for tool in own if not tool.off]
        remote = self._remote(caller)
        deferred = [tool.schema for tool in remote]
        if on_demand.FIND in self._tools or not on_demand.too_many(deferred):
            return schemas + deferred
        return [*schemas, _finder(remote).schema, *on_demand.loaded(deferred, history)]

    async def usable(self, name: str, caller: Caller) -> Tool:
        """The tool of that name, or a `ToolError` that says why this caller cannot have it."""
        tool = self.get(name)
        if tool is None and name == on_demand.FIND and (remote := self._remote(caller)):
            return _finder(remote)
        if tool is None:
            raise ToolError(f"unknown tool {name[:100]!r}")
        if not self.grants(caller, tool.toolset):
            raise NotApproved(f"tool {name!r} is not enabled for this user in this chat")
        [tool] = await self._availability.checked([tool])
        if tool.off:
            raise ToolError(f"tool {name!r} is unavailable: {tool.off}")
        return tool

    def _remote(self, caller: Caller) -> list[Tool]:
        tools = {
            name: tool
            for connection in self.connections
            if not connection.trouble and self.grants(caller, connection.toolset)
            for name, tool in connection.tools.items()
            if self.get(name) is tool
        }
        return [tools[name] for name in sorted(tools)]


def _finder(remote: list[Tool]) -> Tool:
    def find(args: Arguments) -> str:
        found = on_demand.search([tool.schema for tool in remote], args["query"])
        if not found:
            return tool_result(loaded={}, all_names=[tool.name for tool in remote[:200]])
        return tool_result(loaded={schema["name"]: schema["description"][:200] for schema in found})

    schema = on_demand.finder(Counter(tool.toolset for tool in remote))
    return define(on_demand.FIND, CORE, schema, find)
