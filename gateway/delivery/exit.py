"""The one exit. Nothing else hands an adapter text to show, and this takes only `Cleared`."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

import structlog
from msgspec.structs import replace

from adapters.base import Adapter, CallKind
from adapters.errors import RETRYABLE, FormatRejected, MessageGone, PlatformError, Transient
from adapters.types import Chunk, Inbound, Place, SendRequest, utf16_length
from gateway.delivery.held_route import HeldRoute
from gateway.delivery.plan import DeliveryPlan, digest, plan_for
from gateway.services import Services
from gateway.store import outbox
from gateway.store.outbox import OutboxMessage, SentMessages
from gateway.store.sessions import platform_of
from hooks.cleared import Cleared
from hooks.outcome import Origin

log = structlog.get_logger()
T = TypeVar("T")
RESENT = "↻ Sent again: this may repeat an earlier message."
RENDER_IN_THREAD_CHARS = 2_000
# In seconds. Past it, a finished text replaces the message that it would edit.
LONGEST_WAIT_TO_EDIT = 10


class Exit:
    """Renders messages into plans, makes their calls, and records what those have shown.

    Each method makes one attempt, and lets the adapter's errors through.
    """

    def __init__(self, services: Services, route: HeldRoute) -> None:
        self._services, self.route = services, route
        self._adapter, self._abilities = services.adapters[route.name], route.abilities
        self.chats_without_drafts: deque[str] = deque(maxlen=256)  # as they refused one

    async def prepare(
        self, message: OutboxMessage, sent: SentMessages, *, finished: bool
    ) -> DeliveryPlan:
        """Render a message into a plan. `sent` is what its key shows so far."""
        plan = partial(plan_for, message, sent, self._abilities, finished=finished)
        if message.text is None:
            chunks = []
        elif message.file is not None:  # whose name the text is
            chunks = [Chunk(_text(message.text))]
        elif len(text := _text(message.text)) > RENDER_IN_THREAD_CHARS:
            return await asyncio.to_thread(lambda: plan(self._adapter.render(text)))
        else:
            chunks = self._adapter.render(text)
        return plan(chunks)

    def delay(self, plan: DeliveryPlan, index: int) -> float:
        """Return how long the chat's limits hold back the plan's next call, which is at `index`."""
        return self.route.pacer.delay(plan.place, time.monotonic(), self._next_call(plan, index))

    async def resolve_doubt(self, plan: DeliveryPlan) -> None:
        """Find out whether a doubtful send arrived, where the platform can tell."""
        sent, place = plan.sent, plan.place
        if sent.in_doubt and self._abilities.idempotent:
            await self._repeat_doubtful_preview(plan)
        if not (sent.in_doubt and self._abilities.finds_sent and plan.message.file is None):
            return
        try:
            message_id = await self.route.find_sent(place, plan.next_key, sent.doubt_since)
        except RETRYABLE:
            raise
        except PlatformError as error:  # so the doubt stays, and a repeat is marked as one
            log.warning("could not look for a doubtful send", chat=place.chat, reason=str(error))
            return
        sent.in_doubt = False
        if message_id:
            plan.add_sent(message_id)  # without a digest, as it may be a preview
            if plan.message.options.buttons:
                sent.buttons_since = sent.doubt_since

    async def advance(self, plan: DeliveryPlan) -> None:
        """Make the plan's next send, edit or delete, and record it unless the plan is done."""
        if (index := plan.next_index()) is None:
            return
        match self._next_call(plan, index):
            case "delete":
                await self._delete_last(plan)
            case "edit":
                await self._edit(plan, index)
            case _:
                await self._send(plan, index)
        if plan.next_index() is not None or not plan.finished:
            await self._save(plan)

    async def draft(self, plan: DeliveryPlan) -> None:
        """Show the plan's last chunk as a draft, since a draft holds only one."""
        if plan.requests:
            draft = partial(self._adapter.draft, plan.place)
            await self._with_plain_fallback(plan.place, "draft", draft, plan.requests[-1])

    async def clear_notice(self, sentence: str) -> Cleared:
        """Take one of delivery's own sentences through the pipeline."""
        origin = Origin(platform=platform_of(self.route.name))
        return await self._services.node.config.pipeline.clear_notice(sentence, origin)

    async def send_aside(self, message: OutboxMessage, notice: Cleared) -> None:
        """Send a notice about a message ahead of it, without going through the outbox."""
        place, key = message.options.place, digest((message.key, notice.text))
        request = SendRequest(chunk=Chunk(_text(notice)), key=key, surface="notice")
        await self._with_plain_fallback(place, "send", partial(self._adapter.send, place), request)

    def _next_call(self, plan: DeliveryPlan, index: int) -> CallKind:
        """Choose the call. A finished text deletes and sends anew if only edits must wait long."""
        kind, now = plan.call_at(index), time.monotonic()
        if kind == "edit" and plan.finished and self._abilities.deletes:
            blocked = partial(self.route.pacer.blocked, plan.place, now)
            if blocked("edit") - max(blocked("delete"), blocked("send")) > LONGEST_WAIT_TO_EDIT:
                return "delete"
        return kind

    async def _send(self, plan: DeliveryPlan, index: int) -> None:
        """Send a new message, having first recorded whatever a crash must not forget."""
        sent, place, abilities = plan.sent, plan.place, self._abilities
        request = replace(plan.requests[index], key=plan.next_key)
        was_in_doubt = sent.in_doubt
        # A finished message is sent again until it has arrived, while a preview may be withdrawn.
        records_doubt = not abilities.idempotent or not (plan.finished or abilities.local)
        if was_in_doubt and plan.finished and not abilities.idempotent:
            request = await self._mark_as_resent(plan, request)

        async def attempt(request: SendRequest) -> str:
            if records_doubt and not sent.in_doubt:
                sent.in_doubt, sent.doubt_since = True, self._services.clock.now()
            if request.buttons:  # before the send, as an answer can be quicker than its record
                sent.buttons_since = self._services.clock.now()
            if sent.in_doubt or request.buttons:
                await self._save(plan)
            if plan.message.file is None:
                return await self._adapter.send(place, request)
            name = plan.requests[index].chunk.text
            return await self._adapter.send_file(place, name, plan.message.file, request.key)

        try:
            message_id = await self._with_plain_fallback(place, "send", attempt, request)
        except PlatformError as error:
            if not (isinstance(error, Transient) and error.maybe_sent):
                sent.in_doubt = was_in_doubt
            sent.buttons_since = None
            if request.buttons or records_doubt:
                await self._save(plan)
            raise
        plan.add_sent(message_id, plan.digests[index])

    async def _repeat_doubtful_preview(self, plan: DeliveryPlan) -> None:
        """Learn its id by sending its key again, or a withdrawn one would stay in the chat."""
        if (index := len(plan.sent.messages)) < len(plan.requests):
            await self._send(plan, index)
            return
        filler = Chunk(_text(await self.clear_notice("…")))
        request = SendRequest(chunk=filler, key=plan.next_key, surface="progress")
        send = partial(self._adapter.send, plan.place, request)
        plan.add_sent(await self.route.call(plan.place, "send", send))

    async def _mark_as_resent(self, plan: DeliveryPlan, request: SendRequest) -> SendRequest:
        """Say that a message may be a repeat: inside it if there is room, and else before it."""
        mark = await self.clear_notice(RESENT)
        text = f"{request.chunk.text}\n\n{_text(mark)}"
        units = utf16_length(text)
        if plan.message.file is None and units <= (self._abilities.length or units):
            return replace(request, chunk=replace(request.chunk, text=text))
        await self.send_aside(plan.message, mark)
        return request

    async def _edit(self, plan: DeliveryPlan, index: int) -> None:
        """Edit a message. If the user deleted it, it and all after it are left to be sent anew."""
        messages = plan.sent.messages
        message_id = messages[index][0]
        messages[index] = (message_id, "")  # unknown, until the platform has answered
        edit = partial(self._adapter.edit, plan.place, message_id)
        try:
            if self._abilities.edits:  # or else the first version stands for all later ones
                await self._with_plain_fallback(plan.place, "edit", edit, plan.requests[index])
        except MessageGone:
            while len(messages) > index + 1:  # its replacement would come after these
                await self._delete_last(plan)
            del messages[index]
        else:
            messages[index] = (message_id, plan.digests[index])

    async def _delete_last(self, plan: DeliveryPlan) -> None:
        if self._abilities.deletes:
            await self.route.delete(plan.place, plan.sent.messages[-1][0])
        plan.sent.messages.pop()

    async def _with_plain_fallback(
        self,
        place: Place,
        kind: CallKind,
        call: Callable[[SendRequest], Awaitable[T]],
        request: SendRequest,
    ) -> T:
        """Make a paced call, and once more as plain text if the formatting is rejected."""
        try:
            return await self.route.call(place, kind, partial(call, request))
        except FormatRejected:
            plain = replace(request, chunk=self._adapter.plain(request.chunk))
            return await self.route.call(place, kind, partial(call, plain))

    async def _save(self, plan: DeliveryPlan) -> None:
        await self.route.write(outbox.save_sent, plan.message.key, plan.record())


async def open_thread(adapter: Adapter, inbound: Inbound, name: Cleared) -> Place:
    """Open a thread at a message and return it, or return the old place if that fails."""
    try:
        return await adapter.open_thread(inbound, _text(name))
    except PlatformError as error:
        log.warning("could not open a thread", chat=inbound.place.chat, reason=str(error))
        return inbound.place


def _text(cleared: Cleared) -> str:
    if type(cleared) is not Cleared:
        raise TypeError("only cleared text may leave")
    return cleared.text
