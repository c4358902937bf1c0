"""Polls `/sync`, and hands every room's new events to the gateway in order, with none missing."""

import time
from collections.abc import AsyncIterator
from typing import Any

import structlog

from adapters.base import Intake
from adapters.matrix.api import POLL_SECONDS, Api, BadRequest
from adapters.matrix.encryption import ENCRYPTED, Encryption
from adapters.matrix.events import EventParser
from adapters.matrix.invitations import Invitations
from adapters.matrix.rooms import MEMBER, Rooms
from adapters.payloads import JsonObject
from adapters.remote import retry_forever
from adapters.types import Inbound

PAGE = 100
KEY_SECONDS = 5  # how long after a message its key may come
FIRST_START_SECONDS = 86_400  # how old a message may be when there is no token to go by
_NOTHING: JsonObject = {"not_types": ["*"]}
_NO_EXTRAS = {"presence": _NOTHING, "account_data": _NOTHING}
_NO_STATE = {"ephemeral": _NOTHING, "account_data": _NOTHING, "state": _NOTHING}
TIMELINES = _NO_EXTRAS | {"room": _NO_STATE | {"timeline": {"limit": 30}}}
INVITATIONS_ONLY = _NO_EXTRAS | {"room": _NO_STATE | {"timeline": _NOTHING}}
KEYS_ONLY: JsonObject = _NO_EXTRAS | {"room": {"rooms": []}}

log = structlog.get_logger()


class Feed:
    """One spell of listening. A step that fails is made again whole, and its repeats drop out."""

    def __init__(
        self,
        api: Api,
        encryption: Encryption,
        rooms: Rooms,
        parser: EventParser,
        invitations: Invitations,
        intake: Intake,
    ) -> None:
        self._api, self._encryption, self._rooms = api, encryption, rooms
        self._parser, self._invitations, self._intake = parser, invitations, intake
        self._me = parser.me
        self._cursor = f"sync:{self._me}"
        self._since: str | None = None
        self._keys_since = ""  # which is ahead of `_since` while a key is waited for
        self._answered_at = 0.0  # when the events in hand had the age that they state
        self._is_connected = False

    async def run(self) -> None:
        self._since = (await retry_forever(self._intake.cursors, self._intake)).get(self._cursor)
        if self._since:
            await retry_forever(self._find_open_invitations, self._intake)
        while True:
            await retry_forever(self._step, self._intake)

    async def _find_open_invitations(self) -> None:
        """Ask the server for the invitations that are still open.

        A sync reports each only once, and the last run may have ended before it was answered.
        """
        answer = await self._sync(None, INVITATIONS_ONLY, 0)
        self._invitations.add(answer.get("rooms", {}).get("invite", {}))

    async def _step(self) -> None:
        was_connected, self._is_connected = self._is_connected, False
        try:
            answer = await self._sync(self._since, TIMELINES, POLL_SECONDS if was_connected else 0)
        except BadRequest:  # as after a move to another server, which cannot read the old token
            self._since = None
            raise
        self._answered_at = time.monotonic()
        await self._encryption.receive(answer)
        now = self._keys_since = answer["next_batch"]
        rooms = answer.get("rooms", {})
        for room in rooms.get("leave", {}):
            self._rooms.forget_members(room)
        self._invitations.add(rooms.get("invite", {}))
        batch: list[Inbound] = []
        is_worth_storing = self._since is None
        for room, news in rooms.get("join", {}).items():
            async for events in self._pages(room, news.get("timeline", {}), now):
                if len(batch) >= PAGE and self._since:  # a first start is all or nothing
                    await self._intake.accept(batch)
                    batch = []
                batch += await self._read(room, events)
                is_worth_storing |= any(it["sender"] != self._me for it in events)
        if is_worth_storing:
            await self._intake.accept(batch, (self._cursor, now))
        self._since, self._is_connected = now, True
        self._intake.report_connected()

    async def _sync(self, since: str | None, only: JsonObject, seconds: float) -> JsonObject:
        # Synapse answers a request that it has seen in the last two minutes from a cache, so one
        # that is to tell the present state has to differ from those of an earlier run.
        if since is None:
            only = only | {"io.sluice.asked_at": str(time.time())}
        timeout = int(seconds * 1000)
        return await self._api.call("GET", "sync", since=since, filter=only, timeout=timeout)

    async def _pages(
        self, room: str, timeline: JsonObject, now: str
    ) -> AsyncIterator[list[JsonObject]]:
        """Yield the room's new events, oldest first, from its history if the timeline lacks any."""
        events, has_gap = timeline.get("events", []), bool(timeline.get("limited"))
        if has_gap:
            self._rooms.forget_members(room)
        if self._since is None or await self._has_joined(room, events, has_gap, now):
            yield await self._since_invitation(room, now)
        elif has_gap:
            async for page in self._history(room, "f", self._since, to=now):
                yield page
        else:
            yield events

    async def _has_joined(
        self, room: str, events: list[JsonObject], has_gap: bool, now: str
    ) -> bool:
        """Tell whether the bot has entered the room since the last token."""
        if has_gap and self._since:
            own = {"types": [MEMBER], "senders": [self._me]}
            pages = self._history(room, "f", self._since, to=now, filter=own)
            events = [event async for page in pages for event in page]
        changes = map(self._own_membership, events)
        return any(after == "join" and before != "join" for before, after in changes)

    async def _since_invitation(self, room: str, now: str) -> list[JsonObject]:
        """Return what was said since the bot was invited, which clients let people do at once.

        On a first start, what is old or stands before the bot's last message is left out.
        """
        found: list[JsonObject] = []
        async for page in self._history(room, "b", now):
            for event in page:
                before, after = self._own_membership(event)
                came_uninvited = after == "join" and before not in ("invite", "join")
                is_own_message = event["sender"] == self._me and "state_key" not in event
                is_over = is_own_message or _age(event) > FIRST_START_SECONDS
                if after == "invite" or came_uninvited or (is_over and self._since is None):
                    return found[::-1]
                found.append(event)
        return found[::-1]

    async def _history(
        self, room: str, direction: str, start: str | None, **query: Any
    ) -> AsyncIterator[list[JsonObject]]:
        while start:
            query |= {"dir": direction, "from": start, "limit": PAGE}
            page = await self._api.get_or_none("rooms", room, "messages", **query) or {}
            yield page.get("chunk", [])
            start = page.get("end") if page.get("end") != start else None

    def _own_membership(self, event: JsonObject) -> tuple[str | None, str | None]:
        """Return the bot's membership before and after the event, if it is about that."""
        if event["type"] != MEMBER or event.get("state_key") != self._me:
            return None, None
        before = event.get("unsigned", {}).get("prev_content", {})
        return before.get("membership"), event["content"].get("membership")

    async def _read(self, room: str, events: list[JsonObject]) -> list[Inbound]:
        if any(it["type"] == MEMBER for it in events):
            self._rooms.forget_members(room)
            self._invitations.members_changed(room)
        said = (it for it in events if it["sender"] != self._me and "state_key" not in it)
        clear = [await self._decrypt(room, it) for it in said if it.get("content")]
        return await self._parser.messages(room, clear)

    async def _decrypt(self, room: str, event: JsonObject) -> JsonObject:
        """Decrypt an event, and look for its key in later answers if that has not come yet.

        A key from another server can trail its message, and after downtime they come in pages.
        """
        deadline = self._answered_at + KEY_SECONDS - max(_age(event), 0)
        while (clear := await self._encryption.decrypt(room, event))["type"] == ENCRYPTED:
            left = max(deadline - time.monotonic(), 0)
            answer = await self._sync(self._keys_since, KEYS_ONLY, left)
            had_keys = await self._encryption.receive(answer)
            self._keys_since = answer["next_batch"]
            if not (had_keys or left):
                log.warning("a message could not be decrypted", chat=room, sender=event["sender"])
                break
        return clear


def _age(event: JsonObject) -> float:
    """Return the event's age in seconds, by the homeserver's clock if it tells."""
    by_our_clock = time.time() * 1000 - event["origin_server_ts"]
    return float(event.get("unsigned", {}).get("age", by_our_clock)) / 1000
