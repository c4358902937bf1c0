"""Hands each channel's messages to the gateway in order, with none missing.

Slack repeats an unconfirmed envelope for five minutes only, and in no order. So each new connection
notes a gap in every channel, which is read from history before anything newer in that channel.

A channel's position is the `ts` up to which all of it is stored, threads included. It is the
highest of its cursors: the one named after it, and one named CHANNEL/THREAD for each thread that
the bot takes part in. A channel that has none starts at the cursor `SWEPT`.
"""

import asyncio
import functools
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import structlog

from adapters.base import Intake
from adapters.channel_feed import ChannelFeed
from adapters.payloads import MALFORMED, JsonObject
from adapters.remote import retry_forever
from adapters.slack import history
from adapters.slack.api import WebApi
from adapters.slack.events import EventParser, event_in, is_direct, is_new_message
from adapters.slack.history import moment

SWEPT = "swept"  # when the latest reading of every channel began
BATCH = 100
MAX_BUFFERED = 2000  # envelopes in memory; past this, history is the queue
OLD_THREADS = 10  # in each channel, how many of the bot's are read back however old their start
SWEEP_SHARE = 0.5  # of history's rate limit; the rest is for chats in which someone waits
TWIN_SECONDS = 0.5

log = structlog.get_logger()


class _Waiting(NamedTuple):
    at: Decimal
    event: JsonObject
    confirm: Callable[[], Awaitable[None]] | None = None  # history needs no confirming


class MessageFeed(ChannelFeed[_Waiting]):
    """Keeps each channel's position, and confirms an envelope once its event is stored."""

    def __init__(
        self, api: WebApi, parser: EventParser, intake: Intake, tasks: asyncio.TaskGroup
    ) -> None:
        super().__init__(intake, tasks)
        self._api, self._parser = api, parser
        self._gaps: set[str] = set()
        self._positions: dict[str, Decimal] = {}
        self._threads: dict[str, list[str]] = {}
        self._start = _now()  # the position of a channel that has no cursor

    def push(self, payload: Any, confirm: Callable[[], Awaitable[None]]) -> bool:
        """Take an envelope, to confirm it once it is stored. False if it has nothing to store."""
        try:
            if (event := event_in(payload)) is None:
                return False
            waiting, buffer = _Waiting(moment(event), event, confirm), self._wake(event["channel"])
        except (*MALFORMED, ArithmeticError) as error:
            log.warning("unreadable event skipped", error=type(error).__name__)
            return False
        if self._buffered < MAX_BUFFERED:
            buffer.append(waiting)
            self._buffered += 1
        else:
            self._gaps.add(event["channel"])
        return True

    async def _sweep(self) -> None:
        began = _now()
        await retry_forever(self._note_gaps, self._intake)
        for channel in sorted(self._gaps, key=self._position, reverse=True):  # lately active first
            if channel in self._gaps:
                await asyncio.sleep(max(self._api.delay(it, SWEEP_SHARE) for it in history.METHODS))
            self._wake(channel)
            await asyncio.wait([self._drains[channel]])
        mark = functools.partial(self._intake.accept, [], (SWEPT, str(began)))
        await retry_forever(mark, self._intake)

    async def _note_gaps(self) -> None:
        cursors = await self._intake.cursors()
        if swept := cursors.pop(SWEPT, None):
            self._start = Decimal(swept)
            self._gaps.update(await history.conversations(self._api))
        else:  # the first start, before which nothing is owed an answer
            await self._intake.accept([], (SWEPT, str(self._start)))
        threads: dict[str, list[str]] = defaultdict(list)
        for name, ts in sorted(cursors.items(), key=lambda it: Decimal(it[1]), reverse=True):
            channel, _, thread = name.partition("/")
            self._positions[channel] = max(Decimal(ts), self._positions.get(channel, Decimal(0)))
            threads[channel] += [thread] if thread else []
        self._threads = {channel: known[:OLD_THREADS] for channel, known in threads.items()}
        self._gaps.update(threads)
        self._gaps_noted.set()

    def _position(self, channel: str) -> Decimal:
        return self._positions.get(channel, self._start)

    def _has_gap(self, channel: str) -> bool:
        return channel in self._gaps

    async def _step(self, channel: str) -> None:
        if self._has_lone_mention(channel):
            await asyncio.sleep(TWIN_SECONDS)
        await super()._step(channel)

    async def _store_buffered(self, channel: str) -> None:
        buffer = self._buffers[channel]
        buffer.sort(key=lambda it: (it.at, it.event["type"] == "app_mention"))
        batch = buffer[:BATCH]
        await self._store(channel, batch)
        del buffer[: len(batch)]
        for confirm in filter(None, (it.confirm for it in batch)):
            self._buffered -= 1
            await confirm()

    def _has_lone_mention(self, channel: str) -> bool:
        """Tell whether an `app_mention` has come before its `message`, which may say more."""
        kinds = [(it.event["type"], it.at) for it in self._buffers[channel]]
        mentions = {at for kind, at in kinds if kind == "app_mention"}
        mentions -= {at for kind, at in kinds if kind == "message"}
        return any(at > self._position(channel) for at in mentions)

    async def _fill(self, channel: str) -> None:
        """Add what the channel's gap holds to its buffer."""
        self._gaps.remove(channel)  # now, since a new gap may open while this one is read
        after, threads = self._position(channel), self._threads.get(channel, ())
        try:
            found = await history.written_after(
                self._api, channel, after, threads, self._parser.bot
            )
        except BaseException:
            self._gaps.add(channel)
            raise
        self._buffers[channel] += (_Waiting(moment(it), it) for it in found)

    async def _store(self, channel: str, batch: Sequence[_Waiting]) -> None:
        # Edits and presses have no place in history, and a late repeat must not move it back.
        written = (it.at for it in batch if is_new_message(it.event))
        position = max([self._position(channel), *written])
        inbound = await self._parser.parse([it.event for it in batch], str(position))
        # The gateway keeps no cursor for what it refuses or ignores. That must not be read again,
        # least of all a stranger's message once they have been paired.
        is_due = is_direct(channel) or not all(it.confirm for it in batch)
        await self._intake.accept(inbound, (channel, str(position)) if is_due else None)
        self._positions[channel] = position


def _now() -> Decimal:
    return Decimal(f"{time.time():.6f}")
