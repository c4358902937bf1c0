"""What a handler may return."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec

from hooks.surrogates import repair_surrogates
from hooks.threads import describe_error


class ToolError(Exception):
    """Raised to give the model this message, and nothing else, as the call's error."""


@dataclass(frozen=True, slots=True)
class ToolOutput:
    """A result that is more than text."""

    text: str
    images: Sequence[str] = ()  # data URLs, for the model
    files: Mapping[str, bytes] = field(default_factory=dict)  # by name, for the chat


def tool_result(data: Any = None, **fields: Any) -> str:
    """Encode `data`, or else the keywords, as a handler's JSON result."""
    return json.dumps(fields if data is None else data, ensure_ascii=False, default=_plain)


def _plain(value: object) -> Any:
    return msgspec.to_builtins(value, enc_hook=str)


def tool_error(message: object, **extra: Any) -> str:
    """Encode a result that tells the model that the call failed."""
    return tool_result({"error": str(message), **extra})


def to_tool_output(returned: object) -> ToolOutput:
    """Check and convert what a handler returned. Raises `ToolError` if it is of no known form."""
    match returned:
        case str():
            output = ToolOutput(returned)
        case ToolOutput():
            output = returned
        case {"_multimodal": True, "content": [*parts], **rest}:
            texts = [part["text"] for part in parts if part["type"] == "text"]
            images = [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]
            output = ToolOutput("\n".join(texts) or str(rest.get("text_summary", "")), images)
        case _:
            raise ToolError(f"the tool returned {type(returned).__name__}, not a string")
    if not isinstance(output.text, str):
        raise ToolError("the tool's text is not a string")
    if not all(isinstance(url, str) and url.startswith("data:image/") for url in output.images):
        raise ToolError("the tool returned an image that is not a data URL")
    if not all(isinstance(n, str) and isinstance(d, bytes) for n, d in output.files.items()):
        raise ToolError("the tool's files must map names to bytes")
    return ToolOutput(*repair_surrogates((output.text, tuple(output.images), dict(output.files))))


def reported_error(text: str) -> str | None:
    """Return the error's message if `text` has the form that `tool_error` makes."""
    if '"error"' not in text:
        return None
    try:
        data = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return str(data["error"]) if isinstance(data, dict) and data.get("error") else None


def first_error(error: BaseException) -> BaseException:
    """Return the first error that task groups have wrapped, or else the error itself."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def describe(error: BaseException) -> str:
    """Describe an error for the model. A `ToolError` gives its message alone."""
    error = first_error(error)
    if isinstance(error, ToolError) and str(error):
        return repair_surrogates(str(error))
    return describe_error(error)
