"""Stands one search tool in for MCP schemas that would cost too many tokens.

What has been loaded is read back from history, so it survives a restart and needs no state.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

import msgspec

from agent.messages import Message
from agent.tools.registry import Schema

FIND = "find_tools"
BUDGET_BYTES = 2_500
MAX_FOUND = 5
MAX_LOADED = 20
_INDEX_CHARS = 600


class _Query(msgspec.Struct):
    query: str


def too_many(schemas: Sequence[Schema]) -> bool:
    return len(schemas) > MAX_FOUND and len(msgspec.json.encode(schemas)) > BUDGET_BYTES


def finder(counts: dict[str, int]) -> Schema:
    """The search tool's schema, given how many tools each server has."""
    index = ", ".join(f"{server} ({count})" for server, count in counts.items())
    return {
        "name": FIND,
        "description": f"Load more tools by keywords or name. From: {index[:_INDEX_CHARS]}",
        "parameters": {
            "type": "object",
            "properties": {"query": {"type": "string"}},
            "required": ["query"],
        },
    }


def search(schemas: Sequence[Schema], query: str) -> list[Schema]:
    words = set(re.findall(r"[^\W_]+", query.lower()))
    named = set(re.findall(r"[\w-]+", query))

    def score(schema: Schema) -> int:
        name, description = schema["name"].lower(), schema["description"].lower()
        parts = re.split(r"[_-]", name)
        hits = sum(2 * (word in parts) + (word in name) + (word in description) for word in words)
        return hits + 1000 * (schema["name"] in named)

    return sorted(filter(score, schemas), key=score, reverse=True)[:MAX_FOUND]


def loaded(schemas: Sequence[Schema], history: Sequence[Message]) -> list[Schema]:
    """Those that this conversation most recently found or called."""
    known = {schema["name"] for schema in schemas}
    names: set[str] = set()
    calls = (call["function"] for m in reversed(history) for call in m.get("tool_calls") or ())
    for call in calls:
        if len(names) >= MAX_LOADED:
            break
        if call["name"] in known:
            names.add(call["name"])
        elif call["name"] == FIND:
            try:
                query = msgspec.json.decode(call["arguments"], type=_Query).query
            except msgspec.DecodeError:
                continue
            names.update(schema["name"] for schema in search(schemas, query))
    return [schema for schema in schemas if schema["name"] in names]
