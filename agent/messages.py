"""The values that a conversation is made of."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Literal

# A message in OpenAI's chat format, as plain JSON data. Two keys are Sluice's own and never reach
# a model as they are: `native` holds what a provider wants echoed (reasoning, signatures), and
# `images` holds data URLs. `content` is always a string.
Message = dict[str, Any]
ToolOutcome = Literal["ok", "error", "denied", "unknown"]


class Keyed:
    """Lets a dataclass's fields be read by key too."""

    __slots__ = ()
    __dataclass_fields__: ClassVar[dict[str, Any]]

    def keys(self) -> list[str]:
        return [each.name for each in fields(self)]

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __getitem__(self, key: str) -> Any:
        if key not in self.keys():
            raise KeyError(key)
        return getattr(self, key)

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default


@dataclass(frozen=True, slots=True)
class Usage(Keyed):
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


@dataclass(frozen=True, slots=True)
class ContentSegment(Keyed):
    """The text of one model response, as cleared."""

    content: str
    had_tool_calls: bool
    tool_call_count: int = 0
    tool_names: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class ToolCallRecord(Keyed):
    name: str
    arguments: Any  # parsed, or the model's own text if that is not JSON
    outcome: ToolOutcome
    duration: float  # seconds
