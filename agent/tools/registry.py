"""What a tool is, and where tool files put theirs."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import msgspec

Arguments = dict[str, Any]
Schema = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Variable:
    """An environment variable that a tool needs."""

    name: str
    description: str = ""
    url: str = ""
    secret: bool = True

    @property
    def missing(self) -> bool:
        return not os.environ.get(self.name)


@dataclass(frozen=True, slots=True, weakref_slot=True, eq=False)
class Tool:
    name: str
    toolset: str
    schema: Schema  # the bare function object
    handler: Callable[..., Any]
    is_async: bool = False
    check_fn: Callable[[], object] | None = None
    needs: tuple[Variable, ...] = ()
    needs_approval: bool | Callable[[Arguments], str] = False  # a callable words the action
    timeout: float | None = None
    max_result_size_chars: float | None = None
    dynamic_schema_overrides: Callable[[], Schema] | None = None
    override: bool = False
    off: str | None = None  # why it cannot work, where that is known without a check


def define(
    name: str,
    toolset: str,
    schema: Mapping[str, Any],
    handler: Callable[..., Any],
    check_fn: Callable[[], object] | None = None,
    requires_env: Iterable[str | Mapping[str, Any]] | None = None,
    is_async: bool = False,
    description: str = "",
    emoji: str = "",  # Hermes tools pass it; progress lines show names only
    max_result_size_chars: float | None = None,
    dynamic_schema_overrides: Callable[[], Schema] | None = None,
    override: bool = False,
    *,
    needs_approval: bool | Callable[[Arguments], str] = False,
    timeout: float | None = None,
) -> Tool:
    """Check a registration now, since a model's API refuses a whole request over one bad tool."""
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        raise ValueError(f"tool {name!r}: a name is 1 to 64 letters, digits, _ or -")
    try:
        if not isinstance(toolset, str) or not toolset:
            raise ValueError("toolset must be a name")
        if not callable(handler):
            raise ValueError("handler must be callable")
        if check_fn is not None and not callable(check_fn):
            raise ValueError("check_fn must be a function, not its result")
        return Tool(
            name,
            toolset,
            function_object(name, schema, description),
            handler,
            is_async=is_async,
            check_fn=check_fn,
            needs=declared_variables(requires_env or ()),
            needs_approval=needs_approval,
            timeout=timeout,
            max_result_size_chars=max_result_size_chars,
            dynamic_schema_overrides=dynamic_schema_overrides,
            override=override,
        )
    except (TypeError, ValueError) as error:
        raise ValueError(f"tool {name!r}: {error}") from None


def function_object(name: str, schema: Mapping[str, Any], description: str = "") -> Schema:
    """A private copy of `schema`, in the one shape that every provider takes."""
    if not isinstance(schema, Mapping):
        raise ValueError("schema must be a dict with description and parameters")
    schema = schema.get("function", schema)
    if "properties" in schema:
        schema = {"description": schema.get("description"), "parameters": schema}
    parameters = schema.get("parameters") or {}
    if not isinstance(parameters, Mapping) or parameters.get("type", "object") != "object":
        raise ValueError("schema's parameters must describe an object")
    parameters = {"type": "object", "properties": {}, **parameters}
    return {
        "name": name,
        "description": str(schema.get("description") or description),
        "parameters": json.loads(json.dumps(parameters, allow_nan=False)),
    }


def declared_variables(declared: Iterable[str | Mapping[str, Any]]) -> tuple[Variable, ...]:
    entries = [declared] if isinstance(declared, str) else declared
    return tuple(
        Variable(entry) if isinstance(entry, str) else msgspec.convert(entry, Variable)
        for entry in entries
    )


class Registry:
    def __init__(self) -> None:
        self.tools: dict[str, Tool] = {}
        self._collected: ContextVar[list[Tool] | None] = ContextVar("collected", default=None)

    def register(self, *args: Any, **kwargs: Any) -> None:
        """Add a tool. The arguments are those of `define`."""
        self.add(define(*args, **kwargs))

    def add(self, tool: Tool) -> None:
        if (collected := self._collected.get()) is not None:
            collected.append(tool)
            return
        holder = self.tools.get(tool.name)
        if holder and holder.toolset != tool.toolset and not tool.override:
            raise ValueError(name_taken(holder))
        self.tools[tool.name] = tool

    def deregister(self, name: str) -> None:
        self.tools.pop(name, None)

    @contextmanager
    def collecting(self) -> Iterator[list[Tool]]:
        """Divert registrations to a list, so that loading a folder leaves nothing behind here."""
        collected: list[Tool] = []
        token = self._collected.set(collected)
        try:
            yield collected
        finally:
            self._collected.reset(token)


def name_taken(holder: Tool) -> str:
    return (
        f"tool {holder.name!r} is already in toolset {holder.toolset!r}; "
        "rename yours or pass override=True"
    )


registry = Registry()
