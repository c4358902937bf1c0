"""The one exit. Nothing else hands an adapter text to show, and this takes only `Cleared`."""

import asyncio
import hashlib
import time
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import msgspec
import structlog
from msgspec.structs import replace

from adapters.base import Adapter
from adapters.errors import FormatRejected, MessageGone, PlatformError, RateLimited, Transient
from adapters.types import Chunk, Inbound, Place, SendRequest, TurnEnd
from gateway.delivery.pacer import Pacer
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
RENDER_ASIDE_CHARS = 20_000


@dataclass(slots=True)
class Delivery:
    """A letter on its way into its bubble."""

    letter: OutboxMessage
    bubble: SentMessages
    requests: list[SendRequest]
    digests: list[str]
    finished: bool

    @property
    def place(self) -> Place:
        return self.letter.options.place

    def next_index(self) -> int | None:
        """The first message that is missing, out of date or one too many."""
        shown = [digest for _, digest in self.bubble.messages]
        pairs = enumerate(zip(shown, self.digests, strict=False))
        differing = next((index for index, (old, new) in pairs if old != new), None)
        if differing is None and len(shown) != len(self.digests):
            return min(len(shown), len(self.digests))
        return differing


class Exit:
    def __init__(self, services: Services, route: str, fence: int) -> None:
        self._services, self._route, self._fence = services, route, fence
        self._adapter = services.adapters[route]
        self.abilities = self._adapter.abilities
        self.pacer = Pacer(self.abilities)
        self.closed = False  # the node is stopping, and begins no more calls
        self.lines = 0  # how many share it at present
        self.draftless: deque[str] = deque(maxlen=256)  # chats that have refused a draft

    async def prepare(
        self, letter: OutboxMessage, bubble: SentMessages, *, finished: bool
    ) -> Delivery:
        text, envelope, requests = letter.text, letter.options, []
        if text is not None:
            chunks = [Chunk(_text(text))] if letter.file is not None else await self._render(text)
            requests = [
                SendRequest(chunk=chunk, key=letter.key, surface=text.surface, finished=finished)
                for chunk in chunks
            ]
        if requests:
            requests[0] = replace(requests[0], reply_to=envelope.reply_to)
            requests[-1] = replace(requests[-1], buttons=envelope.buttons)
        # A chat needs no call when its preview already is the answer. A local reader does.
        state = finished and self.abilities.local
        digests = [_digest((it.chunk, it.buttons, state)) for it in requests]
        return Delivery(letter, bubble, requests, digests, finished)

    async def advance(self, it: Delivery) -> None:
        """Make the one change that brings the bubble closer to the letter."""
        index, messages = it.next_index(), it.bubble.messages
        if index is None:
            return
        if index >= len(it.requests):
            await self._delete_last(it)
        elif index < len(messages):
            await self._edit(it, index)
        else:
            await self._send(it, index)
        if it.next_index() is not None or not it.finished:
            await self._save(it)

    async def draft(self, it: Delivery) -> None:
        if it.requests:
            await self._put(it.place, partial(self._adapter.draft, it.place), it.requests[-1])

    async def notice(self, sentence: str) -> Cleared:
        origin = Origin(platform=platform_of(self._route))
        return await self._services.node.config.pipeline.notice(sentence, origin)

    async def remark(self, letter: OutboxMessage, notice: Cleared) -> None:
        """Say something about a letter, ahead of it."""
        place, key = letter.options.place, _digest((letter.key, notice.text))
        request = SendRequest(chunk=Chunk(_text(notice)), key=key, surface="notice")
        await self._put(place, partial(self._adapter.send, place), request)

    async def typing(self, place: Place) -> None:
        await self._call(place, partial(self._adapter.typing, place))

    async def end_turn(self, place: Place, end: TurnEnd) -> None:
        await self._adapter.end_turn(place, end)

    async def _render(self, text: Cleared) -> list[Chunk]:
        if len(_text(text)) > RENDER_ASIDE_CHARS:
            return await asyncio.to_thread(self._adapter.render, text.text)
        return self._adapter.render(text.text)

    async def _send(self, it: Delivery, index: int) -> None:
        bubble, place = it.bubble, it.place
        request = replace(it.requests[index], key=_digest((it.letter.key, bubble.sends)))
        was_in_doubt, digest = bubble.in_doubt, it.digests[index]
        if was_in_doubt and it.finished:
            request = await self._marked(it, request)

        async def hand_over(request: SendRequest) -> str:
            bubble.in_doubt |= not (self.abilities.idempotent or self.abilities.local)
            if request.buttons:  # before the send, as an answer can be quicker than its record
                bubble.buttons_since = self._services.clock.now()
            if bubble.in_doubt or request.buttons:
                await self._save(it)
            if it.letter.file is None:
                return await self._adapter.send(place, request)
            name = it.requests[index].chunk.text
            return await self._adapter.send_file(place, name, it.letter.file, request.key)

        try:
            message = await self._put(place, hand_over, request)
        except PlatformError as error:
            if not (isinstance(error, Transient) and error.maybe_sent):
                bubble.in_doubt = was_in_doubt
            bubble.buttons_since = None
            if request.buttons or not (self.abilities.idempotent or self.abilities.local):
                await self._save(it)
            raise
        bubble.messages.append((message, digest))
        bubble.sends += 1
        bubble.in_doubt = False

    async def _marked(self, it: Delivery, request: SendRequest) -> SendRequest:
        mark = await self.notice(RESENT)
        text = f"{request.chunk.text}\n\n{_text(mark)}"
        units = len(text.encode("utf-16-le")) // 2
        if it.letter.file is None and units <= (self.abilities.length or units):
            return replace(request, chunk=replace(request.chunk, text=text))
        await self.remark(it.letter, mark)
        return request

    async def _edit(self, it: Delivery, index: int) -> None:
        messages = it.bubble.messages
        message = messages[index][0]
        messages[index] = (message, "")  # unknown, until the platform has answered
        edit = partial(self._adapter.edit, it.place, message)
        try:
            await self._put(it.place, edit, it.requests[index])
        except MessageGone:
            while len(messages) > index + 1:  # its replacement would come after these
                await self._delete_last(it)
            del messages[index]
        else:
            messages[index] = (message, it.digests[index])

    async def _delete_last(self, it: Delivery) -> None:
        message = it.bubble.messages[-1][0]
        await self._paced(it.place, partial(self._adapter.delete, it.place, message))
        it.bubble.messages.pop()

    async def _put(
        self, place: Place, call: Callable[[SendRequest], Awaitable[T]], request: SendRequest
    ) -> T:
        try:
            return await self._paced(place, partial(call, request))
        except FormatRejected:
            plain = replace(request, chunk=self._adapter.plain(request.chunk))
            return await self._paced(place, partial(call, plain))

    async def _paced(self, place: Place, call: Callable[[], Awaitable[T]]) -> T:
        for delay in self.pacer.admit(place, time.monotonic):
            await asyncio.sleep(delay)
        try:
            return await self._call(place, call)
        finally:
            self.pacer.answered(place, time.monotonic())

    async def _call(self, place: Place, call: Callable[[], Awaitable[T]]) -> T:
        if self.closed:
            raise Superseded
        if not self._services.node.leased:
            raise Transient("this node's lease has run out")
        try:
            return await call()
        except RateLimited as limit:
            self.pacer.block(None if limit.whole_bot else place, limit.seconds, time.monotonic())
            raise

    async def _save(self, it: Delivery) -> None:
        bubble = it.bubble
        # A preview goes on changing after this, so its digests would not stay true.
        messages = [(message, digest if it.finished else "") for message, digest in bubble.messages]
        await self.write(outbox.save_sent, it.letter.key, replace(bubble, messages=messages))

    async def write(self, change: Callable[..., T], *args: object) -> T:
        """Commit as the platform's holder, or raise `Superseded`."""

        def fenced(tx: Tx) -> T:
            leases.check_held(tx, self._route, self._fence)
            return change(tx, *args)

        return await self._services.db.write(fenced)


async def open_thread(adapter: Adapter, inbound: Inbound, name: Cleared) -> Place:
    """Where a thread cannot be had, the conversation stays where it began."""
    try:
        return await adapter.open_thread(inbound, _text(name))
    except PlatformError as error:
        log.warning("could not open a thread", chat=inbound.place.chat, reason=str(error))
        return inbound.place


def _text(cleared: Cleared) -> str:
    if type(cleared) is not Cleared:
        raise TypeError("only cleared text may leave")
    return cleared.text


def _digest(value: object) -> str:
    return hashlib.blake2b(msgspec.json.encode(value), digest_size=12).hexdigest()
