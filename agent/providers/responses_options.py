"""Says in the Responses protocol what an `extra_body` says for chat completions."""

from typing import Any

from agent.providers.base import Json

# The place of each key that has moved.
_MOVED = {
    "reasoning_effort": ("reasoning", "effort"),
    "verbosity": ("text", "verbosity"),
    "response_format": ("text", "format"),
    "max_tokens": ("max_output_tokens",),
    "max_completion_tokens": ("max_output_tokens",),
}
_WITHOUT_COUNTERPART = [
    "audio",
    "frequency_penalty",
    "logit_bias",
    "modalities",
    "prediction",
    "presence_penalty",
    "seed",
    "stop",
    "web_search_options",
]
_OF_NO_USE = ("logprobs", "n", "stream_options")  # Sluice reads one choice, and gets usage anyway


def translated(extra_body: Json) -> Json:
    """Return `extra_body` in the Responses form. A key that has that form already wins."""
    dropped = {*_MOVED, *_WITHOUT_COUNTERPART, *_OF_NO_USE}
    body = {key: _unnested(it) for key, it in extra_body.items() if key not in dropped}
    for key in _MOVED.keys() & extra_body.keys():
        value = _unnested(extra_body[key])
        match _MOVED[key]:
            case section, name:
                body[section] = {name: value} | (body.get(section) or {})
            case (name,):
                body.setdefault(name, value)
    return body


def untranslatable(extra_body: Json) -> list[str]:
    """The keys that have an effect on chat completions, and can have none on Responses."""
    return [key for key in _WITHOUT_COUNTERPART if extra_body.get(key) is not None]


def _unnested(value: Any) -> Any:
    """Turn `{type: X, X: {...}}` of chat completions into `{type: X, ...}` of Responses."""
    if isinstance(value, dict) and isinstance(inner := value.get(str(value.get("type"))), dict):
        return {"type": value["type"]} | inner
    return value
