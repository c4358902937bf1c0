"""All that the loop reports. Every text for a chat in here is already cleared.

The loop stands still while its consumer handles an event. A consumer that commits each event
before it returns can therefore resume the turn after a crash.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal

from agent.messages import ContentSegment, Message, ToolCallRecord, Usage
from hooks.cleared import Cleared


@dataclass(frozen=True, slots=True)
class Preview:
    """More live text of the segment under way, to follow what came before."""

    piece: Cleared


@dataclass(frozen=True, slots=True)
class Retracted:
    """The live text so far is void: a stream broke or a sentence gate blocked it."""


@dataclass(frozen=True, slots=True)
class Discarded:
    """A model call left nothing for the chat or history, and its live text is void."""

    usage: Usage
    nudge: str | None = None  # the turn's one nudge is now spent on this hint; None if it was empty


@dataclass(frozen=True, slots=True)
class Compacted:
    """History, this turn's messages included, is now `messages`."""

    messages: list[Message]
    usage: Usage


@dataclass(frozen=True, slots=True)
class Steered:
    """What `Turn.steer` returned has joined history."""

    messages: list[Message]


@dataclass(frozen=True, slots=True)
class Responded:
    """A response that calls tools. They start once the consumer has handled this."""

    message: Message
    shown: Cleared | None
    segment: ContentSegment | None
    progress: Cleared | None  # the turn's whole progress line, these calls included
    usage: Usage
    model: str


@dataclass(frozen=True, slots=True)
class SentFile:
    name: Cleared
    data: bytes


@dataclass(frozen=True, slots=True)
class ToolFinished:
    message: Message
    record: ToolCallRecord
    files: tuple[SentFile, ...] = ()


@dataclass(frozen=True, slots=True)
class Finished:
    """The last event. Unless the turn was answered, `shown` is a notice that says why not."""

    reason: Literal["answered", "empty", "step_limit", "failed"]
    message: Message | None
    shown: Cleared | None
    segment: ContentSegment | None
    usage: Usage  # of the last model call alone, like every other event's
    model: str
    notice: Cleared | None = None  # follows an answer, for one that the token cap cut short


Event = Preview | Retracted | Discarded | Compacted | Steered | Responded | ToolFinished | Finished
Report = Callable[[Event], Awaitable[None]]  # what it raises ends the turn
