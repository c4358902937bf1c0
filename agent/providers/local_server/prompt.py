"""Turns a request's messages into the roles and texts that the engine takes.

The engine's binding drops a message's `tool_calls`, so earlier calls always go as text. Which text
depends on whether the model's chat template renders tools.
"""

import json

from agent.local_time import TIME_LINE
from agent.messages import calls_of
from agent.providers.base import Json

# The wording was tried on SmolLM2-1.7B-Instruct with the default toolsets. Given JSON schemas and
# the prompt from its model card, it calls a tool even to answer a greeting, and the prompt is about
# twice as long. Try any change with `make real`.
_TOOLS = """\
You have access to the following tools:
<tools>
{signatures}
</tools>

{history}{time}When the user asks for an action that needs a tool, call it in this format:
<tool_call>[{{"name": "func_name1", "arguments": {{"argument1": "value1"}}}}]</tool_call>

Answer questions, chat and write texts yourself, in plain words{sources}.{examples}"""
# Without these it calls a tool for most questions. Without the call among them it claims to have
# acted, so they are given only where it has that tool.
_EXAMPLES = """ For example:
user: How far away is the moon?
assistant: About 384,000 km.
user: Show me todo.md.
assistant: <tool_call>[{"name": "read_file", "arguments": {"path": "todo.md"}}]</tool_call>
user: Write a slogan for a bakery.
assistant: Fresh every morning."""
# That model calls tools only in a conversation's first turn. In a later one it refuses, or claims
# to have acted. So every turn is shown to it as the first, and the earlier ones are quoted.
_HISTORY = "The conversation so far:\n<history>\n{lines}\n</history>\n\n"
_SOURCES = ", from what you know and from the history"
# It knows no `tool` role, and while it sees the tools it may follow each result with another call,
# without end. So it gets one round of calls for each message, and then only has to reply.
_RESULT = "[You called the tool {name} with {arguments}. It returned:]\n{result}"
_REPLY_NOW = "[Now reply to the user.]"


def for_tool_template(messages: list[Json]) -> list[dict[str, str]]:
    """The messages for a chat template that renders tools and their results by itself."""
    turns = []
    for message in messages:
        calls = [f"<tool_call>\n{json.dumps(call)}\n</tool_call>" for call in _calls(message)]
        turns.append(_turn(message["role"], _text(message), *calls))
    return turns


def for_plain_template(messages: list[Json], tools: list[Json]) -> list[dict[str, str]]:
    """The messages for a template that knows nothing of tools, which the system prompt lists."""
    turns, has_result = _without_calls(messages), messages[-1]["role"] == "tool"
    if not (tools or has_result):
        return turns
    time = _take_time(turns)
    if has_result:
        return [*turns[:-1], _turn("user", f"{turns[-1]['content']}\n\n{_REPLY_NOW}")]
    system = [it["content"] for it in turns if it["role"] == "system"]
    *earlier, newest = (it for it in turns if it["role"] != "system")
    lines = "\n".join(f"{it['role']}: {it['content']}" for it in earlier)
    listing = _TOOLS.format(
        signatures="\n".join(_signature(it["function"]) for it in tools),
        history=lines and _HISTORY.format(lines=lines),
        time=time and f"{time}\n\n",
        sources=lines and _SOURCES,
        examples=_EXAMPLES * any(it["function"]["name"] == "read_file" for it in tools),
    )
    return [_turn("system", "\n\n".join([*system, listing])), newest]


def _take_time(turns: list[dict[str, str]]) -> str:
    """Take the time out of the user's turns, since the model would repeat it. Return the newest."""
    times = [""]
    for turn in (it for it in turns if it["role"] == "user"):
        times += TIME_LINE.findall(turn["content"])
        turn["content"] = TIME_LINE.sub("", turn["content"])
    return times[-1].strip()


def _without_calls(messages: list[Json]) -> list[dict[str, str]]:
    """Each call and its result are told in words, after the user's message that led to them."""
    turns: list[dict[str, str]] = []
    functions: dict[str, Json] = {}  # by call id
    for message in messages:
        role, text = message["role"], _text(message)
        if role == "tool":
            role, text = "user", _RESULT.format(**functions[message["tool_call_id"]], result=text)
        elif calls := message.get("tool_calls"):
            functions |= {call["id"]: call["function"] for call in calls}
            if not text:
                continue
        if turns and turns[-1]["role"] == role:
            text = f"{turns.pop()['content']}\n\n{text}"
        turns.append(_turn(role, text))
    return turns


def _turn(role: str, *parts: str) -> dict[str, str]:
    return {"role": role, "content": "\n".join(filter(None, parts))}


def _text(message: Json) -> str:
    content = message["content"] or ""
    if not isinstance(content, str):
        raise ValueError("image input is not supported")
    return content


def _calls(message: Json) -> list[Json]:
    return [{"name": it.name, "arguments": json.loads(it.arguments)} for it in calls_of(message)]


def _signature(function: Json) -> str:
    """One line, such as `- read_file(path: string, offset?: integer): Read a text file.`"""
    schema = function.get("parameters") or {}
    parameters = ", ".join(
        f"{name}{'' if name in schema.get('required', ()) else '?'}: {_describe(parameter)}"
        for name, parameter in schema.get("properties", {}).items()
    )
    return f"- {function['name']}({parameters}): {function.get('description', '')}"


def _describe(schema: Json | bool) -> str:
    """A few words for a simple parameter. Any other keeps its schema, which shows its form."""
    if not isinstance(schema, dict):
        return json.dumps(schema)
    if "enum" in schema:
        kind = "|".join(map(json.dumps, schema["enum"]))
    elif schema.get("type") in ("string", "integer", "number", "boolean"):
        kind = schema["type"]
    else:
        return json.dumps(schema)
    return f"{kind} ({schema['description']})" if "description" in schema else kind
