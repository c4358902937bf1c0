"""The result of a turn, built up from the loop's events."""

from dataclasses import asdict, dataclass, field
from typing import Any

from agent.events import Compacted, Discarded, Event, Finished, Responded, Steered, ToolFinished
from agent.messages import ContentSegment, Keyed, Message, ToolCallRecord, Usage
from hooks.cleared import Cleared


@dataclass(slots=True)
class ConversationResult(Keyed):
    """What a turn said, did and cost. Its fields can also be read by key."""

    final_response: str = ""  # stays empty unless the model answered
    content_segments: list[ContentSegment] = field(default_factory=list)
    messages: list[Message] = field(default_factory=list)
    tool_calls: list[ToolCallRecord] = field(default_factory=list)
    total_turns: int = 0  # model calls
    model_used: str = ""
    usage: Usage = field(default_factory=Usage)
    stop_reason: str = ""  # `Finished.reason`, once the turn has ended
    notice: str = ""  # why there is no answer, or what was cut from it or from the request

    def record(self, event: Event) -> None:
        """Fold in one of the loop's events."""
        match event:
            case Compacted():
                self.messages = list(event.messages)
                self.usage += event.usage
                self._add_notice(event.notice)
            case Steered():
                self.messages += event.messages
            case ToolFinished():
                self.messages.append(event.message)
                self.tool_calls.append(event.record)
            case Discarded():
                self.total_turns += 1
                self.usage += event.usage
            case Responded():
                self._add(event)
                self.total_turns += not event.more_follows
            case Finished():
                self._add(event)
                self._finish(event)

    def as_dict(self) -> dict[str, Any]:
        """Plain JSON data, without the reasoning that messages keep for the provider."""
        data = asdict(self)
        for message in data["messages"]:
            message.pop("native", None)
        return data

    def _add(self, event: Responded | Finished) -> None:
        self.usage += event.usage
        self.model_used = event.model
        if event.message:
            self.messages.append(event.message)
        if event.segment:
            self.content_segments.append(event.segment)

    def _finish(self, event: Finished) -> None:
        self.stop_reason = event.reason
        self.total_turns += event.went_well
        # Without a message of its own, the answer is what the model said beside its last calls.
        last = [event.segment] if event.message else self.content_segments[-1:] * event.went_well
        self.final_response = "".join(segment.content for segment in last if segment)
        self._add_notice(event.notice if event.went_well else event.shown)

    def _add_notice(self, notice: Cleared | None) -> None:
        if notice:
            self.notice = f"{self.notice}\n\n{notice.text}".lstrip()
