"""Anthropic's Messages protocol."""

import hashlib
import json
from dataclasses import dataclass, field

from agent.messages import Message, Usage, calls_of, parse_arguments
from agent.providers.base import CallDraft, Exchange, Json, Request, Stop
from agent.providers.history import identifier
from agent.providers.sse import encode

BASE_URL = "https://api.anthropic.com"
MAX_TOKENS = 8192  # the protocol has no default
_CACHED = {"cache_control": {"type": "ephemeral"}}
_STOPS: dict[str, Stop] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "filtered",
    "pause_turn": "paused",
}


@dataclass(slots=True)
class AnthropicExchange(Exchange):
    _prefix: str = ""  # the digest of this request, which its response's thinking is bound to
    _thinking: dict[int, Json] = field(default_factory=dict)
    _by_index: dict[int, CallDraft] = field(default_factory=dict)
    _counts: dict[str, int] = field(default_factory=dict)

    def address(self) -> tuple[str, dict[str, str]]:
        base = (self.entry.base_url or BASE_URL).rstrip("/").removesuffix("/v1")
        headers = {"x-api-key": self.entry.api_key, "anthropic-version": "2023-06-01"}
        return f"{base}/v1/messages", headers

    def body(self, request: Request) -> Json:
        body: Json = {"model": self.entry.name}
        if request.tools:
            body["tools"] = [_tool(tool) for tool in request.tools]
        if request.system.strip():
            body["system"] = [{"type": "text", "text": request.system} | _CACHED]
        body["messages"] = messages = self._messages(request, encode(body))
        # The last mark writes the cache, and the one before finds it again after many blocks.
        for message in messages[-1::-2][:2]:
            message["content"][-1] |= _CACHED
        body |= {"max_tokens": self.entry.max_tokens or MAX_TOKENS, "stream": True}
        return body | self.entry.extra_body

    def quirk(self, refusal: str) -> str | None:
        signs = ("bound to a different", "signature", "cannot be modified")
        return "no_thinking" if any(sign in refusal for sign in signs) else None

    def read(self, event: Json) -> str:
        match event.get("type"):
            case "content_block_delta":
                return self._add(event["index"], event["delta"])
            case "content_block_start":
                self.reasoned |= event["content_block"]["type"] == "thinking"
                return self._start(event["index"], event["content_block"])
            case "message_start":
                self._count(event["message"].get("usage") or {})
            case "message_delta":
                self._count(event.get("usage") or {})
                if reason := event["delta"].get("stop_reason"):
                    self.stop = _STOPS.get(reason, "done")
        return ""

    def native(self) -> Json:
        whole = [b for b in self._thinking.values() if b.get("signature") or b.get("data")]
        return {"thinking": whole, "prefix": self._prefix} if whole else {}

    def _messages(self, request: Request, head: bytes) -> list[Json]:
        """Thinking goes back only while the model, tools, system and history before it stand."""
        digest = hashlib.sha256(head)
        messages: list[Json] = []
        for message in request.messages:
            blocks = _blocks(message)
            native = message.get("native", {})
            if native.get("prefix") == digest.hexdigest() and "no_thinking" not in self.quirks:
                blocks = native["thinking"] + blocks
            digest.update(encode(blocks))
            role = "assistant" if message["role"] == "assistant" else "user"
            if messages and messages[-1]["role"] == role:
                messages[-1]["content"] += blocks
            else:
                messages.append({"role": role, "content": blocks})
        self._prefix = digest.hexdigest()
        return messages

    def _start(self, index: int, block: Json) -> str:
        match block["type"]:
            case "text":
                return str(block.get("text") or "")
            case "thinking" | "redacted_thinking":
                self._thinking[index] = block
            case "tool_use":
                given = json.dumps(block["input"]) if block.get("input") else ""
                self._by_index[index] = CallDraft(block["id"], block["name"], given)
                self.calls.append(self._by_index[index])
        return ""

    def _add(self, index: int, delta: Json) -> str:
        match delta["type"]:
            case "text_delta":
                return str(delta["text"])
            case "input_json_delta" if index in self._by_index:
                self._by_index[index].arguments += delta["partial_json"]
            case "thinking_delta" | "signature_delta":
                key, block = delta["type"].removesuffix("_delta"), self._thinking[index]
                block[key] = block.get(key, "") + delta[key]
        return ""

    def _count(self, usage: Json) -> None:
        counts = self._counts
        counts |= {name: count for name, count in usage.items() if isinstance(count, int)}
        cached = counts.get("cache_read_input_tokens", 0)
        fresh = counts.get("input_tokens", 0) + counts.get("cache_creation_input_tokens", 0)
        self.usage = Usage(fresh + cached, counts.get("output_tokens", 0), cached)


def _tool(schema: Json) -> Json:
    return {
        "name": schema["name"],
        "description": schema.get("description", ""),
        "input_schema": {"type": "object"} | (schema.get("parameters") or {}),
    }


def _blocks(message: Message) -> list[Json]:
    content = message["content"]
    if message["role"] == "tool":
        result = {"type": "tool_result", "tool_use_id": identifier(message["tool_call_id"])}
        return [result | {"content": content} | message.get("native", {})]
    blocks = [_image(url) for url in message.get("images", ())]
    if content.strip():
        blocks.append({"type": "text", "text": content})
    for call in calls_of(message):
        use = {"type": "tool_use", "id": identifier(call.id), "name": call.name}
        blocks.append({**use, "input": parse_arguments(call.arguments)})
    return blocks


def _image(url: str) -> Json:
    media_type, _, data = url.removeprefix("data:").partition(";base64,")
    return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}
