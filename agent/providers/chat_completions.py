"""The chat completions protocol, as OpenAI and the servers that follow it speak it."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import zip_longest

from agent.messages import Message, Usage, byte_length, parse_arguments
from agent.providers.base import Json, ModelExchange, PartialCall, Request, Stop
from agent.providers.errors import ModelError
from agent.providers.needs import Need
from agent.providers.sse import DONE
from agent.settings import ModelEntry

BASE_URL = "https://api.openai.com/v1"
_STOPS: dict[str, Stop] = {"length": "length", "content_filter": "filtered"}
# Gemini wants a signature on each call, and takes this one for calls that it did not make.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}


def openai_address(entry: ModelEntry, path: str) -> tuple[str, dict[str, str]]:
    """The URL and headers for `path` at a server that follows OpenAI."""
    url = f"{(entry.base_url or BASE_URL).rstrip('/')}/{path}"
    return url, {"Authorization": f"Bearer {entry.api_key}"} if entry.api_key else {}


@dataclass(slots=True)
class ChatExchange(ModelExchange):
    """One request and its response in the chat completions protocol."""

    protocol = "chat"
    token_cap_keys = ("max_completion_tokens", "max_tokens")

    _by_index: dict[int | None, PartialCall] = field(default_factory=dict)
    _reasoning: dict[str, list[str]] = field(default_factory=dict)  # by the field that it came in
    _details: list[Json] = field(default_factory=list)

    def address(self) -> tuple[str, dict[str, str]]:
        return openai_address(self.entry, "chat/completions")

    def body(self, request: Request) -> Json:
        system = [{"role": "system", "content": request.system}] if request.system else []
        messages = system + [self._message(message) for message in request.messages]
        body: Json = {"model": self.entry.name, "messages": messages, "stream": True}
        if Need.NO_STREAM_OPTIONS not in self.needs:
            body["stream_options"] = {"include_usage": True}
        if request.tools:
            body["tools"] = [{"type": "function", "function": tool} for tool in request.tools]
        if (cap := self.token_cap()) and not self.extra_token_cap():  # which keeps its own key
            official = self.address()[0].startswith(BASE_URL)
            newer = official != (Need.OTHER_TOKEN_CAP_KEY in self.needs)
            body["max_completion_tokens" if newer else "max_tokens"] = cap
        return body | self.extra_body()

    def read(self, event: Json) -> Iterator[str]:
        if event.get("type") == DONE:
            self.stop = self.stop or "done"
        if usage := event.get("usage"):
            self.usage = _usage(usage)
            details = usage.get("prompt_tokens_details") or {}
            self.cache_write_tokens = int(details.get("cache_write_tokens") or 0)
        if not event.get("choices"):
            return
        choice = event["choices"][0]
        if reason := choice.get("finish_reason"):
            if reason in ("error", "insufficient_system_resource"):
                raise ModelError("The model provider broke off its answer.", "transient")
            self.stop = _STOPS.get(reason, "done")
        delta = choice.get("delta") or choice.get("message") or {}
        self._add_reasoning(delta)
        for fragment in delta.get("tool_calls") or ():
            self._add_call(fragment)
        self.refused |= bool(delta.get("refusal"))
        content = delta.get("content") or delta.get("refusal") or ""
        if isinstance(content, str):
            yield content
        else:
            yield from (part["text"] for part in content if part["type"] == "text")

    def native(self, text: str) -> Json:
        kept: Json = {key: "".join(pieces) for key, pieces in self._reasoning.items()}
        if "reasoning_content" in kept:  # some servers send the same in both fields
            kept.pop("reasoning", None)
        if self._details:
            kept["reasoning_details"] = self._details
        if any(call.native for call in self.calls):
            kept["extra_content"] = [call.native for call in self.calls]
        return kept and kept | {"model": self.entry.name}

    def _message(self, message: Message) -> Json:
        wire = {"role": message["role"], "content": message["content"]}
        if message["role"] == "tool":
            wire["tool_call_id"] = message["tool_call_id"]
        elif message["role"] == "assistant":
            wire |= self._assistant_fields(message)
        elif images := message.get("images"):
            text = [{"type": "text", "text": message["content"]}] if message["content"] else []
            wire["content"] = text + [
                {"type": "image_url", "image_url": {"url": u}} for u in images
            ]
        return wire

    def _assistant_fields(self, message: Message) -> Json:
        """An assistant message's calls, and the reasoning that this same model attached."""
        native = message.get("native", {})
        if native.get("model") != self.entry.name:
            native = {}
        needs, calls = self.needs, message.get("tool_calls")
        if not (native or calls or needs):
            return {}
        # The reasoning behind a finished answer goes back only to a server that asks for it.
        keys = ["reasoning_details", *["reasoning_content"] * bool(calls)]
        wire = {} if Need.NO_REASONING in needs else {k: native[k] for k in keys if k in native}
        if Need.ALL_REASONING in needs:
            reasoning = native.get("reasoning_content") or native.get("reasoning")
            wire["reasoning_content"] = reasoning or " " * (Need.NONEMPTY_REASONING in needs)
        if calls:
            extras = native.get("extra_content") or [_UNSIGNED] * (Need.CALL_SIGNATURES in needs)
            wire["tool_calls"] = [
                call | {"extra_content": extra} if extra else call
                for call, extra in zip_longest(calls, extras)
            ]
        return wire

    def _add_call(self, fragment: Json) -> None:
        function = fragment.get("function") or {}
        call_id, name = fragment.get("id") or "", function.get("name") or ""
        arguments = function.get("arguments")
        if not isinstance(arguments, str):
            arguments = "" if arguments is None else json.dumps(arguments)
        index = fragment.get("index")
        call = self._by_index.get(index)
        if index is None and self.calls:
            named = (call for call in self.calls if call_id and call.id == call_id)
            call = next(named, self.calls[-1])
        if call is None or _starts_another(call, call_id, name, arguments):
            call = self._by_index[index] = PartialCall()
            self.calls.append(call)
        call.id = call.id or call_id
        call.name = call.name or name
        call.arguments += arguments
        call.native = fragment.get("extra_content") or call.native

    def _add_reasoning(self, delta: Json) -> None:
        for key in ("reasoning_content", "reasoning"):
            if isinstance(reasoning := delta.get(key), str):
                self._reasoning.setdefault(key, []).append(reasoning)
                self.reasoned |= bool(reasoning)
        if thought := delta.get("reasoning_content") or delta.get("reasoning"):
            self.reasoning_bytes += byte_length(str(thought))
        for detail in delta.get("reasoning_details") or ():
            self._add_detail(detail)

    def _add_detail(self, detail: Json) -> None:
        """Join the fragments of one reasoning block, since its signature covers them all."""
        last = self._details[-1] if self._details else {}
        key = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail.get("type", ""))
        if key and all(last.get(same) == detail.get(same) for same in ("type", "index")):
            text = (last.get(key) or "") + (detail.get(key) or "")
            last |= {name: value for name, value in detail.items() if value} | {key: text}
        else:
            self._details.append(detail)


def _starts_another(call: PartialCall, call_id: str, name: str, arguments: str) -> bool:
    """Tell whether a fragment begins a new call, and does not continue `call`.

    Servers omit or repeat `index` and `id`, so neither alone tells calls apart.
    """
    if not (name and call.name):
        return False
    if name != call.name or (call_id and call.id and call_id != call.id):
        return True
    return bool(arguments or not call_id) and parse_arguments(call.arguments) is not None


def _usage(usage: Json) -> Usage:
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
    return Usage(
        int(usage.get("prompt_tokens") or 0),
        int(usage.get("completion_tokens") or 0),
        int(cached or usage.get("prompt_cache_hit_tokens") or 0),
    )
