"""Repairs the harmless slips in a tool call, by the schema that the model was shown.

A call is repaired before it is stored, so that plugins, approvals and history all see the call that
runs. A call without a slip is left exactly as it is, and every call is still validated afterwards.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from agent import loose_json
from agent.messages import ToolCall, parse_arguments
from agent.tools.registry import Schema
from hooks.schemas import referenced_part
from hooks.surrogates import repair_surrogates

MAX_DEPTH = 8  # of references and alternatives, which may be circular
_JSON_TYPES: dict[type, set[str]] = {
    str: {"string"},
    bool: {"boolean"},
    int: {"integer", "number"},
    float: {"number"},
    list: {"array"},
    dict: {"object"},
    type(None): {"null"},
}


def repair_call(call: ToolCall, tools: Sequence[Schema]) -> ToolCall:
    """Return the call that the model plainly meant, among the `tools` that it was offered."""
    schemas = {tool["name"]: tool.get("parameters") or {} for tool in tools}
    # Some models put a namespace before the name, or a special token or an index after it.
    qualified = re.split(r"<|:\d+\Z", call.name)[0]
    name = _closest_name(re.split("[.:]", qualified)[-1], schemas)
    if name is None:
        return call
    written = parse_arguments(call.arguments)
    arguments = written if written is not None else _parse_loosely(call.arguments)
    if arguments is None:
        return ToolCall(call.id, name, call.arguments)
    # A schema is the user's, and may be of any shape. Validation reports a broken one.
    with suppress(AttributeError, LookupError, TypeError, RecursionError):
        arguments = _repair_value(arguments, schemas[name], schemas[name])
    text = call.arguments if arguments == written else json.dumps(arguments, ensure_ascii=False)
    # Parsing has turned escapes into characters, which may be lone surrogates.
    return ToolCall(call.id, name, repair_surrogates(text))


def _closest_name(word: str, known: Iterable[str]) -> str | None:
    """The one known word that differs from `word` only in case, spaces and separators."""

    def normalized(text: str) -> str:
        return re.sub(r"""[\s_"'`-]""", "", text).casefold()

    alike = [it for it in known if normalized(it) == normalized(word)]
    return word if word in alike else alike[0] if len(alike) == 1 else None


def _parse_loosely(arguments: str) -> dict[str, Any] | None:
    """Parse arguments that are fenced, encoded twice or not quite JSON."""
    with suppress(ValueError):
        value = loose_json.loads(re.sub(r"\A\s*```\w*|```\s*\Z", "", arguments))
        value = loose_json.loads(value) if isinstance(value, str) else value
        return {} if value is None else value if isinstance(value, dict) else None
    return None


def _repair_value(value: Any, schema: Schema, root: Schema) -> Any:
    options = list(_options(schema, root))
    types = _types(options)
    if types and not types & _JSON_TYPES[type(value)]:
        value = _converted(value, types)
    if isinstance(value, dict):
        return _repair_object(value, options, root)
    if isinstance(value, list):
        items = {"anyOf": [it["items"] for it in options if isinstance(it.get("items"), dict)]}
        return [_repair_value(item, items, root) for item in value]
    any_text = any(it.get("type") == "string" and "enum" not in it for it in options)
    if isinstance(value, str) and not any_text:
        choices = [word for it in options for word in it.get("enum", ()) if isinstance(word, str)]
        alike = {it for it in choices if it.casefold() == value.strip().casefold()}
        return alike.pop() if len(alike) == 1 else value
    return value


def _repair_object(value: dict[str, Any], options: list[Schema], root: Schema) -> dict[str, Any]:
    properties: dict[str, list[Schema]] = {}
    for option in options:
        for key, schema in option.get("properties", {}).items():
            properties.setdefault(key, []).append(schema)
    required = {key for option in options for key in option.get("required", ())}
    result = {}
    for given, item in value.items():
        key = given.strip() if given.strip() in properties.keys() - value.keys() else given
        schema = {"anyOf": properties.get(key, [])}
        types = _types(list(_options(schema, root)))
        # Models fill in an optional argument that they have no use for.
        unset = item is None or (item == "" and "string" not in types)
        if not (unset and types and "null" not in types and key not in required):
            result[key] = _repair_value(item, schema, root)
    return result


def _converted(value: Any, types: set[str]) -> Any:
    """`value` as one of `types` where that changes no meaning, or else as it is."""
    if type(value) is int and "string" in types:
        return str(value)
    if isinstance(value, str):
        with suppress(ValueError):
            parsed = loose_json.loads(value)
            json.dumps(parsed, allow_nan=False)
            if types & _JSON_TYPES[type(parsed)]:
                return parsed
        if value.lstrip().startswith(("[", "{")):
            return value
    return [value] if "array" in types and value is not None else value


def _options(schema: Any, root: Schema, depth: int = 0) -> Iterator[Schema]:
    """`schema`, and each schema that it refers to or combines."""
    if not isinstance(schema, dict) or depth > MAX_DEPTH:
        return
    yield schema
    parts = [part for key in ("anyOf", "oneOf", "allOf") for part in schema.get(key, ())]
    for part in (*parts, referenced_part(schema, root)):
        yield from _options(part, root, depth + 1)


def _types(options: list[Schema]) -> set[str]:
    """The types that the options name, or that their choices have. With none, any will do."""
    types: set[str] = set()
    for option in options:
        named = option.get("type", ())
        types.update([named] if isinstance(named, str) else named)
        types.update(*(_JSON_TYPES[type(choice)] for choice in option.get("enum", ())))
    return types
