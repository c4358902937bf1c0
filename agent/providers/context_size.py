"""Tells a model's context size from a server's refusal, or from how little it read."""

import re

import msgspec

from agent.messages import Usage, with_context
from agent.providers.base import Request

SMALLEST = 2048  # no server that cuts in silence has a smaller context
_SIZE = r"\b(\d{1,3}(?:,\d{3}){1,2}|\d{3,9})\b"  # so that neither 128,000 nor 128k reads as 128
_STATED = re.compile(
    r"(?:context (?:length|size|window)(?: is| of)?|\"n_ctx\":|tokens allowed|model length of)"
    rf" ?\(?{_SIZE}|(?:>|with) {_SIZE} maximum|\bLimit {_SIZE}, Requested",
    re.IGNORECASE,
)
# No tokenizer in use takes more than one of these at a time. It is slow to compile and rarely used.
_PIECES = r"[\u3040-\u9fff\uac00-\ud7af]{1,3}|[^\W\d_\u3040-\ud7af]+|\d{1,3}"


def stated_size(overflow: str) -> int | None:
    """The limit that a refusal for length names."""
    match = _STATED.search(overflow)
    return int(next(filter(None, match.groups())).replace(",", "")) if match else None


def seems_cut(request: Request, usage: Usage, size: int) -> bool:
    """Whether the server read clearly less than it was sent, and that was over `size` tokens.

    A text has about four bytes to a token. That alone proves nothing, so see `surely_longer`.
    """
    usual = len(_text(request).encode()) // 4
    return 0 < usage.input_tokens < usual * 0.8 and usual > size


def surely_longer(request: Request, tokens: int) -> bool:
    """Whether the request has clearly more than `tokens`, by any tokenizer."""
    text = _text(request)
    least = min(len(re.findall(_PIECES, text)), len(text.encode()) // 5)
    return least * 0.85 > tokens


def size_that_holds(tokens: int) -> int:
    """Return the smallest usual context, a power of two, that holds so many tokens."""
    return max(1 << (tokens - 1).bit_length(), SMALLEST)


def _text(request: Request) -> str:
    said = (with_context(message)["content"] for message in request.messages)
    return " ".join([request.system, msgspec.json.encode(request.tools).decode(), *said])
