"""Changes a request to meet a server's needs, in the ways that all protocols share."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from agent.messages import Message, assistant_message, calls_of, user_message
from agent.providers.base import Json, Request
from agent.providers.history import normalize_history
from agent.providers.needs import Need, Needs
from hooks.schemas import referenced_part

FRESH = "fresh"  # marks the first message after a server refused the reasoning before it
NO_TOOLS_PROMPT = (
    "You have no tools. You cannot browse, read or write files, run commands, save notes or set "
    "reminders. If a request needs any of that, say so, and never make up a result."
)
_COMBINATORS = ("allOf", "oneOf", "anyOf")


def adapt_request(request: Request, needs: Needs, keep_phases: bool) -> Request:
    """Return `request` in a form that meets the server's `needs`."""
    system, tools = request.system, request.tools
    messages = _without_stale_reasoning(request.messages, Need.FRESH_REASONING in needs)
    if Need.NO_TOOLS in needs:
        system = f"{system}\n\n{NO_TOOLS_PROMPT}".lstrip() if tools else system
        messages, tools = [*map(_tool_use_as_text, messages)], ()
    messages = normalize_history(messages, keep_phases)
    if Need.SHORT_CALL_IDS in needs:
        messages = [*map(_with_short_call_ids, messages)]
    if Need.ANSWER_AFTER_RESULTS in needs:
        messages = [*_with_answers_after_results(messages)]
    if Need.FLAT_SCHEMAS in needs:
        tools = [flatten_schema(tool) for tool in tools]
    return replace(request, system=system, messages=messages, tools=tools)


def flatten_schema(tool: Json) -> Json:
    """The tool with no `oneOf`, `anyOf` or `allOf` at the top of its schema.

    The result accepts all that the original does, and calls are still validated against the
    original. The alternatives move into the description, where the model can read them.
    """
    schema = tool.get("parameters") or {}
    if not any(key in schema for key in _COMBINATORS):
        return tool
    flat = _flattened(schema, schema, depth=0)
    choices = [
        " + ".join(required)
        for part in (*schema.get("oneOf", ()), *schema.get("anyOf", ()))
        if (required := _flattened(part, schema, depth=1)["required"])
    ]
    rule = f"Give one of: {'; '.join(dict.fromkeys(choices))}." if len(set(choices)) > 1 else ""
    description = f"{tool.get('description', '')} {rule}".strip()
    return tool | {"description": description, "parameters": flat | {"type": "object"}}


def _flattened(schema: Any, root: Json, depth: int) -> Json:
    if not isinstance(schema, dict) or depth > 8:  # `true`, or a circle of references
        return {"properties": {}, "required": []}
    variants: dict[str, list[Any]] = {key: [it] for key, it in schema.get("properties", {}).items()}
    required = list(schema.get("required", ()))
    groups = {key: schema.get(key, ()) for key in _COMBINATORS}
    if depth:
        groups["allOf"] = [*groups["allOf"], referenced_part(schema, root)]
    for combinator, members in groups.items():
        parts = [_flattened(member, root, depth + 1) for member in members]
        for part in parts:
            for key, it in part["properties"].items():
                if key not in schema.get("properties", {}) and it not in variants.get(key, ()):
                    variants.setdefault(key, []).append(it)
            by_all = (k for k in part["required"] if all(k in each["required"] for each in parts))
            required += part["required"] if combinator == "allOf" else by_all
    properties = {key: it[0] if len(it) == 1 else {"anyOf": it} for key, it in variants.items()}
    rest = {key: it for key, it in schema.items() if key not in _COMBINATORS}
    return rest | {"properties": properties, "required": list(dict.fromkeys(required))}


def _without_stale_reasoning(messages: Sequence[Message], all_stale: bool) -> list[Message]:
    marks = (n for n, message in enumerate(messages) if FRESH in message.get("native", ()))
    stale = len(messages) if all_stale else max(marks, default=0)
    return [*map(_without_reasoning, messages[:stale]), *messages[stale:]]


def _without_reasoning(message: Message) -> Message:
    if message["role"] != "assistant":
        return message
    native = message.get("native", {})
    return message | {"native": {"phase": native["phase"]} if "phase" in native else {}}


def _tool_use_as_text(message: Message) -> Message:
    """Describe another model's calls and results in words, for a server that takes neither."""
    if message["role"] == "tool":
        return user_message(f"[A tool returned]\n{message['content']}", message.get("images", ()))
    if calls := calls_of(message):
        used = (f"[I used the tool {call.name}, with {call.arguments}]" for call in calls)
        return assistant_message("\n".join([message["content"], *used]).strip())
    return message


def _with_short_call_ids(message: Message) -> Message:
    if message["role"] == "tool":
        return message | {"tool_call_id": _short_call_id(message["tool_call_id"])}
    if calls := message.get("tool_calls"):
        return message | {
            "tool_calls": [call | {"id": _short_call_id(call["id"])} for call in calls]
        }
    return message


def _short_call_id(call_id: str) -> str:
    """Derive a nine-character id. It is the same in every request, to keep the prefix cached."""
    if len(call_id) == 9 and call_id.isascii() and call_id.isalnum():
        return call_id
    return hashlib.sha256(call_id.encode()).hexdigest()[:9]


def _with_answers_after_results(messages: Sequence[Message]) -> Iterator[Message]:
    previous = ""
    for message in messages:
        if (previous, message["role"]) == ("tool", "user"):
            yield assistant_message("[I have the results.]")
        previous = message["role"]
        yield message
