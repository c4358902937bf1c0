"""The values that a conversation is made of."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

# A message in OpenAI's chat format, as plain JSON data. Two keys are Sluice's own and never reach
# a model as they are: `native` holds what a provider wants echoed (reasoning, signatures), and
# `images` holds data URLs. `content` is always a string.
Message = dict[str, Any]
ToolOutcome = Literal["ok", "error", "denied", "unknown"]


@dataclass(frozen=True, slots=True)
class Usage:
    input_tokens: int = 0  # cached ones included
    output_tokens: int = 0
    cached_tokens: int = 0

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_tokens + other.cached_tokens,
        )


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    name: str
    arguments: str  # as the model wrote them, which may not be JSON
