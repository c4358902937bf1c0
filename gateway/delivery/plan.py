"""Compares what a chat should show of one key with what it does show. It does no I/O."""

import hashlib
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from adapters.base import Abilities, CallKind
from adapters.types import Chunk, Place, SendRequest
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

    @property
    def next_key(self) -> str:
        """The key of the next new message, which stays the same until that is sent."""
        return digest((self.message.key, self.sent.sends))

    def next_index(self) -> int | None:
        """Return the index of the first message that is missing, out of date or one too many."""
        shown = [look for _, look in self.sent.messages]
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

    def add_sent(self, message_id: str, look: str = "") -> None:
        """Note that the next new message has arrived. Without a digest, it is due for an edit."""
        self.sent.messages.append((message_id, look))
        self.sent.sends += 1
        self.sent.in_doubt = False

    def record(self) -> SentMessages:
        """Return what the store is to keep of `sent`."""
        if self.finished:
            return replace(self.sent, messages=[*self.sent.messages], planned=len(self.requests))
        # A preview goes on changing after this, so its digests would not stay true.
        messages = [(message_id, "") for message_id, _ in self.sent.messages]
        return replace(self.sent, messages=messages, planned=0)


def plan_for(
    message: OutboxMessage,
    sent: SentMessages,
    abilities: Abilities,
    chunks: list[Chunk],
    *,
    finished: bool,
) -> DeliveryPlan:
    """Return the plan that shows `chunks`, which are the message's text as it was rendered."""
    surface = message.text.surface if message.text is not None else ""
    requests = [
        SendRequest(chunk=chunk, key=message.key, surface=surface, finished=finished)
        for chunk in chunks
    ]
    if requests:
        requests[0] = replace(requests[0], reply_to=message.options.reply_to)
        requests[-1] = replace(requests[-1], buttons=message.options.buttons)
    # A preview that already is the answer needs no further call, unless it looks unfinished.
    state = finished and abilities.marks_previews
    digests = [digest((it.chunk, it.buttons, state)) for it in requests]
    return DeliveryPlan(message, sent, requests, digests, finished)


def digest(value: object) -> str:
    return hashlib.blake2b(msgspec.json.encode(value), digest_size=12).hexdigest()
