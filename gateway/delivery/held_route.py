"""What a node does as the holder of a route: paced calls, and writes under its lease."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from adapters.base import CallKind
from adapters.errors import RateLimited, Transient
from adapters.types import Place, TurnEnd
from gateway.delivery.pacer import Pacer
from gateway.services import Services
from gateway.store import leases
from gateway.store.database import Superseded, Tx

T = TypeVar("T")


class HeldRoute:
    """Each call makes one attempt, and lets the adapter's errors through.

    The calls that carry no text are here. The exit makes the others, through `call`.
    """

    def __init__(self, services: Services, name: str, fence: int) -> None:
        self._services, self.name, self._fence = services, name, fence
        self._adapter = services.adapters[name]
        self.abilities = self._adapter.abilities
        self.pacer = Pacer(self.abilities)
        self.closed = False  # the node is stopping, and begins no more calls

    async def write(self, change: Callable[..., T], *args: object) -> T:
        """Commit a change as the route's holder, or raise `Superseded`."""

        def fenced(tx: Tx) -> T:
            leases.check_held(tx, self.name, self._fence)
            return change(tx, *args)

        return await self._services.db.write(fenced)

    async def call(self, place: Place, kind: CallKind, attempt: Callable[[], Awaitable[T]]) -> T:
        """Wait for the pacer, and then make the attempt if this node still may."""
        for delay in self.pacer.admit(place, time.monotonic, kind):
            await asyncio.sleep(delay)
        if self.closed:
            raise Superseded
        if not self._services.node.leased:
            raise Transient("this node's lease has run out")
        try:
            return await attempt()
        except RateLimited as limit:
            where = None if limit.whole_bot else place
            self.pacer.block(where, limit.seconds, time.monotonic(), kind)
            raise
        finally:
            self.pacer.answered(place, time.monotonic(), kind)

    async def find_sent(self, place: Place, key: str, since: float) -> str | None:
        return await self.call(place, "send", partial(self._adapter.find_sent, place, key, since))

    async def delete(self, place: Place, message: str) -> None:
        await self.call(place, "delete", partial(self._adapter.delete, place, message))

    async def withdraw_draft(self, place: Place, key: str) -> None:
        await self.call(place, "draft", partial(self._adapter.withdraw_draft, place, key))

    async def typing(self, place: Place) -> None:
        await self.call(place, "typing", partial(self._adapter.typing, place))

    async def react(self, place: Place, ref: str) -> None:
        await self.call(place, "react", partial(self._adapter.react, place, ref))

    async def end_turn(self, place: Place, end: TurnEnd) -> None:
        await self._adapter.end_turn(place, end)
