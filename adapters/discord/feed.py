"""Hands each channel's messages to the gateway in order, with none missing.

Discord forgets what a closed session did not hear, but a channel's history stays. So a gap is
noted wherever messages may be missing, and it is read back before anything newer in that channel.
"""

import asyncio

import structlog

from adapters.base import Intake
from adapters.channel_feed import ChannelFeed
from adapters.discord.events import IS_EDIT, EventParser, from_a_person
from adapters.discord.rest import RestClient
from adapters.payloads import JsonObject
from adapters.remote import retry_forever

PAGE = 100
MAX_BUFFERED = 2000  # messages in memory; past this, history is the queue
SWEEP_PAUSE = 0.1  # between channels, which leaves most of the bot's rate for answers

log = structlog.get_logger()


class MessageFeed(ChannelFeed[JsonObject]):
    """Keeps, for each channel with a gap, the id after which messages may be missing."""

    def __init__(
        self, rest: RestClient, parser: EventParser, intake: Intake, tasks: asyncio.TaskGroup
    ) -> None:
        super().__init__(intake, tasks)
        self._rest, self._parser = rest, parser
        self._gaps: dict[str, int] = {}
        self._known: frozenset[str] = frozenset()

    def begin_session(self) -> None:
        for channel, buffer in self._buffers.items():  # these may have no cursor yet
            self._note_gap_before(channel, buffer)
        super().begin_session()

    def add_own_thread(self, parent: str, thread: str) -> None:
        """Read back a thread that the bot opened, which has no cursor until it is written in."""

        async def adopt() -> None:
            await self._gaps_noted.wait()
            if parent in self._known and thread not in self._known:
                self._note_gap(thread, int(thread))
                self._wake(thread)

        self._tasks.create_task(adopt())

    def push(self, message: JsonObject) -> None:
        """Buffer a live message or, if the buffers are full, leave it to be read from history."""
        if not from_a_person(message):
            return
        channel = message["channel_id"]
        buffer = self._wake(channel)
        if self._buffered < MAX_BUFFERED:
            buffer.append(message)
            self._buffered += 1
        else:
            self._note_gap_before(channel, [*buffer, message])

    def push_update(self, message: JsonObject) -> None:
        """Buffer an update behind its channel's messages, if it is an edit.

        Unfurling a link or pinning is an update too, but sets no new `edited_timestamp`.
        """
        is_edit = message.get("edited_timestamp") and {"author", "content"} <= message.keys()
        if not (is_edit and from_a_person(message)):
            return
        if self._buffered >= 2 * MAX_BUFFERED:  # history does not list edits, so they get more room
            log.warning("edit skipped, since too many messages wait to be stored")
            return
        self._wake(message["channel_id"]).append(message | {IS_EDIT: True})
        self._buffered += 1

    async def _sweep(self) -> None:
        """Note a gap after every stored cursor, since a new session replays nothing."""
        cursors = await retry_forever(self._intake.cursors, self._intake)
        self._known = frozenset(cursors)
        for channel, newest in cursors.items():
            self._note_gap(channel, int(newest))
        self._gaps_noted.set()
        for channel in sorted(self._gaps, key=self._gaps.__getitem__, reverse=True):
            self._wake(channel)  # those lately active come first
            await asyncio.sleep(SWEEP_PAUSE)

    def _note_gap(self, channel: str, after: int) -> None:
        self._gaps[channel] = min(after, self._gaps.get(channel, after))

    def _note_gap_before(self, channel: str, messages: list[JsonObject]) -> None:
        """Note a gap before the first new message. An edit's id may be of any age."""
        if first := next((it for it in messages if IS_EDIT not in it), None):
            self._note_gap(channel, int(first["id"]) - 1)

    def _has_gap(self, channel: str) -> bool:
        return channel in self._gaps

    async def _store_buffered(self, channel: str) -> None:
        batch = self._buffers[channel][:PAGE]
        await self._accept(batch)
        del self._buffers[channel][: len(batch)]
        self._buffered -= len(batch)

    async def _fill(self, channel: str) -> None:
        """Read one page of the channel's gap from its history."""
        after = self._gaps.pop(channel)  # now, since a new gap may open while this one is read
        path = f"/channels/{channel}/messages?after={after}&limit={PAGE}"
        try:
            found = await self._rest.call_or_none("GET", path) or []
            page = sorted(found, key=lambda message: int(message["id"]))
            await self._accept(page)
        except BaseException:
            self._note_gap(channel, after)
            raise
        if len(page) >= PAGE:
            self._note_gap(channel, int(page[-1]["id"]))

    async def _accept(self, messages: list[JsonObject]) -> None:
        if inbound := await self._parser.messages(messages):
            await self._intake.accept(inbound)
