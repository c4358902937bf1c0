"""Tools whose schema comes from a typed function and its docstring."""

import inspect
import re
from collections.abc import Awaitable, Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeVar, get_type_hints, overload

import msgspec

from agent.tools.registry import Arguments, Schema, Tool, registry
from agent.tools.results import ToolError, ToolOutput, tool_result

Function = TypeVar("Function", bound=Callable[..., Any])

# Sluice supplies these, so the model neither sees nor sets them.
_SUPPLIED = ("task_id", "session_id", "user_task")


@overload
def tool(function: Function, /) -> Function: ...
@overload
def tool(**options: Any) -> Callable[[Function], Function]: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Register a function, and leave it as it is. `options` are those of `registry.register`."""

    def decorate(function: Function) -> Function:
        registry.add(tool_from_function(function, **options))
        return function

    return decorate if function is None else decorate(function)


def tool_from_function(
    function: Callable[..., Any], toolset: str = "", *, name: str = "", **options: Any
) -> Tool:
    """Build a tool from a function's type hints and docstring, without registering it."""
    return _build_tool(Tool, function, _SUPPLIED, toolset, name or function.__name__, options)


@dataclass(eq=False)
class HostTool(Tool):
    """A tool of the program that runs the loop. It is handed `Caller.host`, as no other is."""

    _: KW_ONLY
    # Given that host, it says whether the tool is worth its place in a request.
    is_offered: Callable[[Any], Awaitable[bool]] | None = None


def host_tool(function: Callable[..., Any], toolset: str = "", **options: Any) -> Tool:
    """Build a `HostTool` from a function whose parameter `context` takes the caller's `host`."""
    name = function.__name__
    return _build_tool(HostTool, function, ("context",), toolset or name, name, options)


def _build_tool(
    kind: type[Tool],
    function: Callable[..., Any],
    hidden: tuple[str, ...],
    toolset: str,
    name: str,
    options: dict[str, Any],
) -> Tool:
    accepted = inspect.signature(function).parameters
    fields = [
        parameter
        for parameter in accepted.values()
        if parameter.name not in hidden
        and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]
    hints = get_type_hints(function, include_extras=True)
    types = {field.name: hints.get(field.name, Any) for field in fields}
    summary, notes = _read_docstring(inspect.getdoc(function) or "")
    try:
        parameters = _parameters(fields, types, notes)
    except TypeError as error:
        raise ValueError(f"tool {name!r}: a parameter's type has no JSON form: {error}") from None

    def invoke(args: Arguments, supplied: Arguments) -> Any:
        if unknown := sorted(args.keys() - types.keys()):
            raise ToolError(f"{name} has no argument {unknown[0]!r}; it takes {list(types)}")
        values = {key: msgspec.convert(args[key], types[key], strict=False) for key in args}
        return function(**values, **{key: supplied[key] for key in supplied if key in accepted})

    def run(args: Arguments, **supplied: Any) -> str | ToolOutput:
        return _encoded(invoke(args, supplied))

    async def run_async(args: Arguments, **supplied: Any) -> str | ToolOutput:
        return _encoded(await invoke(args, supplied))

    is_async = inspect.iscoroutinefunction(function)
    schema = {"description": options.pop("description", summary), "parameters": parameters}
    toolset = toolset or function.__module__.rpartition(".")[2]
    return kind(name, toolset, schema, run_async if is_async else run, is_async=is_async, **options)


def _encoded(value: object) -> str | ToolOutput:
    return value if isinstance(value, str | ToolOutput) else tool_result(value)


def _parameters(
    fields: list[inspect.Parameter], types: dict[str, Any], notes: dict[str, str]
) -> Schema:
    schemas, definitions = msgspec.json.schema_components(types.values())
    parameters: Schema = {"properties": dict(zip(types, schemas, strict=True))}
    for key, schema in parameters["properties"].items():
        # Some providers refuse an enum that has no type.
        if "enum" in schema and all(isinstance(value, str) for value in schema["enum"]):
            schema["type"] = "string"
        if key in notes:
            schema["description"] = notes[key]
    if required := [field.name for field in fields if field.default is field.empty]:
        parameters["required"] = required
    if definitions:
        parameters["$defs"] = definitions
    return parameters


def _read_docstring(text: str) -> tuple[str, dict[str, str]]:
    """The description, and a note for each parameter, in Google's style or Sphinx's."""
    summary = re.split(r"^(?:(?:Args|Arguments|Returns|Raises):$|:param )", text, flags=re.M)[0]
    entries = re.findall(r"^:param (?:\S+ )?(\w+):(.*(?:\n +.*)*)", text, re.M)
    if section := re.search(r"^(?:Args|Arguments):\n(( +).*(?:\n(?: .*)?)*)", text, re.M):
        indent = section[2]
        entry = rf"^{indent}(\w+)(?: \(.*?\))?:(.*(?:\n{indent} +.*)*)"
        entries += re.findall(entry, section[1], re.M)
    return " ".join(summary.split()), {key: " ".join(note.split()) for key, note in entries}
