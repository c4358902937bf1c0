"""A scripted model that speaks each protocol, and refuses what real providers refuse."""

import asyncio
import inspect
import itertools
import json
import re
from dataclasses import dataclass, field

from aiohttp import web

from tests.fakes import anthropic_messages, chat_completions, responses
from tests.fakes.content import NAME, blocks_of, text_of

PAGES = ("/v1/models", "/props", "/api/ps", "/api/show", "/api/v0/models")
TIME_LINE = re.compile(r"(?:\n\n|\A)(\[Time: [^\]\n]+\])")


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
        texts = [text_of(it["content"]) for it in self.wire_messages if it["role"] == "user"]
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
        return text_of(
            first["content"] if first["role"] == "system" else self.body.get("system", "")
        )

    @property
    def last_user(self):
        texts = [text_of(m["content"]) for m in self.messages if m["role"] == "user"]
        return next(filter(None, reversed(texts)), "")

    @property
    def after_tool(self):
        last = self.messages[-1]
        return last["role"] == "tool" or blocks_of(last["content"])[-1]["type"] == "tool_result"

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
        return await self._answer(request, chat_completions)

    async def _responses(self, request):
        return await self._answer(request, responses)

    async def _anthropic(self, request):
        if "anthropic-version" not in request.headers:
            return _error(400, "anthropic-version: header is required")
        return await self._answer(request, anthropic_messages)

    async def _answer(self, request, protocol):
        raw = await request.read()
        ask = Ask(json.loads(raw), len(raw), request.headers)
        faults = itertools.chain(_common_faults(ask.body), protocol.faults(ask.body))
        if fault := next(faults, None):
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
        for event in protocol.events(ask, reply, self._ids) if reply.raw is None else reply.raw:
            if isinstance(event, asyncio.Event):
                await event.wait()
                continue
            await response.write(event if isinstance(event, bytes) else _frame(event))
            if reply.gap:
                await asyncio.sleep(reply.gap)
        if reply.broken == "reset":
            request.transport.close()
        return response


def _error(status, message, headers=None):
    body = {"type": "error", "error": {"type": "api_error", "message": message}}
    return web.json_response(body, status=status, headers=headers)


def _frame(event):
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


def _without_time(message):
    if isinstance(content := message["content"], str):
        return message | {"content": TIME_LINE.sub("", content)}
    blocks = [
        it | {"text": TIME_LINE.sub("", it["text"])} if "text" in it else it for it in content
    ]
    return message | {"content": [block for block in blocks if block.get("text") != ""]}


def _common_faults(body):
    if not body.get("stream"):
        yield "this fake only streams"
    if not (body.get("messages") or body.get("input")):
        yield "messages: at least one is required"
    if body.get("tools") == []:
        yield "tools: empty array"
    if re.search("[\ud800-\udfff]", json.dumps(body, ensure_ascii=False)):
        yield "invalid JSON: lone surrogate"
