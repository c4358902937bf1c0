"""All that the loop reports. Every text for a chat in here is already cleared.

The loop stands still while its consumer handles an event. A consumer that commits each event
before it returns can therefore resume the turn after a crash.
"""

from collections.abc import Awaitable, Callable
from typing import Literal

from msgspec import Struct

from agent.messages import ContentSegment, Message, ToolCallRecord, Usage
from hooks.cleared import Cleared
from hooks.outcome import CallEvidence

Ending = Literal["answered", "silent", "empty", "step_limit", "failed"]
WENT_WELL = ("answered", "silent")


class Preview(Struct, frozen=True):
    """More live text of the segment under way, to follow what came before."""

    piece: Cleared


class Retracted(Struct, frozen=True):
    """The live text so far is void: a stream broke or a sentence gate blocked it."""


class Discarded(Struct, frozen=True):
    """A model call left nothing for the chat or history, and its live text is void."""

    usage: Usage
    nudge: str | None = None  # the turn's one nudge is now spent on this hint; None if it was empty


class Compacted(Struct, frozen=True):
    """History, this turn's messages included, is now `messages`."""

    messages: list[Message]
    usage: Usage
    notice: Cleared | None = None  # what the model can no longer read, unless a summary covers it


class Steered(Struct, frozen=True):
    """What `Turn.steer` returned has joined history."""

    messages: list[Message]


class Responded(Struct, frozen=True):
    """A message that does not end the turn. Its calls start once the consumer has handled this."""

    message: Message
    shown: Cleared | None
    segment: ContentSegment | None
    progress: Cleared | None  # the turn's whole progress line, these calls included
    usage: Usage
    model: str
    more_follows: bool = False  # in the same response, which is counted when it ends


class SentFile(Struct, frozen=True):
    name: Cleared
    data: bytes


class ToolFinished(Struct, frozen=True):
    message: Message
    record: ToolCallRecord
    evidence: CallEvidence
    files: tuple[SentFile, ...] = ()


class Finished(Struct, frozen=True):
    """The last event. If the turn went wrong, `shown` is a notice that says how."""

    reason: Ending
    message: Message | None
    shown: Cleared | None
    segment: ContentSegment | None
    usage: Usage  # since the event before that had one, failed attempts included
    model: str
    notice: Cleared | None = None  # follows an answer, such as one that the token cap cut short
    cause: str = ""  # of a failure, for the operator's record and for no chat

    @property
    def went_well(self) -> bool:
        return self.reason in WENT_WELL


Event = Preview | Retracted | Discarded | Compacted | Steered | Responded | ToolFinished | Finished
EventHandler = Callable[[Event], Awaitable[None]]  # what it raises ends the turn
