"""Offers one search tool in place of MCP schemas that would cost too many tokens.

What has been loaded is read back from history, so it survives a restart and needs no state.
"""

import re
from collections import Counter
from collections.abc import Sequence

import msgspec

from agent.messages import Message, calls_of, parse_arguments
from agent.tools.decorator import tool_from_function
from agent.tools.registry import Tool

FIND = "find_tools"
BUDGET_BYTES = 2_500
MAX_FOUND = 5
MAX_LOADED = 20


def offered(tools: list[Tool], history: Sequence[Message]) -> list[Tool]:
    """Return all of `tools` if they are small, or else the finder and those lately used."""
    schemas = [tool.schema for tool in tools]
    if len(tools) <= MAX_FOUND or len(msgspec.json.encode(schemas)) <= BUDGET_BYTES:
        return tools
    known = {tool.name for tool in tools}
    loaded: set[str] = set()
    for call in (call for message in reversed(history) for call in calls_of(message)):
        if len(loaded) >= MAX_LOADED:
            break
        if call.name in known:
            loaded.add(call.name)
        elif call.name == FIND:
            query = (parse_arguments(call.arguments) or {}).get("query", "")
            loaded.update(tool.name for tool in _search(tools, str(query)))
    return [finder(tools), *(tool for tool in tools if tool.name in loaded)]


def finder(tools: list[Tool]) -> Tool:
    """Make the tool that searches `tools` by keywords."""

    def find_tools(query: str) -> dict[str, object]:
        if found := _search(tools, query):
            return {"loaded": {tool.name: tool.schema["description"][:200] for tool in found}}
        return {"loaded": {}, "all_names": [tool.name for tool in tools[:200]]}

    counts = Counter(tool.toolset for tool in tools)
    index = ", ".join(f"{server} ({count})" for server, count in counts.items())[:600]
    return tool_from_function(
        find_tools, description=f"Load more tools by keywords or name. From: {index}"
    )


def _search(tools: list[Tool], query: str) -> list[Tool]:
    words = set(re.findall(r"[^\W_]+", query.lower()))
    named = set(re.findall(r"[\w-]+", query))

    def score(tool: Tool) -> int:
        name, description = tool.name.lower(), tool.schema["description"].lower()
        parts = re.split(r"[_-]", name)
        hits = sum(2 * (word in parts) + (word in name) + (word in description) for word in words)
        return hits + 1000 * (tool.name in named)

    return sorted(filter(score, tools), key=score, reverse=True)[:MAX_FOUND]
