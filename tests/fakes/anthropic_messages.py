"""Anthropic's Messages for the fake model: its events, and what Anthropic refuses of a request."""

import itertools
import json

from tests.fakes.content import NAME, TOOL_ID, blocks_of, breaking_off, halves, pieces_of, text_of


def events(ask, reply, ids):
    usage = {"input_tokens": 60, "cache_read_input_tokens": 40, "output_tokens": 1}
    message = {"id": "m", "type": "message", "role": "assistant", "model": NAME, "content": []}
    yield {"type": "message_start", "message": message | {"usage": usage}}
    yield {"type": "ping"}
    indexes = itertools.count()
    if reply.reasoning is not None:
        deltas = [
            {"type": "thinking_delta", "thinking": reply.reasoning},
            {"type": "signature_delta", "signature": _signature(ask.body, ask.wire_messages)},
        ]
        start = {"type": "thinking", "thinking": "", "signature": ""}
        yield from _block(next(indexes), start, deltas)
    if pieces := pieces_of(reply):
        deltas = [{"type": "text_delta", "text": p} if isinstance(p, str) else p for p in pieces]
        yield from _block(next(indexes), {"type": "text", "text": ""}, deltas)
    if reply.broken:
        yield from breaking_off(reply)
        return
    for name, arguments in reply.calls:
        start = {"type": "tool_use", "id": f"toolu_{next(ids)}", "name": name}
        deltas = [{"type": "input_json_delta", "partial_json": h} for h in halves(arguments)]
        yield from _block(next(indexes), start | {"input": {}}, deltas)
    stop = "max_tokens" if reply.cut_off else "tool_use" if reply.calls else "end_turn"
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": stop},
        "usage": {"output_tokens": 10},
    }
    yield {"type": "message_stop"}


def _block(index, start, deltas):
    yield {"type": "content_block_start", "index": index, "content_block": start}
    for delta in deltas:
        event = {"type": "content_block_delta", "index": index, "delta": delta}
        yield event if isinstance(delta, dict) else delta
    yield {"type": "content_block_stop", "index": index}


def _signature(body, before):
    """Binds a thinking block to all that precedes it, cache marks aside."""
    blocks = [block for message in before for block in blocks_of(message["content"])]
    blocks = [{k: v for k, v in block.items() if k != "cache_control"} for block in blocks]
    return str(hash(json.dumps([text_of(body.get("system", "")), body.get("tools"), blocks])))


def faults(body):
    messages = body["messages"]
    if "max_tokens" not in body:
        yield "max_tokens: field required"
    if json.dumps(body).count('"cache_control"') > 4:
        yield "at most 4 blocks may have cache_control"
    if messages[0]["role"] != "user" or messages[-1]["role"] != "user":
        yield "the conversation must begin and end with a user message"
    if any({"oneOf", "anyOf", "allOf"} & it["input_schema"].keys() for it in body.get("tools", ())):
        yield "input_schema does not support oneOf, allOf, or anyOf at the top level"
    waiting, ids = [], []
    for number, message in enumerate(messages):
        if set(message) != {"role", "content"} or message["role"] not in ("user", "assistant"):
            yield "unexpected key or role in a message"
        blocks = blocks_of(message["content"])
        results = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        leading = [block.get("tool_use_id", "") for block in blocks[: len(waiting)]]
        if not sorted(waiting) == sorted(results) == sorted(leading):
            yield "each tool_use needs one tool_result at the start of the next message"
        waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
        ids += waiting
        yield from _block_faults(blocks, body, messages[:number])
    if len(set(ids)) < len(ids):
        yield "tool_use ids must be unique"


def _block_faults(blocks, body, before):
    if not blocks:
        yield "messages must have non-empty content"
    for block in blocks:
        if block["type"] == "text" and not block["text"].strip():
            yield "text content blocks must contain non-whitespace text"
        if block["type"] == "thinking" and block["signature"] not in ("", _signature(body, before)):
            yield "a thinking block is bound to a different conversation"
        if block["type"] == "tool_use" and not isinstance(block["input"], dict):
            yield "tool_use.input must be an object"
        if block["type"] == "tool_use" and not TOOL_ID.fullmatch(block["id"]):
            yield "tool_use.id does not match the pattern"
