"""OpenAI's Responses protocol, without state at the server: each request holds all of history."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field

from agent.messages import Message, Usage, byte_length, calls_of
from agent.providers.base import Json, ModelExchange, NextMessage, PartialCall, Request, Stop
from agent.providers.chat_completions import openai_address
from agent.providers.needs import Need
from agent.providers.responses_options import translated

_STOPS: dict[str, Stop] = {"content_filter": "filtered"}
_REPLAYED = ("type", "summary", "content", "encrypted_content")  # an `id` would be looked up


@dataclass(slots=True)
class ResponsesExchange(ModelExchange):
    """One request and its response in the Responses protocol."""

    protocol = "responses"
    token_cap_keys = ("max_output_tokens", "max_completion_tokens", "max_tokens")

    # The response's items in order: reasoning as it came, and the type alone of any other.
    _layout: list[Json] = field(default_factory=list)
    _has_text: bool = False  # an earlier item of the message under way had some
    _item_has_text: bool = False
    _items_read: bool = False

    def address(self) -> tuple[str, dict[str, str]]:
        return openai_address(self.entry, "responses")

    def body(self, request: Request) -> Json:
        items = [item for message in request.messages for item in self._items(message)]
        body: Json = {"model": self.entry.name, "input": items, "stream": True, "store": False}
        if request.system:
            body["instructions"] = request.system
        if Need.NO_INCLUDE not in self.needs:
            body["include"] = ["reasoning.encrypted_content"]
        if request.tools:  # a strict server takes only schemas that were written for it
            body["tools"] = [{"type": "function", **it, "strict": False} for it in request.tools]
        if cap := self.token_cap():
            body["max_output_tokens"] = cap
        return body | translated(self.extra_body())

    def read(self, event: Json) -> Iterator[str | NextMessage]:
        match event.get("type", "").removeprefix("response."):
            case "output_text.delta" | "refusal.delta":
                self.refused |= "refusal" in event["type"]
                yield from self._add_text(event["delta"])
            case "function_call_arguments.delta" if self.calls:
                self.calls[-1].arguments += event["delta"]  # `_end` has the last word on them
            case "reasoning_text.delta" | "reasoning_summary_text.delta":
                self.reasoning_bytes += byte_length(event.get("delta") or "")
            case "output_item.added":
                yield from self._begin(event["item"])
            case "output_item.done":
                yield from self._end(event["item"])
            case "completed" | "incomplete":
                yield from self._finish(event["response"])
            case "" if event.get("object") == "response":  # the server ignored `stream`
                yield from self._finish(event)

    def native(self, text: str) -> Json:
        """Return and forget the items so far. Reasoning at their end stays for the next message."""
        ends = (n + 1 for n, item in enumerate(self._layout) if item["type"] != "reasoning")
        end = max(ends, default=0)
        layout, self._layout = self._layout[:end], self._layout[end:]
        kept: Json = {"phase": self.phase} if self.phase else {}
        if any(item["type"] == "reasoning" for item in layout):
            kept |= {"model": self.entry.name, "layout": layout, "checksum": _checksum(text)}
        return kept

    def _items(self, message: Message) -> Iterator[Json]:
        if message["role"] == "tool":
            call_id, output = message["tool_call_id"], message["content"]
            yield {"type": "function_call_output", "call_id": call_id, "output": output}
        elif message["role"] == "assistant":
            yield from self._assistant_items(message)
        else:
            parts = [{"type": "input_text", "text": message["content"]}] * bool(message["content"])
            for url in message.get("images", ()):
                parts.append({"type": "input_image", "image_url": url, "detail": "auto"})
            yield {"type": "message", "role": message["role"], "content": parts}

    def _assistant_items(self, message: Message) -> Iterator[Json]:
        """Yield an assistant's message as items, with its stored reasoning.

        Reasoning goes back only before the very item that followed it, or the server refuses it.
        """
        native, text = message.get("native", {}), message["content"]
        said = {"type": "message", "role": "assistant", "content": text}
        said |= {"phase": native["phase"]} if "phase" in native else {}
        unsent = [said] * bool(text.strip()) + [
            {"type": "function_call", "call_id": it.id, "name": it.name, "arguments": it.arguments}
            for it in calls_of(message)
        ]
        rewritten = native.get("checksum") != _checksum(text)  # by a gate, say
        reasoning: list[Json] = []
        for entry in native.get("layout", ()) if native.get("model") == self.entry.name else ():
            if entry["type"] == "reasoning":
                reasoning.append(entry)
                continue
            if item := next((it for it in unsent if it["type"] == entry["type"]), None):
                yield from () if item is said and rewritten else reasoning
                yield item
                unsent.remove(item)
            reasoning = []
        yield from unsent

    def _begin(self, item: Json) -> Iterator[NextMessage]:
        self.part_open = self._items_read = True
        if item["type"] == "function_call":
            self._call(item)
        elif item["type"] == "message":
            if self._has_text and self.phase == "commentary":
                yield NextMessage()
                self._has_text = False
            self._item_has_text = False
            self._take_phase(item)

    def _end(self, item: Json) -> Iterator[str | NextMessage]:
        if not self.part_open and item["type"] == "message" and not self._item_has_text:
            yield from self._begin(item)  # which the server left out
        self.part_open, self._items_read = False, True
        if item["type"] == "reasoning":
            self.reasoned = True
            if item.get("encrypted_content") or item.get("content"):
                kept = {key: item[key] for key in _REPLAYED if item.get(key)}
                self._layout.append({"summary": []} | kept)
        elif item["type"] == "function_call":
            self._call(item)
            self._layout.append({"type": "function_call"})
        elif item["type"] == "message":
            self._take_phase(item)
            if not self._item_has_text:  # no delta brought it
                parts = (it.get("text") or it.get("refusal") or "" for it in item["content"] or ())
                yield from self._add_text("".join(parts))
            self._item_has_text = False
            self._layout.append({"type": "message"})

    def _take_phase(self, item: Json) -> None:
        if self.phase != "final_answer" and item.get("phase") in ("commentary", "final_answer"):
            self.phase = item["phase"]
        elif not (self._has_text or item.get("phase")):
            self.phase = ""

    def _add_text(self, text: str) -> Iterator[str]:
        if text:
            yield f"\n\n{text}" if self._has_text and not self._item_has_text else text
            self._has_text = self._item_has_text = True

    def _call(self, item: Json) -> None:
        call_id = item.get("call_id") or item.get("id") or ""
        if not (call := next((it for it in self.calls if it.id == call_id), None)):
            self.calls.append(call := PartialCall(call_id))
        call.name = item.get("name") or call.name
        call.arguments = item.get("arguments") or call.arguments

    def _finish(self, response: Json) -> Iterator[str | NextMessage]:
        if not (self._items_read or self._has_text):
            for item in response.get("output") or ():
                yield from self._end(item)
        usage = response.get("usage") or {}
        details = usage.get("input_tokens_details") or {}
        self.cache_write_tokens = int(details.get("cache_write_tokens") or 0)
        self.usage = Usage(
            int(usage.get("input_tokens") or 0),
            int(usage.get("output_tokens") or 0),
            int(details.get("cached_tokens") or 0),
        )
        reason = (response.get("incomplete_details") or {}).get("reason")
        # llama.cpp and Ollama call a response complete even when the cap has ended it.
        capped = self.usage.output_tokens == self.token_cap()
        cut = reason or capped or response.get("status") == "incomplete"
        self.stop = _STOPS.get(str(reason), "length") if cut else "done"


def _checksum(text: str) -> int:
    return zlib.crc32(text.strip().encode())
