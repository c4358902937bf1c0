"""Chat completions for the fake model: its events, and what providers refuse of a request."""

import json

from tests.fakes.content import NAME, TOOL_ID, breaking_off, halves, pieces_of

KEYS = {
    "system": {"role", "content"},
    "user": {"role", "content"},
    "tool": {"role", "content", "tool_call_id"},
    "assistant": {"role", "content", "tool_calls", "reasoning_content", "reasoning_details"},
}


def events(ask, reply, ids):
    head = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": NAME}

    def chunk(finish=None, **delta):
        return head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    yield chunk(role="assistant")
    if reply.reasoning is not None:
        yield chunk(reasoning_content=reply.reasoning)
    for piece in pieces_of(reply):
        yield chunk(content=piece) if isinstance(piece, str) else piece
    if reply.broken:
        yield from breaking_off(reply)
        return
    for index, (name, arguments) in enumerate(reply.calls):
        start = {"index": index, "id": f"call_{next(ids)}", "type": "function"}
        yield chunk(tool_calls=[start | {"function": {"name": name, "arguments": ""}}])
        for half in halves(arguments):
            yield chunk(tool_calls=[{"index": index, "function": {"arguments": half}}])
    yield chunk("length" if reply.cut_off else "tool_calls" if reply.calls else "stop")
    if ask.body.get("stream_options", {}).get("include_usage"):
        usage = {"prompt_tokens": reply.read, "completion_tokens": 10}
        usage["total_tokens"] = reply.read + 10
        yield head | {"choices": [], "usage": usage}
    yield b"data: [DONE]\n\n"


def faults(body):
    waiting, previous = [], None
    for message in body["messages"]:
        role = message["role"]
        if unknown := set(message) - KEYS[role]:
            yield f"unknown keys in a message: {sorted(unknown)}"
        if role == "tool":
            if message["tool_call_id"] not in waiting:
                yield "a tool message must answer a preceding tool call"
            waiting.remove(message["tool_call_id"])
        elif waiting:
            yield "each tool call must be followed by a tool message"
        elif role == previous:
            yield "conversation roles must alternate"
        elif not message["content"] and not message.get("tool_calls"):
            yield "message content must not be empty"
        else:
            waiting = [call["id"] for call in message.get("tool_calls", [])]
            yield from _call_faults(message.get("tool_calls", []))
        previous = role
    if waiting:
        yield "each tool call must be followed by a tool message"


def _call_faults(calls):
    if len({call["id"] for call in calls if call["id"]}) < len(calls):
        yield "tool call ids must be present and unique"
    for call in calls:
        if not TOOL_ID.fullmatch(call["function"]["name"]):
            yield "a function's name does not match the pattern"
        try:
            json.loads(call["function"]["arguments"])
        except ValueError:
            yield "tool call arguments must be JSON"
