"""Delivery to one chat or thread: finished letters in order, and previews in the gaps."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from functools import partial

import structlog
from msgspec.structs import replace

from adapters import errors
from gateway import clock
from gateway.delivery.exit import Delivery, Exit
from gateway.delivery.previews import Previews
from gateway.services import Services
from gateway.store import outbox
from gateway.store.claims import MAX_CRASHES
from gateway.store.database import StoreError, Superseded, Tx
from gateway.store.goals import pause_unreachable
from gateway.store.outbox import Head, Notice, OutboxMessage, SendOptions, SentMessages
from gateway.store.sessions import new_id, platform_of

log = structlog.get_logger()
FIRST_BACKOFF, LONGEST_BACKOFF = 0.25, 15
PATIENCE = 7  # failures in a row, after which the letter itself may be the cause
LAST_TRIES = 2
STUCK = "The platform keeps failing on the next message. I will try it twice more."


class ChatQueue:
    def __init__(self, services: Services, route: str, chat: str, way_out: Exit) -> None:
        self._services, self._route, self._chat, self._exit = services, route, chat, way_out
        self.previews = Previews(way_out)
        self.wake = asyncio.Event()
        self.posted = False  # the outbox may hold something that was not seen yet
        self._head: Head | None = None
        # Kept through retries, so that what was sent is known even while the store is away.
        self._showing: Delivery | None = None
        self._failures = 0
        self._most_failures: int | None = None  # set once the chat has taken something else

    async def run(self) -> None:
        """Return when there is nothing left to show."""
        while self._head or self.posted or self.previews:
            self.wake.clear()
            try:
                if (head := self._head) and head.notice:
                    await self._clear_notice(head, head.notice)
                elif head:
                    await self._deliver(head.id, head.message, head.sent)
                elif self.posted:
                    await self._move_on(lambda _: None)
                elif delay := await self.previews.show_next():
                    await clock.wait(self.wake, delay)
            except StoreError:
                self.posted = True
                await asyncio.sleep(1)

    async def _clear_notice(self, head: Head, notice: Notice) -> None:
        """Take one of Sluice's own notices through the pipeline, so that it can be delivered."""
        if head.tries > MAX_CRASHES:
            log.error("dropped a notice that was being cleared in every crash", chat=self._chat)
            await self._move_on(lambda tx: outbox.remove(tx, head.id))
            return
        services, options, platform = self._services, head.message.options, platform_of(self._route)
        config = services.node.config
        chat = config.chat(platform, options.place)
        model = config.model(notice.model or chat.model, services.http).name
        ids = {"session_id": notice.conversation, "turn_id": notice.turn, "model": model}
        origin = config.origin(platform, chat, self._exit.abilities, **ids)
        text = await config.pipeline.notice(notice.text, origin)
        if options.end:
            options = replace(options, end=replace(options.end, error=text.text))
        await self._move_on(lambda tx: outbox.settle_notice(tx, head.id, text, options))

    async def _deliver(self, number: int, letter: OutboxMessage, stored: SentMessages) -> None:
        try:
            await self._show(letter, stored)
        except errors.RateLimited as limit:
            log.info("rate limited", chat=self._chat, seconds=limit.seconds)
            self._count("rate_limited")
        except (errors.Transient, errors.Misconfigured) as error:
            await self._failed(number, letter, error)
        except errors.PlatformError as error:
            await self._refused(number, letter, error)
        except (StoreError, Superseded):
            raise
        except Exception as error:  # a fault in one letter must not stop the chat for good
            log.exception("could not deliver a message", chat=self._chat)
            await self._refused(number, letter, error)
        else:
            await self._move_on(partial(self._remove, number=number, letter=letter))
            if letter.text:
                self._count("delivered")

    async def _show(self, letter: OutboxMessage, stored: SentMessages) -> None:
        if self._showing is None:
            bubble = self.previews.hand_over(letter.key) or stored
            self._showing = await self._exit.prepare(letter, bubble, finished=True)
        while self._showing.next_index() is not None:
            await self._exit.advance(self._showing)
            self.previews.message_arrived()
            self._failures, self._most_failures = 0, None
        if end := letter.options.end:
            await self._exit.end_turn(letter.options.place, end)

    async def _failed(self, number: int, letter: OutboxMessage, error: Exception) -> None:
        """An outage is waited out, but a letter that fails alone must not hold up its chat."""
        self._failures += 1
        if self._most_failures and self._failures >= self._most_failures:
            await self._refused(number, letter, error)
            return
        log.warning("delivery will be tried again", chat=self._chat, reason=str(error))
        self._count("retried")
        if self._failures >= PATIENCE and not self._most_failures:
            with contextlib.suppress(errors.PlatformError):
                await self._exit.remark(letter, await self._exit.notice(STUCK))
                self._most_failures = self._failures + LAST_TRIES
        seconds = min(FIRST_BACKOFF * 2 ** min(self._failures - 1, 10), LONGEST_BACKOFF)
        self._exit.pacer.block(letter.options.place, seconds, time.monotonic())

    async def _refused(self, number: int, letter: OutboxMessage, error: Exception) -> None:
        """Send the letter another way if there is one, and else give it up."""
        place, route, now = letter.options.place, self._route, self._services.clock.now()
        log.warning("the platform refused a message", chat=self._chat, reason=str(error))
        apology = await self._apology(letter, error)

        def settle(tx: Tx) -> None:
            if isinstance(error, errors.ChatMoved):  # the adapter has the new id for the next try
                outbox.forget_sent(tx, letter.key)
            elif isinstance(error, errors.ThreadGone) and place.thread:
                elsewhere = replace(letter.options, place=replace(place, thread=""), reply_to="")
                outbox.readdress(tx, number, elsewhere)
                outbox.forget_sent(tx, letter.key)
            elif letter.file and letter.text and letter.text.surface == "notice":  # we named it
                outbox.send_as_text(tx, number, letter.file)
            else:
                if isinstance(error, errors.Unreachable):
                    pause_unreachable(tx, route, place)
                self._remove(tx, number, letter)
                if apology:
                    outbox.post(tx, route, "", apology, now)

        await self._move_on(settle)
        self._count("refused")

    async def _apology(self, letter: OutboxMessage, error: Exception) -> OutboxMessage | None:
        is_notice = letter.text is None or letter.text.surface == "notice"
        if is_notice or isinstance(error, errors.Unreachable):
            return None
        what = "A message" if letter.file is None else "A file"
        text = await self._exit.notice(f"{what} could not be delivered: the platform refused it.")
        return OutboxMessage(new_id(), text, SendOptions(letter.options.place))

    def _remove(self, tx: Tx, number: int, letter: OutboxMessage) -> None:
        outbox.remove(tx, number)
        if letter.options.revisable and self._showing:
            outbox.save_sent(tx, letter.key, self._showing.bubble)
        else:
            outbox.forget_sent(tx, letter.key)

    async def _move_on(self, change: Callable[[Tx], None]) -> None:
        def then_fetch(tx: Tx) -> Head | None:
            change(tx)
            return outbox.take_head(tx, self._route, self._chat)

        self.posted = False
        self._head = await self._exit.write(then_fetch)
        self._showing, self._failures, self._most_failures = None, 0, None

    def _count(self, outcome: str) -> None:
        self._services.metrics.count("deliveries", platform_of(self._route), outcome)
