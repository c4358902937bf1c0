"""Masks a request to a model, and restores its response. `Model.respond` is the only caller.

Stored reasoning is left alone. The model wrote it, so it holds placeholders already, and a provider
refuses it if it has changed.
"""

import json
import re
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from dataclasses import replace as replace_fields
from typing import Any

import structlog
from msgspec.structs import replace

from agent.messages import Message, context_of, parse_arguments
from agent.providers.base import Listener, Request, Response, StreamItem
from agent.providers.errors import ModelError
from hooks.masking.mask import Mask
from hooks.masking.placeholders import Restorer, restore

log = structlog.get_logger()

INSTRUCTION = (
    "Private values appear as placeholders: a kind such as EMAIL, an underscore and a code. "
    "Use one exactly as you would the value, in answers and tool calls, and never make one up; "
    "the user and the tools get the real value."
)
MASKING_FAILED = (
    "I could not finish masking private values, so I sent nothing to the model. "
    "If that happens again, begin a new conversation."
)
# The keys of a tool's schema under which strings are prose or data, and not structure.
_WORDED = frozenset({"description", "title", "default", "const", "enum", "examples"})
_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|([^\s"{}\[\],:]+)')
_JSON_LITERAL = re.compile(r"true|false|null|[-+.0-9eE]+")


async def respond_masked(
    mask: Mask,
    request: Request,
    listen: Listener,
    respond: Callable[[Request, Listener], Awaitable[Response]],
) -> Response:
    """Call `respond` with the request masked. `listen` and the caller get real values."""
    schema_texts = _schema_texts(request.tools)
    texts = [request.system, *schema_texts, *_texts(request.messages)]
    try:
        changed, values = await mask.apply(texts)
    except (TimeoutError, MemoryError) as error:
        log.error("a request could not be masked", reason=repr(error))
        raise ModelError(MASKING_FAILED) from error
    request = _masked(request, changed) if changed else request
    if not changed.keys().isdisjoint(schema_texts):
        request = replace(request, tools=_masked_schema(request.tools, changed))
    request = replace(request, system=f"{request.system}\n\n{INSTRUCTION}".lstrip())
    if not values:
        return await respond(request, listen)
    listener = _RestoringListener(listen, values)
    response = await respond(request, listener.on_item)
    await listener.pass_on("", final=True)
    return _restored(response, values)


def _texts(messages: Iterable[Message]) -> Iterator[str]:
    for message in messages:
        yield message["content"]
        if context := context_of(message):
            yield context
        for call in message.get("tool_calls") or ():
            yield call["function"]["arguments"]


def _schema_texts(schema: Any) -> list[str]:
    parts = [("", schema)]
    for key, part in parts:  # which grows as it is read
        if isinstance(part, dict):
            parts += part.items()
        elif isinstance(part, (list, tuple)):
            parts += [(key, it) for it in part]
    return [part for key, part in parts if key in _WORDED and isinstance(part, str)]


def _masked(request: Request, changed: Mapping[str, str]) -> Request:
    return replace(
        request,
        system=changed.get(request.system, request.system),
        messages=[_masked_message(message, changed) for message in request.messages],
    )


def _masked_schema(schema: Any, changed: Mapping[str, str], key: str = "") -> Any:
    if isinstance(schema, dict):
        return {name: _masked_schema(part, changed, name) for name, part in schema.items()}
    if isinstance(schema, list | tuple):
        return [_masked_schema(part, changed, key) for part in schema]
    return changed.get(schema, schema) if isinstance(schema, str) and key in _WORDED else schema


def _masked_message(message: Message, changed: Mapping[str, str]) -> Message:
    if content := changed.get(message["content"]):
        message = message | {"content": content}
    if context := changed.get(context_of(message)):
        message = message | {"native": message["native"] | {"context": context}}
    if calls := message.get("tool_calls"):
        message = message | {"tool_calls": [_masked_call(call, changed) for call in calls]}
    return message


def _masked_call(call: dict[str, Any], changed: Mapping[str, str]) -> dict[str, Any]:
    if not (arguments := changed.get(call["function"]["arguments"])):
        return call
    if parse_arguments(arguments) is None:  # a placeholder stands where a number stood
        arguments = _JSON_TOKEN.sub(_quoted_if_bare, arguments)
    return call | {"function": call["function"] | {"arguments": arguments}}


def _quoted_if_bare(token: re.Match[str]) -> str:
    return f'"{token[0]}"' if token[1] and not _JSON_LITERAL.fullmatch(token[0]) else token[0]


def _restored(response: Response, values: Mapping[str, str]) -> Response:
    calls = response.calls
    if calls:
        escaped = {key: json.dumps(it, ensure_ascii=False)[1:-1] for key, it in values.items()}
        calls = [replace_fields(it, arguments=restore(it.arguments, escaped)) for it in calls]
    return replace(response, text=restore(response.text, values), calls=calls)


class _RestoringListener:
    """Stands between a model's stream and its listener."""

    def __init__(self, listen: Listener, values: Mapping[str, str]) -> None:
        self._listen, self._values = listen, values
        self._restorer = Restorer(values)

    async def on_item(self, item: StreamItem) -> None:
        if isinstance(item, str):
            await self.pass_on(item)
            return
        if isinstance(item, Response):
            await self.pass_on("", final=True)
            item = _restored(item, self._values)
        self._restorer = Restorer(self._values)
        await self._listen(item)

    async def pass_on(self, delta: str, final: bool = False) -> None:
        if text := self._restorer.feed(delta, final):
            await self._listen(text)
