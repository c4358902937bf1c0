"""The guard, which keeps untrusted text from steering the calls that act outside the chat.

A conversation is *marked* once it holds text that an outsider wrote, and the mark names the first
such source. An *outward* call in a marked conversation waits for an owner. The guard never reads
the text for signs of an attack, since no such reading is reliable. It looks only at where the text
came from, and at what the call can do.

The program that runs the loop keeps the mark, behind `GuardedConversation`. A caller without one is
not guarded.
"""

import asyncio
import json
import time
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Protocol

from agent.messages import ToolCall
from agent.tools.given_urls import RecordedMessage, host_of, was_given
from agent.tools.registry import Arguments, SendsOnly, Tool
from hooks.outcome import Decision, Origin
from hooks.pipeline import Pipeline
from hooks.settings import FilterKind

GUARD = "guard"  # in the audit trail, and in what a lasting approval remembers


class GuardedConversation(Protocol):
    """What the guard needs of the conversation that a call belongs to."""

    @property
    def masked_kinds(self) -> Sequence[FilterKind]:
        """The kinds of value that its model gets only as placeholders."""

    async def read_mark(self) -> str:
        """Return the source of the untrusted text that the model has read, or "" if there is none.

        The results of its last response do not count, as it wrote those calls without them.
        """

    def set_mark(self, source: str) -> None:
        """Mark the conversation, no later than in the commit that adds the text."""

    async def read_record(self, host: str) -> Sequence[RecordedMessage]:
        """Return what the model wrote, and at least those other messages that name `host`."""


@dataclass(slots=True)
class CallGuard:
    """The guard's part in one call. While the call runs, its tool finds it in `current_guard`."""

    call: ToolCall
    conversation: GuardedConversation
    asks: bool  # or else it only watches
    pipeline: Pipeline
    origin: Origin
    find_tool: Callable[[str], Tool | None]
    result_source: str = field(default="", init=False)  # of the untrusted text in the result
    asked: bool = field(default=False, init=False)  # so if the call runs, an owner approved it

    async def check(self, tool: Tool, args: Arguments, *, again: bool) -> str:
        """Return why an owner must decide on the call, or "" if it may run.

        A reason is audited, unless the call is checked `again` after it has waited.
        """
        began = time.monotonic()
        source = tool.is_outward(args) and await self.conversation.read_mark()
        if not source or not (risk := await self._risk(tool, args)):
            return ""
        reason = f"This conversation holds untrusted text, from {source}, and {risk}."
        if not again:
            await self._audit(args, reason, time.monotonic() - began)
        self.asked = self.asks
        return reason if self.asks else ""

    def note_start(self, tool: Tool) -> None:
        """Note that the tool is about to run. From then on, even an error may quote an outsider."""
        if tool.untrusted:
            self.result_source = f"a result of `{tool.name}`"

    def mark_conversation(self) -> None:
        """Mark the conversation if the result, which the model is about to get, is untrusted."""
        if self.result_source:
            self.conversation.set_mark(self.result_source)

    async def _risk(self, tool: Tool, args: Arguments) -> str:
        if tool.outward is SendsOnly.URL:
            url = str(args.get("url"))
            record = await self.conversation.read_record(host_of(url))
            given = await asyncio.to_thread(was_given, url, record, self.find_tool)
            return "" if given else "neither the user nor a result gave this address"
        if tool.outward is SendsOnly.QUERY:
            masked = await asyncio.to_thread(self._holds_masked_value, str(args.get("query")))
            return "this query holds a masked value" if masked else ""
        return "this call sends something out or changes something that lasts"

    def _holds_masked_value(self, text: str) -> bool:
        try:
            return bool(self.pipeline.filters.find(text, self.conversation.masked_kinds))
        except TimeoutError:
            return True

    async def _audit(self, args: Arguments, reason: str, seconds: float) -> None:
        redacted = await asyncio.to_thread(self.pipeline.filters.redact_data, args)
        call = f"{self.call.name} {json.dumps(redacted, ensure_ascii=False)}"
        decision = Decision(GUARD, "gate", "call", "review", seconds, self.asks, reason, call)
        self.pipeline.on_decisions(self.origin, [decision])


current_guard: ContextVar[CallGuard | None] = ContextVar("current_guard", default=None)


def returns_untrusted(source: str) -> None:
    """Say that this call's result holds text from `source`, for a tool whose results vary."""
    if guard := current_guard.get():
        guard.result_source = guard.result_source or source


async def inherited_mark(*, unless_approved: bool = False) -> str:
    """Return the mark for a text that this call stores, and that may outlive its conversation."""
    guard = current_guard.get()
    if guard is None or (unless_approved and guard.asked):
        return ""
    return await guard.conversation.read_mark()
