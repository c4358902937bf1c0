"""Delivery to one chat or thread: outbox rows in order, and previews in the gaps."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from functools import partial

import structlog
from msgspec.structs import replace

from adapters import errors
from gateway import clock
from gateway.config.limits import GUESTS_SHARE, favours_owners
from gateway.delivery.exit import Exit
from gateway.delivery.plan import DeliveryPlan
from gateway.delivery.previews import Previews
from gateway.services import Services
from gateway.store import outbox
from gateway.store.claims import MAX_CRASHES
from gateway.store.database import Row, StoreError, Superseded, Tx
from gateway.store.goals import pause_unreachable
from gateway.store.outbox import Head, Notice, OutboxMessage, SendOptions
from gateway.store.sessions import new_id, platform_of

log = structlog.get_logger()
FIRST_BACKOFF, LONGEST_BACKOFF = 0.25, 15
SUSPECT_AFTER = 7  # failures in a row, after which the message itself may be the cause
LAST_TRIES = 2
STUCK = "The platform keeps failing on the next message. I will try it twice more."


class ChatQueue:
    """Delivers the first row until it is done or given up, and only then goes on to the next.

    Between two calls it reads the outbox again if that has changed, since /stop can cut the row
    short or put others ahead of it.
    """

    def __init__(self, services: Services, chat: str, exit_: Exit, previews: Previews) -> None:
        self._services, self._chat, self._exit, self._route = services, chat, exit_, exit_.route
        self._platform = platform_of(self._route.name)
        self.previews = previews
        self.wake = asyncio.Event()
        self.outbox_changed = False  # the outbox may hold something that was not seen yet
        self._head: Head | None = None
        # Kept through retries, so that what was sent is known even while the store is away.
        self._plan: DeliveryPlan | None = None
        self._booked: float | None = None  # when the chat's place in the guests' line comes up
        self._failures = 0
        self._give_up_at: int | None = None  # set once the chat has taken something else

    async def run(self) -> None:
        """Deliver and preview, and return when there is nothing left to show."""
        while self._head or self.outbox_changed or self.previews:
            self.wake.clear()
            try:
                if (head := self._head) and head.notice:
                    await self._clear_notice(head, head.notice)
                elif self.outbox_changed and (self._plan or not head):
                    await self._commit_and_fetch()
                elif head:
                    await self._deliver(head)
                elif delay := await self.previews.show_next():
                    await clock.wait(self.wake, delay)
            except StoreError:
                self.outbox_changed = True
                await asyncio.sleep(1)

    async def _clear_notice(self, head: Head, notice: Notice) -> None:
        """Take one of Sluice's own notices through the pipeline, so that it can be delivered."""
        if head.tries > MAX_CRASHES:
            log.error("dropped a notice that was being cleared in every crash", chat=self._chat)
            await self._commit_and_fetch(lambda tx: outbox.remove(tx, head.id))
            return
        services, options, platform = self._services, head.message.options, self._platform
        config = services.node.config
        chat = config.chat(platform, options.place)
        model = config.model(notice.model or chat.model, services.http).name
        ids = {"session_id": notice.conversation, "turn_id": notice.turn, "model": model}
        origin = config.origin(platform, chat, self._route.abilities, **ids)
        text = await config.pipeline.clear_notice(notice.text, origin)
        if options.end:
            options = replace(options, end=replace(options.end, error=text.text))
        await self._commit_and_fetch(lambda tx: outbox.settle_notice(tx, head.id, text, options))

    async def _deliver(self, head: Head) -> None:
        """Make one attempt at a row, and act on how it ends."""
        row, message = head.id, head.message
        try:
            if not await self._show(head):
                return
        except errors.RateLimited as limit:
            log.info("rate limited", chat=self._chat, seconds=limit.seconds)
            self._count("rate_limited")
        except (errors.Transient, errors.Misconfigured) as error:
            await self._retry_later(row, message, error)
        except errors.PlatformError as error:
            await self._handle_refusal(row, message, error)
        except (StoreError, Superseded):
            raise
        except Exception as error:  # a fault in one message must not stop the chat for good
            log.exception("could not deliver a message", chat=self._chat)
            await self._handle_refusal(row, message, error)
        else:
            await self._commit_and_fetch(partial(self._remove, row=row, message=message))
            if message.text:
                self._count("delivered" if head.max_messages is None else "stopped")

    async def _show(self, head: Head) -> bool:
        """Take one step towards showing a row, and tell whether all of it is now on show."""
        message = head.message
        if self._plan is None:
            sent = self.previews.close(message.key) or head.sent
            if head.max_messages == 0 and not sent.messages:  # so none of it is worth rendering
                message = replace(message, text=None)
            self._plan = await self._exit.prepare(message, sent, finished=True)
            if self.outbox_changed and len(self._plan.requests) > 1:
                return False  # it may have been stopped while it was being rendered
        plan = self._plan
        await self._exit.resolve_doubt(plan)
        if head.max_messages is not None:
            plan.cut(head.max_messages)
        if (index := plan.next_index()) is not None:
            if delay := self._exit.delay(plan, index) or self._guest_delay(head):
                await clock.wait(self.wake, delay)
                return False
            self._booked = None
            await self._exit.advance(plan)
            self.previews.message_arrived()
            self._failures, self._give_up_at = 0, None
            if plan.next_index() is not None:
                return False
        if not plan.requests:
            await self.previews.withdraw_draft(message.options.place, message.key)
        if end := message.options.end:
            await self._route.end_turn(message.options.place, end)
        return True

    def _guest_delay(self, head: Head) -> float:
        """Return how long the row's next call waits so that owners' calls need not."""
        if head.for_owner or not favours_owners(self._services.node.config.settings):
            return 0
        now = time.monotonic()
        self._booked = self._booked or self._route.pacer.book_for_guest(now, GUESTS_SHARE)
        return max(self._booked - now, 0)

    async def _retry_later(self, row: int, message: OutboxMessage, error: Exception) -> None:
        """Back off after a failure that may pass.

        An outage is waited out however long it takes. But if the chat takes a notice while this
        message keeps failing, the message is the cause, and is soon given up.
        """
        self._failures += 1
        if self._give_up_at and self._failures >= self._give_up_at:
            await self._handle_refusal(row, message, error)
            return
        log.warning("delivery will be tried again", chat=self._chat, reason=str(error))
        self._count("retried")
        if self._failures >= SUSPECT_AFTER and not self._give_up_at:
            with contextlib.suppress(errors.PlatformError):
                await self._exit.send_aside(message, await self._exit.clear_notice(STUCK))
                self._give_up_at = self._failures + LAST_TRIES
        seconds = min(FIRST_BACKOFF * 2 ** min(self._failures - 1, 10), LONGEST_BACKOFF)
        self._route.pacer.block(message.options.place, seconds, time.monotonic())

    async def _handle_refusal(self, row: int, message: OutboxMessage, error: Exception) -> None:
        """Send the message another way if there is one, and else give it up."""
        place, route, now = message.options.place, self._route.name, self._services.clock.now()
        log.warning("the platform refused a message", chat=self._chat, reason=str(error))
        notice = await self._failure_notice(message, error)
        failure = self._services.node.config.pipeline.filters.redact(str(error) or repr(error))

        def settle(tx: Tx) -> None:
            if isinstance(error, errors.ChatMoved):  # the adapter has the new id for the next try
                outbox.forget_sent(tx, message.key)
            elif isinstance(error, errors.ThreadGone) and place.thread:
                elsewhere = replace(message.options, place=replace(place, thread=""), reply_to="")
                outbox.readdress(tx, row, elsewhere)
                outbox.forget_sent(tx, message.key)
            elif message.file and message.text and message.text.surface == "notice":  # we named it
                outbox.send_as_text(tx, row, message.file)
            else:
                if isinstance(error, errors.Unreachable):
                    pause_unreachable(tx, route, place)
                gone = self._remove(tx, row, message, failure)
                if notice and gone:
                    outbox.post(tx, route, gone["session"], notice, now, sender=gone["sender"])

        await self._commit_and_fetch(settle)
        self._count("refused")

    async def _failure_notice(
        self, message: OutboxMessage, error: Exception
    ) -> OutboxMessage | None:
        """Return the notice that a message was given up, unless that would only fail as well."""
        is_notice = message.text is None or message.text.surface == "notice"
        if is_notice or isinstance(error, errors.Unreachable):
            return None
        what = "A message" if message.file is None else "A file"
        text = await self._exit.clear_notice(
            f"{what} could not be delivered: the platform refused it."
        )
        return OutboxMessage(new_id(), text, SendOptions(message.options.place))

    def _remove(self, tx: Tx, row: int, message: OutboxMessage, failure: str = "") -> Row | None:
        if message.options.revisable and self._plan:
            outbox.save_sent(tx, message.key, self._plan.sent)
        else:
            outbox.forget_sent(tx, message.key)
        return outbox.remove(tx, row, failure)

    async def _commit_and_fetch(self, change: Callable[[Tx], object] | None = None) -> None:
        """Commit a change to the head, if there is one, and read the chat's first row."""
        # An unchanged row is not read again, as it may hold a large file.
        known = None if change else self._head

        def then_fetch(tx: Tx) -> Head | None:
            if change:
                change(tx)
            return outbox.take_head(tx, self._route.name, self._chat, known)

        self.outbox_changed = False
        self._head = await self._route.write(then_fetch)
        if not (known and self._head and known.id == self._head.id):
            self._plan, self._failures, self._give_up_at = None, 0, None

    def _count(self, outcome: str) -> None:
        self._services.metrics.count("deliveries", self._platform, outcome)
