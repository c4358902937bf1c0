"""What a tool is, and where tool files put theirs."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import KW_ONLY, InitVar, dataclass, field
from enum import Enum, auto
from typing import Any

import msgspec

from hooks.surrogates import repair_surrogates

Arguments = dict[str, Any]
Schema = dict[str, Any]
Declared = Iterable[str | Mapping[str, Any]]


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


def declared_variables(declared: Declared) -> list[Variable]:
    """Parse `requires_env`, whose entries are names or tables."""
    entries = [declared] if isinstance(declared, str) else declared
    tables = ({"name": entry} if isinstance(entry, str) else dict(entry) for entry in entries)
    given = [{key: value for key, value in it.items() if value is not None} for it in tables]
    return msgspec.convert(given, list[Variable])


class SendsOnly(Enum):
    """The `outward` of a web tool. Only this argument leaves, so the guard can judge its value."""

    URL = auto()
    QUERY = auto()


@dataclass(eq=False)
class Tool:
    """A schema for the model, and the handler that runs its calls. Raises `ValueError` if invalid.

    The positional fields are in the order that tools written for Hermes Agent pass them.
    """

    name: str
    toolset: str
    schema: Schema
    handler: Callable[..., Any]
    check_fn: Callable[[], object] | None = None
    requires_env: Declared | None = None
    is_async: bool = False
    description: InitVar[str] = ""  # for a schema that has none
    emoji: str = ""  # unused, since progress lines show names only
    max_result_size_chars: float | None = None
    dynamic_schema_overrides: Callable[[], Schema] | None = None
    override: bool = False
    _: KW_ONLY
    needs_approval: bool | Callable[[Arguments], str] = False  # a callable words the action
    untrusted: bool = False  # an outsider may have written its results
    # Whether it sends something out, or changes something that lasts.
    outward: bool | SendsOnly | Callable[[Arguments], bool] = False
    timeout: float | None = None
    unavailable: str | None = None  # why it cannot work
    needs: list[Variable] = field(init=False)

    def __post_init__(self, description: str) -> None:
        """Check the tool at once, since a model's API refuses a whole request over a bad one."""
        try:
            if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", self.name):
                raise ValueError("a name is 1 to 64 letters, digits, _ or -")
            if not isinstance(self.toolset, str) or not self.toolset:
                raise ValueError("toolset must be a name")
            if not callable(self.handler):
                raise ValueError("handler must be callable")
            if self.check_fn is not None and not callable(self.check_fn):
                raise ValueError("check_fn must be a function, not its result")
            if not isinstance(self.untrusted, bool):
                raise ValueError("untrusted must be True or False")
            if not isinstance(self.outward, bool | SendsOnly) and not callable(self.outward):
                raise ValueError("outward must be True, False or a function of the arguments")
            self.schema = repair_surrogates(_function_object(self.name, self.schema, description))
            self.needs = declared_variables(self.requires_env or ())
        except (TypeError, ValueError) as error:
            raise ValueError(f"tool {self.name!r}: {error}") from None

    def is_outward(self, args: Arguments) -> bool:
        """Whether this call's arguments leave the machine, or it changes something that lasts."""
        return bool(self.outward(args) if callable(self.outward) else self.outward)

    def name_clash(self) -> str:
        """Return the error for another tool that wants this one's name."""
        return (
            f"tool {self.name!r} is already in toolset {self.toolset!r}; "
            "rename yours or pass override=True"
        )


def _function_object(name: str, schema: object, description: str) -> Schema:
    """A private copy of `schema`, in the one shape that every provider takes."""
    if not isinstance(schema, Mapping):
        raise ValueError("schema must be a dict with description and parameters")
    bare = schema.get("function", schema)
    parameters = bare if "properties" in bare else bare.get("parameters") or {}
    if not isinstance(parameters, Mapping) or parameters.get("type", "object") != "object":
        raise ValueError("schema's parameters must describe an object")
    parameters = {"type": "object", "properties": {}, **parameters}
    return {
        "name": name,
        "description": str(bare.get("description") or description),
        "parameters": json.loads(json.dumps(parameters, allow_nan=False)),
    }


class Registry:
    """The tools that a program or a tool file has registered."""

    def __init__(self) -> None:
        self.tools: dict[str, Tool] = {}
        self._collected: ContextVar[list[Tool] | None] = ContextVar("collected", default=None)

    def register(self, *args: Any, **kwargs: Any) -> None:
        """Add a tool. The arguments are those of `Tool`."""
        self.add(Tool(*args, **kwargs))

    def add(self, tool: Tool) -> None:
        """Add a tool. Taking a name from another toolset needs `override`."""
        if (collected := self._collected.get()) is not None:
            collected.append(tool)
            return
        holder = self.tools.get(tool.name)
        if holder and holder.toolset != tool.toolset and not tool.override:
            raise ValueError(holder.name_clash())
        self.tools[tool.name] = tool

    @contextmanager
    def collecting(self) -> Iterator[list[Tool]]:
        """Divert registrations to a list, so that loading a folder leaves nothing behind here."""
        collected: list[Tool] = []
        token = self._collected.set(collected)
        try:
            yield collected
        finally:
            self._collected.reset(token)


registry = Registry()
