"""Reads tool calls out of the markup that a model wrote for them.

Values that the markup leaves untyped stay strings. `agent.call_repair` types them by the schema.
"""

import ast
import json
import re
from collections.abc import Iterator
from typing import Any

from agent.loose_json import literal, loads
from agent.providers.base import PartialCall

Call = tuple[str, Any]  # a tool's name, and its arguments

_NAMESPACES = re.compile(r"\]<\]minimax\[>\[|(?<=[</])[｜|]DSML[｜|]")
_INVOKE = re.compile(r'<(invoke|function)(?: name="?|=)([^">]+)"?>(.*?)(?:</\1>|\Z)', re.S)
_PARAMETER = re.compile(
    r'\s*(?:<parameter(?: name="?|=)(?P<key>[^"> ]+)[^>]*>(?P<value>.*?)</parameter>'
    r"|<(?P<prefix>\w*)arg_key>(?P<glm_key>[^<]*)</\w+>\s*"
    r"<(?P=prefix)arg_value>(?P<glm_value>.*?)</(?P=prefix)arg_value>"
    r"|<(?P<tag>\w+)>(?P<text>.*?)</(?P=tag)>)",
    re.S,
)
_GEMMA_STRING = re.compile(r'(<\|"\|>|<escape>)(.*?)\1|(?<=[{,])\s*([\w-]+)(?=:)', re.S)
_SPECIAL = re.compile(r"\[CALL_ID\]\w*|<[^<>]*>|\[[A-Z_]+\]|```\w*|:\d+")
_FRAMING_WORDS = {"assistant", "commentary", "analysis", "to", "json", "function", "code"}
_NAME_KEYS = ("name", "tool", "tool_name", "function")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input")


def read_calls(markup: str) -> tuple[list[PartialCall], str]:
    """The calls in `markup`, and any text that follows them.

    Markup that cannot be read gives one call without a name, which is answered with an error.
    """
    markup = _NAMESPACES.sub("", markup).strip()
    for reader in (_elements, _name_and_elements, _gemma, _python, _json):
        try:
            calls, rest = reader(markup)
        except (ValueError, SyntaxError, RecursionError):
            continue
        if calls:
            return [_partial_call(*call) for call in calls], rest
    return [unreadable(markup)], ""


def unreadable(markup: str) -> PartialCall:
    return PartialCall(arguments=markup or "?")


def _partial_call(name: str, arguments: Any) -> PartialCall:
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    return PartialCall(name=name, arguments=text)


def _elements(markup: str) -> tuple[list[Call], str]:
    """`<invoke name="f"><parameter name="k">v</parameter></invoke>`, and `<function=f>`."""
    found = _INVOKE.findall(markup) if _INVOKE.match(markup) else []
    return [(name, _parameters(body)) for _, name, body in found], ""


def _name_and_elements(markup: str) -> tuple[list[Call], str]:
    """`f<arg_key>k</arg_key><arg_value>v</arg_value>`, and `<name>f</name><arguments>`."""
    if named := re.fullmatch(r"([\w.-]+)\s*(<\w*arg_key>.*|)", markup, re.S):
        return [(named[1], _parameters(named[2]))], ""
    return list(_described(_parameters(markup))) if markup.startswith("<") else [], ""


def _parameters(body: str) -> Any:
    if body.lstrip().startswith("{"):
        return loads(body)
    arguments, end = {}, 0
    while match := _PARAMETER.match(body, end):
        key = match["key"] or match["glm_key"] or match["tag"]
        value = match["value"] or match["glm_value"] or match["text"] or ""
        # The form `<parameter=k>` puts each value on lines of its own.
        padded = match[0].lstrip().startswith("<parameter=")
        arguments[key] = value.removeprefix("\n").removesuffix("\n") if padded else value
        end = match.end()
    if body[end:].strip():
        raise ValueError("a parameter is malformed")
    return arguments


def _gemma(markup: str) -> tuple[list[Call], str]:
    """`call:f{k:<|"|>v<|"|>}`."""
    if not (call := re.fullmatch(r"call:([\w.:-]+)(\{.*\})", markup, re.S)):
        return [], ""
    try:
        return [(call[1], loads(call[2]))], ""
    except ValueError:
        quoted = _GEMMA_STRING.sub(lambda it: json.dumps(it[3] or it[2]), call[2])
        return [(call[1], loads(quoted))], ""


def _python(markup: str) -> tuple[list[Call], str]:
    """`[f(k="v")]`, and `print(f(k="v"))`. It is parsed, and never evaluated."""
    if not re.match(r"\[?[\w.]+\(", markup):
        return [], ""
    listed = re.match(r"\[.*?\)\](?=\n|<|\Z)", markup, re.S)
    code = listed[0] if listed else markup
    calls: list[Call] = []
    for statement in ast.parse(code).body:
        value = getattr(statement, "value", None)
        for node in value.elts if isinstance(value, ast.List) else [value]:
            if isinstance(node, ast.Call) and ast.unparse(node.func) == "print" and node.args:
                node = node.args[0]
            if not isinstance(node, ast.Call) or node.args:
                raise ValueError("this is not a call with named arguments")
            arguments = {keyword.arg: literal(keyword.value) for keyword in node.keywords}
            calls.append((ast.unparse(node.func), arguments))
    return calls, markup[len(code) :]


def _json(markup: str) -> tuple[list[Call], str]:
    """Objects that hold a name and arguments, or arguments that follow a name in special tokens."""
    calls: list[Call] = []
    start, end = re.compile(r"\{|\[\s*\{"), 0
    while found := start.search(markup, end):
        header, special_tokens = _SPECIAL.subn(" ", markup[end : found.start()])
        words = re.findall(r"[\w.-]+", header)
        names = [word for word in words if word not in _FRAMING_WORDS]
        if len(names) > 1 or (names and calls and not special_tokens):  # prose, and no header
            break
        try:
            value, end = json.JSONDecoder(strict=False).raw_decode(markup, found.start())
        except ValueError:
            value, end = loads(markup[found.start() :]), len(markup)
        calls += [(names[0], value)] if names else _described(value)
    rest = markup[end:]
    return calls, rest if re.search(r"\w", _SPECIAL.sub("", rest)) else ""


def _described(value: Any) -> Iterator[Call]:
    """The calls in `{"name": ..., "arguments": ...}`, however it is listed or nested."""
    if isinstance(value, list):
        for item in value:
            yield from _described(item)
        return
    if not isinstance(value, dict):
        raise ValueError("a call is not an object")
    if key := next((key for key in _NAME_KEYS if isinstance(value.get(key), str)), None):
        beside = {k: v for k, v in value.items() if k not in (key, "id", "type")}
        yield value[key], next((value[key] for key in _ARGUMENT_KEYS if key in value), beside)
        return
    inner = ("tool_calls", "tool_call", "function_call", "function")
    yield from _described(next((value[key] for key in inner if key in value), None))
