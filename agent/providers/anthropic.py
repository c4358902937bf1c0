"""Anthropic's Messages protocol."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, field

import msgspec

from agent.messages import Message, Usage, byte_length, calls_of, parse_arguments
from agent.providers.adapting import flatten_schema
from agent.providers.base import Json, ModelExchange, PartialCall, Request, Stop
from agent.providers.history import identifier
from agent.providers.needs import MODEST_TOKEN_CAP, Need
from agent.settings import ModelEntry

BASE_URL = "https://api.anthropic.com"
# The protocol has no default. Thinking counts toward the cap, and often fills a smaller one.
MAX_TOKENS = 32_000
_CACHED = {"cache_control": {"type": "ephemeral"}}
_STOPS: dict[str, Stop] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "filtered",
    "pause_turn": "paused",
}


def anthropic_address(entry: ModelEntry, path: str) -> tuple[str, dict[str, str]]:
    """The URL and headers for `path` at a server that follows Anthropic."""
    base = (entry.base_url or BASE_URL).rstrip("/").removesuffix("/v1")
    return f"{base}/v1/{path}", {"x-api-key": entry.api_key, "anthropic-version": "2023-06-01"}


@dataclass(slots=True)
class AnthropicExchange(ModelExchange):
    """One request and its response in the Messages protocol."""

    protocol = "anthropic"
    token_cap_keys = ("max_tokens",)

    _prefix: str = ""  # the digest of this request, which its response's thinking is bound to
    _thinking: dict[int, Json] = field(default_factory=dict)
    _by_index: dict[int, PartialCall] = field(default_factory=dict)
    _counts: dict[str, int] = field(default_factory=dict)

    def address(self) -> tuple[str, dict[str, str]]:
        return anthropic_address(self.entry, "messages")

    def default_token_cap(self) -> int:
        thinking = self.entry.extra_body.get("thinking")
        budget = thinking.get("budget_tokens") if isinstance(thinking, dict) else None
        roomy = min(MAX_TOKENS, self.entry.context_tokens // 4)
        return max(roomy, (budget if isinstance(budget, int) else 0) + MODEST_TOKEN_CAP)

    def body(self, request: Request) -> Json:
        body: Json = {"model": self.entry.name}
        if request.tools:
            body["tools"] = [_tool(flatten_schema(tool)) for tool in request.tools]
        if request.system.strip():
            body["system"] = [{"type": "text", "text": request.system} | _CACHED]
        body["messages"] = messages = self._messages(request, msgspec.json.encode(body))
        # The last mark writes the cache, and the one before finds it again after many blocks.
        for message in messages[-1::-2][:2]:
            message["content"][-1] |= _CACHED
        body |= {"max_tokens": self.token_cap(), "stream": True}
        return body | self.extra_body()

    def read(self, event: Json) -> Iterator[str]:
        match event.get("type"):
            case "content_block_delta":
                yield self._add(event["index"], event["delta"])
            case "content_block_start":
                self.reasoned |= event["content_block"]["type"] == "thinking"
                self.part_open = True
                yield self._start(event["index"], event["content_block"])
            case "content_block_stop":
                self.part_open = False
            case "message_start":
                self._count(event["message"].get("usage") or {})
            case "message_delta":
                self._count(event.get("usage") or {})
                if reason := event["delta"].get("stop_reason"):
                    self.stop = _STOPS.get(reason, "done")

    def native(self, text: str) -> Json:
        thinking = list(self._thinking.values())
        kept = {"thinking": thinking, "prefix": self._prefix, "model": self.entry.name}
        return kept if thinking else {}

    def _messages(self, request: Request, head: bytes) -> list[Json]:
        digest = hashlib.sha256(head)
        messages: list[Json] = []
        for message in request.messages:
            blocks = _blocks(message)
            if message["role"] == "assistant":
                blocks = self._thinking_of(message, digest.hexdigest()) + blocks
            digest.update(msgspec.json.encode(blocks))
            role = "assistant" if message["role"] == "assistant" else "user"
            if messages and messages[-1]["role"] == role:
                messages[-1]["content"] += blocks
            else:
                messages.append({"role": role, "content": blocks})
        self._prefix = digest.hexdigest()
        return messages

    def _thinking_of(self, message: Message, prefix: str) -> list[Json]:
        """Return the thinking blocks to send back with an assistant's message.

        A signed one is valid only while the model, tools, system prompt and earlier history are
        unchanged.
        """
        native = message.get("native", {})
        thinking: list[Json] = native.get("thinking", [])
        own = thinking if native.get("model") == self.entry.name else []
        if Need.ALL_REASONING in self.needs:
            blank = " " * (Need.NONEMPTY_REASONING in self.needs)
            return own or [{"type": "thinking", "thinking": blank, "signature": ""}]
        if native.get("prefix") == prefix:
            return thinking
        return [block for block in own if not (block.get("signature") or block.get("data"))]

    def _start(self, index: int, block: Json) -> str:
        match block["type"]:
            case "text":
                return str(block.get("text") or "")
            case "thinking" | "redacted_thinking":
                self._thinking[index] = block
            case "tool_use":
                given = json.dumps(block["input"]) if block.get("input") else ""
                self._by_index[index] = PartialCall(block["id"], block["name"], given)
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
                self.reasoning_bytes += byte_length(delta.get("thinking", ""))
        return ""

    def _count(self, usage: Json) -> None:
        counts = self._counts
        counts |= {name: count for name, count in usage.items() if isinstance(count, int)}
        cached = counts.get("cache_read_input_tokens", 0)
        self.cache_write_tokens = counts.get("cache_creation_input_tokens", 0)
        fresh = counts.get("input_tokens", 0) + self.cache_write_tokens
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
