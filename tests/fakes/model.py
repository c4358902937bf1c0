"""A scripted model that speaks each protocol, and refuses what real providers refuse."""

import asyncio
import inspect
import itertools
import json
import re
from dataclasses import dataclass, field

from aiohttp import web

from tests.fakes import responses

NAME = "fake-model"
PAGES = ("/v1/models", "/props", "/api/ps", "/api/show", "/api/v0/models")
TOOL_ID = re.compile(r"[A-Za-z0-9_-]+")
TIME_LINE = re.compile(r"(?:\n\n|\A)(\[Time: [^\]\n]+\])")
OPENAI_KEYS = {
    "system": {"role", "content"},
    "user": {"role", "content"},
    "tool": {"role", "content", "tool_call_id"},
    "assistant": {"role", "content", "tool_calls", "reasoning_content", "reasoning_details"},
}


@dataclass
class Reply:
    text: str = ""  # with a status other than 200, the error's message
    calls: list = field(default_factory=list)  # (name, arguments); a str is sent as it is
    pieces: list | None = None  # the text's deltas; an asyncio.Event among them is waited for
    gap: float = 0  # seconds after each delta
    status: int = 200
    headers: dict = field(default_factory=dict)
    reasoning: str | None = None  # in the protocol's own field or block
    cut_off: bool = False  # by the token cap
    broken: str = ""  # after the text: "eof", "reset" or "error"
    raw: list | None = None  # the whole body: each dict is an event, and bytes go as they are
    error: object = None  # with a status other than 200, the whole body as JSON
    read: int = 100  # the input tokens that chat completions reports
    commentary: list = field(default_factory=list)  # on Responses, messages before the text
    phase: str | None = None  # on Responses, in place of the usual one; "" for none


@dataclass
class Ask:
    """One request. `messages` are as on the wire, without the system prompt and the time lines."""

    body: dict
    size: int
    headers: dict

    @property
    def messages(self):
        return [_without_time(it) if it["role"] == "user" else it for it in self.wire_messages]

    @property
    def time_lines(self):
        texts = [_text(it["content"]) for it in self.wire_messages if it["role"] == "user"]
        return [line for text in texts for line in TIME_LINE.findall(text)]

    @property
    def wire_messages(self):
        if "input" in self.body:
            return responses.as_messages(self.body["input"])
        return [message for message in self.body["messages"] if message["role"] != "system"]

    @property
    def system(self):
        if "input" in self.body:
            return self.body.get("instructions", "")
        first = self.body["messages"][0]
        return _text(first["content"] if first["role"] == "system" else self.body.get("system", ""))

    @property
    def last_user(self):
        texts = [_text(m["content"]) for m in self.messages if m["role"] == "user"]
        return next(filter(None, reversed(texts)), "")

    @property
    def after_tool(self):
        last = self.messages[-1]
        return last["role"] == "tool" or _blocks(last["content"])[-1]["type"] == "tool_result"

    @property
    def tools(self):
        return [tool.get("function", tool)["name"] for tool in self.body.get("tools", [])]


class FakeModel:
    def __init__(self):
        self.script = lambda ask: Reply("ready")
        self.asks = []
        self.refusals = []  # why each malformed request was refused
        self.transcript = "a voice note"
        self.key = ""  # that its pages need
        # What else it serves, by path. A test adds the pages of the server that it stands for.
        self.pages = {"/v1/models": {"object": "list", "data": [{"id": NAME, "object": "model"}]}}
        self._ids = itertools.count(1)

    def replies(self, *replies):
        """Answer with each in turn, and then keep to the last. A str is a reply's text."""
        queue = [Reply(reply) if isinstance(reply, str) else reply for reply in replies]
        self.script = lambda ask: queue.pop(0) if len(queue) > 1 else queue[0]

    def routes(self):
        return [
            web.post("/v1/chat/completions", self._openai),
            web.post("/v1/messages", self._anthropic),
            web.post("/v1/responses", self._responses),
            *(web.route("*", path, self._page) for path in PAGES),
            web.post("/v1/audio/transcriptions", self._transcribe),
        ]

    async def _page(self, request):
        if self.key and request.headers.get("Authorization") != f"Bearer {self.key}":
            return _error(401, "a key is required")
        page = self.pages.get(request.path)
        return _error(404, "not found") if page is None else web.json_response(page)

    async def _transcribe(self, request):
        form = await request.post()
        if "model" not in form or not isinstance(form.get("file"), web.FileField):
            return _error(400, "file and model are required")
        form["file"].file.close()
        return web.json_response({"text": self.transcript})

    async def _openai(self, request):
        return await self._answer(request, openai_faults, self._openai_events)

    async def _responses(self, request):
        def events(ask, reply):
            return responses.events(reply, _pieces(reply), _halves)

        return await self._answer(request, responses.faults, events)

    async def _anthropic(self, request):
        if "anthropic-version" not in request.headers:
            return _error(400, "anthropic-version: header is required")
        return await self._answer(request, anthropic_faults, self._anthropic_events)

    async def _answer(self, request, faults, events):
        raw = await request.read()
        ask = Ask(json.loads(raw), len(raw), request.headers)
        if fault := next(itertools.chain(_common_faults(ask.body), faults(ask.body)), None):
            self.refusals.append(fault)
            return _error(400, fault)
        self.asks.append(ask)
        reply = self.script(ask)
        if inspect.isawaitable(reply):
            reply = await reply
        if reply.error is not None:
            return web.json_response(reply.error, status=reply.status)
        if reply.status != 200:
            return _error(reply.status, reply.text, reply.headers)
        headers = {"Content-Type": "text/event-stream"} | reply.headers
        response = web.StreamResponse(headers=headers)
        await response.prepare(request)
        for event in events(ask, reply) if reply.raw is None else reply.raw:
            if isinstance(event, asyncio.Event):
                await event.wait()
                continue
            await response.write(event if isinstance(event, bytes) else _frame(event))
            if reply.gap:
                await asyncio.sleep(reply.gap)
        if reply.broken == "reset":
            request.transport.close()
        return response

    def _openai_events(self, ask, reply):
        head = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": NAME}

        def chunk(finish=None, **delta):
            return head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

        yield chunk(role="assistant")
        if reply.reasoning is not None:
            yield chunk(reasoning_content=reply.reasoning)
        for piece in _pieces(reply):
            yield chunk(content=piece) if isinstance(piece, str) else piece
        if reply.broken:
            yield from _break(reply)
            return
        for index, (name, arguments) in enumerate(reply.calls):
            start = {"index": index, "id": f"call_{next(self._ids)}", "type": "function"}
            yield chunk(tool_calls=[start | {"function": {"name": name, "arguments": ""}}])
            for half in _halves(arguments):
                yield chunk(tool_calls=[{"index": index, "function": {"arguments": half}}])
        yield chunk("length" if reply.cut_off else "tool_calls" if reply.calls else "stop")
        if ask.body.get("stream_options", {}).get("include_usage"):
            usage = {"prompt_tokens": reply.read, "completion_tokens": 10}
            usage["total_tokens"] = reply.read + 10
            yield head | {"choices": [], "usage": usage}
        yield b"data: [DONE]\n\n"

    def _anthropic_events(self, ask, reply):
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
        if pieces := _pieces(reply):
            deltas = [
                {"type": "text_delta", "text": p} if isinstance(p, str) else p for p in pieces
            ]
            yield from _block(next(indexes), {"type": "text", "text": ""}, deltas)
        if reply.broken:
            yield from _break(reply)
            return
        for name, arguments in reply.calls:
            start = {"type": "tool_use", "id": f"toolu_{next(self._ids)}", "name": name}
            deltas = [{"type": "input_json_delta", "partial_json": h} for h in _halves(arguments)]
            yield from _block(next(indexes), start | {"input": {}}, deltas)
        stop = "max_tokens" if reply.cut_off else "tool_use" if reply.calls else "end_turn"
        yield {
            "type": "message_delta",
            "delta": {"stop_reason": stop},
            "usage": {"output_tokens": 10},
        }
        yield {"type": "message_stop"}


def _error(status, message, headers=None):
    body = {"type": "error", "error": {"type": "api_error", "message": message}}
    return web.json_response(body, status=status, headers=headers)


def _frame(event):
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


def _pieces(reply):
    return reply.pieces or [reply.text[i : i + 16] for i in range(0, len(reply.text), 16)]


def _halves(arguments):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return text[: len(text) // 2], text[len(text) // 2 :]


def _break(reply):
    if reply.broken == "error":
        yield {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}


def _block(index, start, deltas):
    yield {"type": "content_block_start", "index": index, "content_block": start}
    for delta in deltas:
        event = {"type": "content_block_delta", "index": index, "delta": delta}
        yield event if isinstance(delta, dict) else delta
    yield {"type": "content_block_stop", "index": index}


def _blocks(content):
    return content if isinstance(content, list) else [{"type": "text", "text": content or ""}]


def _text(content):
    return "\n\n".join(block["text"] for block in _blocks(content) if block["type"] == "text")


def _without_time(message):
    if isinstance(content := message["content"], str):
        return message | {"content": TIME_LINE.sub("", content)}
    blocks = [
        it | {"text": TIME_LINE.sub("", it["text"])} if "text" in it else it for it in content
    ]
    return message | {"content": [block for block in blocks if block.get("text") != ""]}


def _signature(body, before):
    """Binds a thinking block to all that precedes it, cache marks aside."""
    blocks = [block for message in before for block in _blocks(message["content"])]
    blocks = [{k: v for k, v in block.items() if k != "cache_control"} for block in blocks]
    return str(hash(json.dumps([_text(body.get("system", "")), body.get("tools"), blocks])))


def _common_faults(body):
    if not body.get("stream"):
        yield "this fake only streams"
    if not (body.get("messages") or body.get("input")):
        yield "messages: at least one is required"
    if body.get("tools") == []:
        yield "tools: empty array"
    if re.search("[\ud800-\udfff]", json.dumps(body, ensure_ascii=False)):
        yield "invalid JSON: lone surrogate"


def openai_faults(body):
    waiting, previous = [], None
    for message in body["messages"]:
        role = message["role"]
        if unknown := set(message) - OPENAI_KEYS[role]:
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
            yield from _openai_call_faults(message.get("tool_calls", []))
        previous = role
    if waiting:
        yield "each tool call must be followed by a tool message"


def _openai_call_faults(calls):
    if len({call["id"] for call in calls if call["id"]}) < len(calls):
        yield "tool call ids must be present and unique"
    for call in calls:
        if not TOOL_ID.fullmatch(call["function"]["name"]):
            yield "a function's name does not match the pattern"
        try:
            json.loads(call["function"]["arguments"])
        except ValueError:
            yield "tool call arguments must be JSON"


def anthropic_faults(body):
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
        blocks = _blocks(message["content"])
        results = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        leading = [block.get("tool_use_id", "") for block in blocks[: len(waiting)]]
        if not sorted(waiting) == sorted(results) == sorted(leading):
            yield "each tool_use needs one tool_result at the start of the next message"
        waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
        ids += waiting
        yield from _anthropic_block_faults(blocks, body, messages[:number])
    if len(set(ids)) < len(ids):
        yield "tool_use ids must be unique"


def _anthropic_block_faults(blocks, body, before):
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
