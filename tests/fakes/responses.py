"""The Responses protocol for the fake model: its events, and what OpenAI refuses of a request."""

import base64
import itertools
import json

from tests.fakes.content import halves, pieces_of

KEYS = {
    *("model", "input", "instructions", "stream", "store", "include", "tools", "tool_choice"),
    *("max_output_tokens", "reasoning", "text", "temperature", "top_p", "parallel_tool_calls"),
}
ITEM_KEYS = {
    "message": {"type", "role", "content", "phase"},
    "reasoning": {"type", "summary", "content", "encrypted_content"},
    "function_call": {"type", "call_id", "name", "arguments"},
    "function_call_output": {"type", "call_id", "output"},
}
USAGE = {
    "input_tokens": 100,
    "input_tokens_details": {"cached_tokens": 40, "cache_write_tokens": 0},
    "output_tokens": 10,
    "output_tokens_details": {"reasoning_tokens": 4},
    "total_tokens": 110,
}
_ids = itertools.count(1)


def sealed(follower):
    """Stands for encrypted reasoning, and records the type of the item that must follow it."""
    return base64.b64encode(json.dumps([next(_ids), follower]).encode()).decode()


def events(ask, reply, ids):
    numbers = itertools.count()
    for event in _events(reply):
        yield event | {"sequence_number": next(numbers)} if isinstance(event, dict) else event


def _events(reply):
    response = {"id": "resp_1", "object": "response", "created_at": 1, "model": "m", "output": []}
    response |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    yield {"type": "response.created", "response": response | {"status": "in_progress"}}
    items = [_message([text], "commentary") for text in reply.commentary]
    if pieces := pieces_of(reply):
        phase = "commentary" if reply.calls else "final_answer"
        items.append(_message(pieces, phase if reply.phase is None else reply.phase or None))
    items += [_call(name, halves(arguments)) for name, arguments in reply.calls]
    if reply.reasoning is not None:
        items.insert(0, _reasoning(items[0][1]["type"] if items else None))
    for index, (start, whole, parts) in enumerate(items):
        yield {"type": "response.output_item.added", "output_index": index, "item": start}
        place = {"item_id": whole["id"], "output_index": index}
        yield from (part | place if isinstance(part, dict) else part for part in parts)
        if reply.broken and index == len(items) - 1:
            break
        yield {"type": "response.output_item.done", "output_index": index, "item": whole}
    if reply.broken == "error":
        failure = {"status": "failed", "error": {"code": "server_error", "message": "Overloaded"}}
        yield {"type": "response.failed", "response": response | failure}
    elif not reply.broken:
        status = "incomplete" if reply.cut_off else "completed"
        end = {"status": status, "output": [whole for _, whole, _ in items], "usage": USAGE}
        end["incomplete_details"] = {"reason": "max_output_tokens"} if reply.cut_off else None
        yield {"type": f"response.{status}", "response": response | end}


def _reasoning(follower):
    item = {"type": "reasoning", "id": f"rs_{next(_ids)}", "summary": []}
    secret = sealed(follower)
    return item | {"encrypted_content": secret[:4]}, item | {"encrypted_content": secret}, []


def _message(pieces, phase):
    item = {"type": "message", "id": f"msg_{next(_ids)}", "role": "assistant", "phase": phase}
    part = {"type": "output_text", "text": "", "annotations": []}
    delta = {"type": "response.output_text.delta", "content_index": 0, "logprobs": []}
    text = "".join(piece for piece in pieces if isinstance(piece, str))
    return (
        item | {"status": "in_progress", "content": []},
        item | {"status": "completed", "content": [part | {"text": text}]},
        [
            {"type": "response.content_part.added", "content_index": 0, "part": part},
            *(delta | {"delta": it} if isinstance(it, str) else it for it in pieces),
        ],
    )


def _call(name, parts):
    number = next(_ids)
    item = {"type": "function_call", "id": f"fc_{number}", "call_id": f"call_{number}"}
    deltas = [{"type": "response.function_call_arguments.delta", "delta": it} for it in parts]
    item["name"] = name
    return item | {"arguments": ""}, item | {"arguments": "".join(parts)}, deltas


def as_messages(items):
    """The input in the shape of chat completions, so that one test can read every protocol."""
    messages = []
    for item in items:
        if item["type"] == "function_call_output":
            messages.append({"role": "tool", "content": item["output"]})
        elif item["type"] == "function_call":
            if messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant", "content": ""})
            messages[-1].setdefault("tool_calls", []).append({"function": item})
        elif item["type"] == "message":
            content = item["content"]
            if isinstance(content, list):
                content = [it | {"type": it["type"].removeprefix("input_")} for it in content]
            messages.append({"role": item["role"], "content": content})
    return messages


def faults(body):
    for key in body.keys() - KEYS:
        yield f"Unknown parameter: '{key}'."
    if body.get("store") is not False:
        yield "this fake keeps no state"
    for tool in body.get("tools", ()):
        if "name" not in tool or tool.get("strict") is not False:
            yield "a tool is flat, and a strict one must forbid additional properties"
    items = body["input"]
    for item, follower in zip(items, [*items[1:], {"type": None}], strict=True):
        yield from _item_faults(item, follower)
    called = [it["call_id"] for it in items if it["type"] == "function_call"]
    answered = [it["call_id"] for it in items if it["type"] == "function_call_output"]
    if called != answered or len(set(called)) < len(called):
        yield "each function call needs one output"


def _item_faults(item, follower):
    if "id" in item:
        yield f"Item with id '{item['id']}' not found. Items are not persisted."
    for key in item.keys() - ITEM_KEYS[item["type"]]:
        yield f"Unknown parameter: 'input.{key}'."
    if item["type"] == "message" and not item["content"]:
        yield "a message must have content"
    if item["type"] == "reasoning":
        try:
            _, wanted = json.loads(base64.b64decode(item["encrypted_content"]))
        except ValueError:
            yield "invalid_encrypted_content"
        else:
            if follower["type"] != wanted:
                yield "a reasoning item came without its required following item"
