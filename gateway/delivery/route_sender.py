"""Delivers for one route, on the node that holds it. A line has a task only while it has news."""

import contextlib

from gateway.delivery.chat_queue import ChatQueue
from gateway.delivery.exit import Exit
from gateway.services import Services
from gateway.store import outbox
from gateway.store.database import Superseded
from gateway.store.signals import OutboxChanged, TurnIdle, TurnRunning
from gateway.tasks import Tasks


class RouteSender:
    def __init__(self, services: Services, route: str, fence: int) -> None:
        self._services, self._route = services, route
        self._exit = Exit(services, route, fence)
        self._lines: dict[str, ChatQueue] = {}
        self._tasks = Tasks()

    def notify(self, signal: OutboxChanged | TurnRunning | TurnIdle) -> None:
        match signal:
            case OutboxChanged():
                self._line(signal.chat).posted = True
            case TurnRunning():
                self._line(outbox.queue_of(signal.place)).previews.update(signal)
            case TurnIdle():
                for line in self._lines.values():
                    if line.previews.end(signal.turn):
                        line.wake.set()

    async def sweep(self) -> None:
        """Pick up letters that no signal announced: an earlier holder's, or a lost signal's."""
        for chat in await self._services.db.write(outbox.queues, self._route):
            self.notify(OutboxChanged(self._route, chat))

    async def stop(self, seconds: float) -> None:
        """The second half only lets calls end, since one that is cut off would be repeated."""
        await self._tasks.wait(seconds / 2)
        self._exit.closed = True
        await self._tasks.finish(seconds / 2)

    def _line(self, chat: str) -> ChatQueue:
        if chat not in self._lines:
            self._lines[chat] = ChatQueue(self._services, self._route, chat, self._exit)
            self._tasks.start(self._serve(chat))
        self._lines[chat].wake.set()
        return self._lines[chat]

    async def _serve(self, chat: str) -> None:
        self._exit.lines += 1
        try:
            with contextlib.suppress(Superseded):
                await self._lines[chat].run()
        finally:
            del self._lines[chat]
            self._exit.lines -= 1
