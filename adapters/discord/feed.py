"""Hands each channel's messages to the gateway in order, with none missing.

Discord forgets what a closed session did not hear, but a channel's history stays. So a gap is
noted wherever messages may be missing, and it is read back before anything newer in that channel.
"""

import asyncio
import functools

from adapters.base import Intake
from adapters.discord.reader import Reader, from_a_person
from adapters.discord.rest import Rest
from adapters.remote import Json, persist, well_formed

PAGE = 100
MOST_HELD = 2000  # messages in memory; past this, history is the queue
SWEEP_PAUSE = 0.1  # between channels, which leaves most of the bot's rate for answers


class Feed:
    def __init__(self, rest: Rest, reader: Reader, intake: Intake, tasks: asyncio.TaskGroup):
        self._rest = rest
        self._reader = reader
        self._intake = intake
        self._tasks = tasks
        self._held: dict[str, list[Json]] = {}  # has a channel while its task runs
        self._held_count = 0
        self._gaps: dict[str, int] = {}  # the id after which messages may be missing
        self._known: frozenset[str] = frozenset()
        self._gaps_noted = asyncio.Event()
        self._sweep: asyncio.Task[None] | None = None

    def begin_session(self) -> None:
        self._gaps_noted.clear()
        for channel, held in self._held.items():  # these may have no cursor yet
            if held:
                self._note_gap(channel, int(held[0]["id"]) - 1)
        if self._sweep:
            self._sweep.cancel()
        self._sweep = self._tasks.create_task(self._sweep_known())

    def add_own_thread(self, parent: str, thread: str) -> None:
        """A thread that the bot opened has no cursor until someone is heard in it."""

        async def adopt() -> None:
            await self._gaps_noted.wait()
            if parent in self._known and thread not in self._known:
                self._note_gap(thread, int(thread))
                self._wake(thread)

        self._tasks.create_task(adopt())

    def push(self, message: Json) -> None:
        if not from_a_person(message):
            return
        channel, position = message["channel_id"], int(message["id"])
        held = self._wake(channel)
        if self._held_count < MOST_HELD:
            held.append(message)
            self._held_count += 1
        else:
            self._note_gap(channel, (int(held[0]["id"]) if held else position) - 1)

    async def _sweep_known(self) -> None:
        cursors = await persist(self._intake.cursors, self._intake)
        self._known = frozenset(cursors)
        for channel, newest in cursors.items():
            self._note_gap(channel, int(newest))
        self._gaps_noted.set()
        for channel in sorted(self._gaps, key=self._gaps.__getitem__, reverse=True):
            self._wake(channel)  # those lately active come first
            await asyncio.sleep(SWEEP_PAUSE)

    def _note_gap(self, channel: str, after: int) -> None:
        self._gaps[channel] = min(after, self._gaps.get(channel, after))

    def _wake(self, channel: str) -> list[Json]:
        if channel not in self._held:
            self._held[channel] = []
            self._tasks.create_task(self._drain(channel))
        return self._held[channel]

    async def _drain(self, channel: str) -> None:
        while channel in self._gaps or self._held[channel]:
            await persist(functools.partial(self._step, channel), self._intake)
        del self._held[channel]

    async def _step(self, channel: str) -> None:
        while not self._gaps_noted.is_set():
            await self._gaps_noted.wait()
        if channel in self._gaps:
            await self._fill(channel)
        else:
            batch = self._held[channel][:PAGE]
            await self._hand_over(batch)
            del self._held[channel][: len(batch)]
            self._held_count -= len(batch)

    async def _fill(self, channel: str) -> None:
        after = self._gaps.pop(channel)  # now, since a new gap may open while this one is read
        path = f"/channels/{channel}/messages?after={after}&limit={PAGE}"
        try:
            found = await self._rest.attempt("GET", path) or []
            page = sorted(map(well_formed, found), key=lambda message: int(message["id"]))
            await self._hand_over(page)
        except BaseException:
            self._note_gap(channel, after)
            raise
        if len(page) >= PAGE:
            self._note_gap(channel, int(page[-1]["id"]))

    async def _hand_over(self, messages: list[Json]) -> None:
        if inbound := await self._reader.messages(messages):
            await self._intake.accept(inbound)
