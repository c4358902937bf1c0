"""The part of receiving that is the same wherever a socket forgets and a history remembers."""

import asyncio
import functools
from abc import ABC, abstractmethod
from typing import Generic, TypeVar

from adapters.base import Intake
from adapters.remote import retry_forever

T = TypeVar("T")


class ChannelFeed(ABC, Generic[T]):
    """Runs one task for each channel that has buffered events or a gap, so each stays in order.

    A new connection may have missed anything. So nothing is stored until `_sweep` has noted the
    gaps and set `_gaps_noted`, and a channel's gap is read before anything in its buffer.
    """

    def __init__(self, intake: Intake, tasks: asyncio.TaskGroup) -> None:
        self._intake, self._tasks = intake, tasks
        self._buffers: dict[str, list[T]] = {}  # has a channel while its task runs
        self._drains: dict[str, asyncio.Task[None]] = {}
        self._buffered = 0  # live events, in all buffers together
        self._gaps_noted = asyncio.Event()
        self._sweeping: asyncio.Task[None] | None = None

    def begin_session(self) -> None:
        """Start to look for what was missed before this connection."""
        self._gaps_noted.clear()
        if self._sweeping:
            self._sweeping.cancel()
        self._sweeping = self._tasks.create_task(self._sweep())

    @abstractmethod
    async def _sweep(self) -> None:
        """Note the gaps, set `_gaps_noted`, and wake each channel that has one."""

    @abstractmethod
    def _has_gap(self, channel: str) -> bool:
        """Tell whether messages of the channel may be missing."""

    @abstractmethod
    async def _fill(self, channel: str) -> None:
        """Read some or all of the channel's gap from its history. A failure leaves the gap."""

    @abstractmethod
    async def _store_buffered(self, channel: str) -> None:
        """Store the first events of the channel's buffer, and only then take them out of it."""

    def _wake(self, channel: str) -> list[T]:
        """Return the channel's buffer, and start its task if none runs."""
        if channel not in self._buffers:
            self._buffers[channel] = []
            self._drains[channel] = self._tasks.create_task(self._drain(channel))
        return self._buffers[channel]

    async def _drain(self, channel: str) -> None:
        while self._has_gap(channel) or self._buffers[channel]:
            await retry_forever(functools.partial(self._step, channel), self._intake)
        del self._buffers[channel], self._drains[channel]

    async def _step(self, channel: str) -> None:
        while not self._gaps_noted.is_set():  # a new session may have cleared it again
            await self._gaps_noted.wait()
        await (self._fill(channel) if self._has_gap(channel) else self._store_buffered(channel))
