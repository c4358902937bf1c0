"""The one exit. Nothing else hands an adapter text to show, and this takes only `Cleared`."""

import asyncio
import hashlib
import time
from collections import deque
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

import msgspec
import structlog
from msgspec.structs import replace

from adapters.base import Adapter, CallKind
from adapters.errors import (
    FormatRejected,
    MessageGone,
    Misconfigured,
    PlatformError,
    RateLimited,
    Transient,
)
from adapters.types import Chunk, Inbound, Place, SendRequest, TurnEnd
from gateway.delivery.pacer import Pacer
from gateway.delivery.plan import DeliveryPlan
from gateway.services import Services
from gateway.store import leases, outbox
from gateway.store.database import Superseded, Tx
from gateway.store.outbox import OutboxMessage, SentMessages
from gateway.store.sessions import platform_of
from hooks.cleared import Cleared
from hooks.outcome import Origin

log = structlog.get_logger()
T = TypeVar("T")
RESENT = "↻ Sent again: this may repeat an earlier message."
RENDER_IN_THREAD_CHARS = 2_000
LONGEST_WAIT_TO_EDIT = (
    10  # seconds; past it, a finished text replaces the message that it would edit
)


class Exit:
    """Makes one route's calls to its adapter, paced, and records what they have shown.

    Each method makes one attempt, and lets the adapter's errors through.
    """

    def __init__(self, services: Services, route: str, fence: int) -> None:
        self._services, self._route, self._fence = services, route, fence
        self._adapter = services.adapters[route]
        self.abilities = self._adapter.abilities
        self.pacer = Pacer(self.abilities)
        self.closed = False  # the node is stopping, and begins no more calls
        self.chats_without_drafts: deque[str] = deque(maxlen=256)  # as they refused one

    async def prepare(
        self, message: OutboxMessage, sent: SentMessages, *, finished: bool
    ) -> DeliveryPlan:
        """Render a message into a plan. `sent` is what its key shows so far."""
        if message.text and len(_text(message.text)) > RENDER_IN_THREAD_CHARS:
            return await asyncio.to_thread(self._render, message, sent, finished)
        return self._render(message, sent, finished)

    def delay(self, plan: DeliveryPlan, index: int) -> float:
        """Return how long the chat's limits hold back the plan's next call, which is at `index`."""
        return self.pacer.delay(plan.place, time.monotonic(), self._next_call(plan, index))

    async def resolve_doubt(self, plan: DeliveryPlan) -> None:
        """Find out whether a doubtful send arrived, where the platform can tell."""
        sent, place = plan.sent, plan.place
        if sent.in_doubt and self.abilities.idempotent:
            await self._repeat_doubtful_preview(plan)
        if not (sent.in_doubt and self.abilities.finds_sent and plan.message.file is None):
            return
        find = partial(self._adapter.find_sent, place, _send_key(plan), sent.doubt_since)
        try:
            message_id = await self._paced(place, "send", find)
        except (Misconfigured, RateLimited, Transient):
            raise
        except PlatformError as error:  # so the doubt stays, and a repeat is marked as one
            log.warning("could not look for a doubtful send", chat=place.chat, reason=str(error))
            return
        sent.in_doubt = False
        if message_id:
            sent.messages.append((message_id, ""))  # it may be a preview, so it is edited
            sent.sends += 1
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

    async def withdraw_draft(self, place: Place, key: str) -> None:
        await self._paced(place, "draft", partial(self._adapter.withdraw_draft, place, key))

    async def clear_notice(self, sentence: str) -> Cleared:
        """Take one of delivery's own sentences through the pipeline."""
        origin = Origin(platform=platform_of(self._route))
        return await self._services.node.config.pipeline.clear_notice(sentence, origin)

    async def send_aside(self, message: OutboxMessage, notice: Cleared) -> None:
        """Send a notice about a message ahead of it, without going through the outbox."""
        place, key = message.options.place, _digest((message.key, notice.text))
        request = SendRequest(chunk=Chunk(_text(notice)), key=key, surface="notice")
        await self._with_plain_fallback(place, "send", partial(self._adapter.send, place), request)

    async def typing(self, place: Place) -> None:
        await self._paced(place, "typing", partial(self._adapter.typing, place))

    async def react(self, place: Place, ref: str) -> None:
        await self._paced(place, "react", partial(self._adapter.react, place, ref))

    async def end_turn(self, place: Place, end: TurnEnd) -> None:
        await self._adapter.end_turn(place, end)

    def _render(self, message: OutboxMessage, sent: SentMessages, finished: bool) -> DeliveryPlan:
        text, options, requests = message.text, message.options, []
        if text is not None:
            is_file = message.file is not None
            chunks = [Chunk(_text(text))] if is_file else self._adapter.render(_text(text))
            requests = [
                SendRequest(chunk=chunk, key=message.key, surface=text.surface, finished=finished)
                for chunk in chunks
            ]
        if requests:
            requests[0] = replace(requests[0], reply_to=options.reply_to)
            requests[-1] = replace(requests[-1], buttons=options.buttons)
        # A preview that already is the answer needs no further call, unless it looks unfinished.
        state = finished and self.abilities.marks_previews
        digests = [_digest((it.chunk, it.buttons, state)) for it in requests]
        return DeliveryPlan(message, sent, requests, digests, finished)

    def _next_call(self, plan: DeliveryPlan, index: int) -> CallKind:
        """Choose the call. A finished text deletes and sends anew if only edits must wait long."""
        kind, now = plan.call_at(index), time.monotonic()
        if kind == "edit" and plan.finished and self.abilities.deletes:
            blocked = partial(self.pacer.blocked, plan.place, now)
            if blocked("edit") - max(blocked("delete"), blocked("send")) > LONGEST_WAIT_TO_EDIT:
                return "delete"
        return kind

    async def _send(self, plan: DeliveryPlan, index: int) -> None:
        """Send a new message, having first recorded whatever a crash must not forget."""
        sent, place = plan.sent, plan.place
        request = replace(plan.requests[index], key=_send_key(plan))
        was_in_doubt, digest = sent.in_doubt, plan.digests[index]
        # A finished message is sent again until it has arrived, while a preview may be withdrawn.
        records_doubt = not self.abilities.idempotent or not (plan.finished or self.abilities.local)
        if was_in_doubt and plan.finished and not self.abilities.idempotent:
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
        sent.messages.append((message_id, digest))
        sent.sends += 1
        sent.in_doubt = False

    async def _repeat_doubtful_preview(self, plan: DeliveryPlan) -> None:
        """Learn its id by sending its key again, or a withdrawn one would stay in the chat."""
        sent, index = plan.sent, len(plan.sent.messages)
        if index < len(plan.requests):
            await self._send(plan, index)
            return
        filler = Chunk(_text(await self.clear_notice("…")))
        request = SendRequest(chunk=filler, key=_send_key(plan), surface="progress")
        message_id = await self._paced(
            plan.place, "send", partial(self._adapter.send, plan.place, request)
        )
        sent.messages.append((message_id, ""))
        sent.sends, sent.in_doubt = sent.sends + 1, False

    async def _mark_as_resent(self, plan: DeliveryPlan, request: SendRequest) -> SendRequest:
        """Say that a message may be a repeat: inside it if there is room, and else before it."""
        mark = await self.clear_notice(RESENT)
        text = f"{request.chunk.text}\n\n{_text(mark)}"
        units = len(text.encode("utf-16-le")) // 2
        if plan.message.file is None and units <= (self.abilities.length or units):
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
            if self.abilities.edits:  # or else the first version stands for all later ones
                await self._with_plain_fallback(plan.place, "edit", edit, plan.requests[index])
        except MessageGone:
            while len(messages) > index + 1:  # its replacement would come after these
                await self._delete_last(plan)
            del messages[index]
        else:
            messages[index] = (message_id, plan.digests[index])

    async def _delete_last(self, plan: DeliveryPlan) -> None:
        message_id = plan.sent.messages[-1][0]
        if self.abilities.deletes:
            delete = partial(self._adapter.delete, plan.place, message_id)
            await self._paced(plan.place, "delete", delete)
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
            return await self._paced(place, kind, partial(call, request))
        except FormatRejected:
            plain = replace(request, chunk=self._adapter.plain(request.chunk))
            return await self._paced(place, kind, partial(call, plain))

    async def _paced(self, place: Place, kind: CallKind, call: Callable[[], Awaitable[T]]) -> T:
        for delay in self.pacer.admit(place, time.monotonic, kind):
            await asyncio.sleep(delay)
        try:
            return await self._call(place, kind, call)
        finally:
            self.pacer.answered(place, time.monotonic(), kind)

    async def _call(self, place: Place, kind: CallKind, call: Callable[[], Awaitable[T]]) -> T:
        """Call the adapter if this node still may, and tell the pacer of a rate limit."""
        if self.closed:
            raise Superseded
        if not self._services.node.leased:
            raise Transient("this node's lease has run out")
        try:
            return await call()
        except RateLimited as limit:
            where = None if limit.whole_bot else place
            self.pacer.block(where, limit.seconds, time.monotonic(), kind)
            raise

    async def _save(self, plan: DeliveryPlan) -> None:
        sent = plan.sent
        # A preview goes on changing after this, so its digests would not stay true.
        messages = [
            (message_id, digest if plan.finished else "") for message_id, digest in sent.messages
        ]
        saved = replace(sent, messages=messages, planned=len(plan.requests) if plan.finished else 0)
        await self.write(outbox.save_sent, plan.message.key, saved)

    async def write(self, change: Callable[..., T], *args: object) -> T:
        """Commit a change as the route's holder, or raise `Superseded`."""

        def fenced(tx: Tx) -> T:
            leases.check_held(tx, self._route, self._fence)
            return change(tx, *args)

        return await self._services.db.write(fenced)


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


def _send_key(plan: DeliveryPlan) -> str:
    """Return the key of the plan's next new message, which stays the same until that is sent."""
    return _digest((plan.message.key, plan.sent.sends))


def _digest(value: object) -> str:
    return hashlib.blake2b(msgspec.json.encode(value), digest_size=12).hexdigest()
