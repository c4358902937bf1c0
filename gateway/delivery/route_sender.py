"""Delivers for one route, on the node that holds it."""

import contextlib
from weakref import WeakValueDictionary

from gateway.delivery.chat_queue import ChatQueue
from gateway.delivery.exit import Exit
from gateway.delivery.held_route import HeldRoute
from gateway.delivery.previews import Previews
from gateway.services import Services
from gateway.store import live_checks, outbox
from gateway.store.database import StoreError, Superseded
from gateway.store.signals import (
    ForDelivery,
    LiveCheckAsked,
    MessageWaits,
    OutboxChanged,
    TurnIdle,
    TurnRunning,
)
from gateway.tasks import Tasks


class RouteSender:
    """Passes signals on to each chat's queue, which has a task only while it has news."""

    def __init__(self, services: Services, route: str, fence: int) -> None:
        self._services, self._route = services, route
        self._exit = Exit(services, HeldRoute(services, route, fence))
        self._queues: dict[str, ChatQueue] = {}
        self._queue_of_turn = WeakValueDictionary[str, ChatQueue]()
        self._swept: dict[str, str] = {}  # what the last sweep found in the outbox
        self._tasks = Tasks()

    def notify(self, signal: ForDelivery) -> None:
        match signal:
            case OutboxChanged():
                self._queue(signal.chat).outbox_changed = True
            case TurnRunning():
                queue = self._queue(outbox.queue_of(signal.place))
                self._queue_of_turn[signal.turn] = queue
                queue.previews.update(signal)
            case MessageWaits():
                self._queue(outbox.queue_of(signal.place)).previews.reactions.add(signal)
            case TurnIdle():
                if showing := self._queue_of_turn.pop(signal.turn, None):
                    showing.previews.end(signal.turn)
                    showing.wake.set()
            case LiveCheckAsked():
                self._tasks.start(self._run_live_checks())

    async def sweep(self) -> None:
        """Pick up rows that no signal announced: an earlier holder's, or a lost signal's.

        A queue that was told at the last sweep is left alone, as thousands may be waiting to send.
        """
        before, self._swept = self._swept, await self._services.db.write(outbox.queues, self._route)
        for chat, mark in self._swept.items():
            if chat not in self._queues or before.get(chat) != mark:
                self.notify(OutboxChanged(self._route, chat))

    async def stop(self, seconds: float) -> None:
        """Deliver for half of `seconds`, and then only let the calls under way end.

        A call that was cut off would have to be repeated.
        """
        await self._tasks.wait(seconds / 2)
        self._exit.route.closed = True
        await self._tasks.finish(seconds / 2)

    def _queue(self, chat: str) -> ChatQueue:
        """Wake the chat's queue and return it, starting one if there is none."""
        if chat not in self._queues:
            previews = Previews(self._exit, rivals=self._queues)
            self._queues[chat] = ChatQueue(self._services, chat, self._exit, previews)
            self._tasks.start(self._serve(chat))
        self._queues[chat].wake.set()
        return self._queues[chat]

    async def _run_live_checks(self) -> None:
        services = self._services
        with contextlib.suppress(StoreError):
            checks = await services.db.write(live_checks.take, self._route, services.clock.now())
            for check in checks:
                from gateway.delivery.live_check import LiveCheckRun

                self._tasks.start(LiveCheckRun(services, self._exit, check).run())

    async def _serve(self, chat: str) -> None:
        try:
            with contextlib.suppress(Superseded):
                await self._queues[chat].run()
        finally:
            del self._queues[chat]
