"""The chat completions protocol, as OpenAI and the servers that follow it speak it."""

import json
import re
from dataclasses import dataclass, field
from itertools import zip_longest

from agent.messages import Message, Usage, parse_arguments
from agent.providers.base import CallDraft, Exchange, Json, Request, Stop
from agent.providers.errors import ModelError
from agent.providers.sse import DONE

BASE_URL = "https://api.openai.com/v1"
_STOPS: dict[str, Stop] = {"length": "length", "content_filter": "filtered"}
# Gemini wants a signature on each call, and takes this one for calls that it did not make.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}
_QUIRKS = {
    "needs_reasoning": r"reasoning_content.*(passed back|missing|required)|missing.*reasoning_con",
    "no_reasoning": r"reasoning_(content|details)",
    "needs_signature": r"thought.signature",
    "other_token_cap": r"(unsupported|unrecognized|unknown|extra).*max_(completion_)?tokens"
    r"|max_(completion_)?tokens.*(not supported|unsupported|not permitted)",
    "no_usage": r"stream_options",
}


@dataclass(slots=True)
class OpenAIExchange(Exchange):
    _by_index: dict[int | None, CallDraft] = field(default_factory=dict)
    _reasoning: list[str] = field(default_factory=list)
    _details: list[Json] = field(default_factory=list)

    def address(self) -> tuple[str, dict[str, str]]:
        key = self.entry.api_key
        url = f"{(self.entry.base_url or BASE_URL).rstrip('/')}/chat/completions"
        return url, {"Authorization": f"Bearer {key}"} if key else {}

    def body(self, request: Request) -> Json:
        system = [{"role": "system", "content": request.system}] if request.system else []
        messages = system + [self._message(message) for message in request.messages]
        body: Json = {"model": self.entry.name, "messages": messages, "stream": True}
        if "no_usage" not in self.quirks:
            body["stream_options"] = {"include_usage": True}
        if request.tools:
            body["tools"] = [{"type": "function", "function": tool} for tool in request.tools]
        if self.entry.max_tokens:
            official = self.address()[0].startswith(BASE_URL)
            newer = official != ("other_token_cap" in self.quirks)
            body["max_completion_tokens" if newer else "max_tokens"] = self.entry.max_tokens
        return body | self.entry.extra_body

    def quirk(self, refusal: str) -> str | None:
        found = (name for name, sign in _QUIRKS.items() if re.search(sign, refusal, re.I | re.S))
        return next(found, None)

    def read(self, event: Json) -> str:
        if event.get("type") == DONE:
            self.stop = self.stop or "done"
        if usage := event.get("usage"):
            self.usage = _usage(usage)
        if not event.get("choices"):
            return ""
        choice = event["choices"][0]
        if reason := choice.get("finish_reason"):
            if reason in ("error", "insufficient_system_resource"):
                raise ModelError("The model provider broke off its answer.", "transient")
            self.stop = _STOPS.get(reason, "done")
        delta = choice.get("delta") or choice.get("message") or {}
        self.reasoned |= bool(delta.get("reasoning_content") or delta.get("reasoning"))
        if (reasoning := delta.get("reasoning_content")) is not None:
            self._reasoning.append(reasoning)
        for detail in delta.get("reasoning_details") or ():
            self._add_detail(detail)
        for fragment in delta.get("tool_calls") or ():
            self._add_call(fragment)
        content = delta.get("content") or delta.get("refusal") or ""
        if isinstance(content, str):
            return content
        return "".join(part["text"] for part in content if part["type"] == "text")

    def native(self) -> Json:
        kept: Json = {}
        if self._reasoning and self.calls:
            kept["reasoning_content"] = "".join(self._reasoning)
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
            wire |= self._echo(message)
        elif images := message.get("images"):
            text = [{"type": "text", "text": message["content"]}] if message["content"] else []
            wire["content"] = text + [
                {"type": "image_url", "image_url": {"url": u}} for u in images
            ]
        return wire

    def _echo(self, message: Message) -> Json:
        """An assistant message's calls, and the reasoning that this same model attached."""
        native = message.get("native", {})
        if native.get("model") != self.entry.name:
            native = {}
        keys = () if "no_reasoning" in self.quirks else ("reasoning_content", "reasoning_details")
        wire = {key: native[key] for key in keys if key in native}
        if "needs_reasoning" in self.quirks:
            wire["reasoning_content"] = native.get("reasoning_content", "")
        if calls := message.get("tool_calls"):
            extras = native.get("extra_content") or [_UNSIGNED] * ("needs_signature" in self.quirks)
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
            call = self._by_index[index] = CallDraft()
            self.calls.append(call)
        call.id = call.id or call_id
        call.name = call.name or name
        call.arguments += arguments
        call.native = fragment.get("extra_content") or call.native

    def _add_detail(self, detail: Json) -> None:
        """Join the fragments of one reasoning block, since its signature covers them all."""
        last = self._details[-1] if self._details else {}
        key = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail.get("type", ""))
        if key and all(last.get(same) == detail.get(same) for same in ("type", "index")):
            text = (last.get(key) or "") + (detail.get(key) or "")
            last |= {name: value for name, value in detail.items() if value} | {key: text}
        else:
            self._details.append(detail)


def _starts_another(call: CallDraft, call_id: str, name: str, arguments: str) -> bool:
    """Servers omit or repeat `index` and `id`, so neither alone tells calls apart."""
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
