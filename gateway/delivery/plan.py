"""Compares what a chat should show of one key with what it does show. It does no I/O."""

from dataclasses import dataclass

from adapters.base import CallKind
from adapters.types import Place, SendRequest
from gateway.store.outbox import OutboxMessage, SentMessages


@dataclass(slots=True)
class DeliveryPlan:
    """An outbox message, rendered into one request for each platform message that it needs.

    A digest stands for what a request looks like. The plan is carried out when `sent` has the same
    digests.
    """

    message: OutboxMessage
    sent: SentMessages
    requests: list[SendRequest]
    digests: list[str]
    finished: bool

    @property
    def place(self) -> Place:
        return self.message.options.place

    def next_index(self) -> int | None:
        """Return the index of the first message that is missing, out of date or one too many."""
        shown = [digest for _, digest in self.sent.messages]
        pairs = enumerate(zip(shown, self.digests, strict=False))
        differing = next((index for index, (old, new) in pairs if old != new), None)
        if differing is None and len(shown) != len(self.digests):
            return min(len(shown), len(self.digests))
        return differing

    def call_at(self, index: int) -> CallKind:
        """Return the kind of call that puts right the message which `next_index` has named."""
        if index >= len(self.requests):
            return "delete"
        return "edit" if index < len(self.sent.messages) else "send"

    def cut(self, max_messages: int) -> None:
        """Leave out the messages past `max_messages`, except those that need no new message.

        What a preview shows is thus still corrected, as the finished text may differ from it.
        """
        kept = max(max_messages, len(self.sent.messages))
        del self.requests[kept:], self.digests[kept:]
