"""Joins and leaves rooms. It runs beside the feed, since servers are slow to let a bot join."""

import asyncio
import contextlib
from collections.abc import Callable

import structlog

from adapters.base import Intake, IntakeError
from adapters.errors import RETRYABLE, PlatformError, RateLimited
from adapters.matrix import Settings
from adapters.matrix.api import Api
from adapters.matrix.direct_chats import DirectChats
from adapters.matrix.rooms import MEMBER, Rooms
from adapters.payloads import JsonObject

RETRY_SECONDS = 5
MAX_TRIES = 60  # for a server that is gone; the next start tries again

log = structlog.get_logger()


class Invitations:
    """Accepts invitations from owners, to admitted rooms, and to direct chats that may be used.

    It declines the others, and leaves a room in which the bot is alone.
    """

    def __init__(
        self,
        api: Api,
        rooms: Rooms,
        direct_chats: DirectChats,
        settings: Callable[[], Settings],
        intake: Intake,
        me: str,
    ) -> None:
        self._api, self._rooms, self._settings = api, rooms, settings
        self._direct_chats, self._intake, self._me = direct_chats, intake, me
        # Each room's invitation, or None to count heads.
        self._waiting: dict[str, JsonObject | None] = {}
        self._tries: dict[str, int] = {}
        self._wake = asyncio.Event()

    def add(self, invited: JsonObject) -> None:
        """Take the `invite` section of an answer to `/sync`."""
        for room, news in invited.items():
            for event in news.get("invite_state", {}).get("events", ()):
                if event.get("type") == MEMBER and event.get("state_key") == self._me:
                    self._waiting[room] = event
                    self._wake.set()

    def members_changed(self, room: str) -> None:
        self._waiting.setdefault(room, None)
        self._wake.set()

    async def run(self) -> None:
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(RETRY_SECONDS if self._waiting else None):
                    await self._wake.wait()
            self._wake.clear()
            # Owners go first, so that a crowd of strangers cannot use up the allowed joins.
            owners = self._settings().allowed_users
            rooms = self._waiting.items()
            for room, _ in sorted(rooms, key=lambda it: (it[1] or {}).get("sender") not in owners):
                await self._try(room)

    async def _try(self, room: str) -> None:
        invitation, tries = self._waiting.pop(room), self._tries.pop(room, 0)
        try:
            await (self._answer(room, invitation) if invitation else self._leave_if_alone(room))
        except (*RETRYABLE, IntakeError) as error:
            log.info("joining or leaving a room is postponed", chat=room, reason=str(error))
            if tries < MAX_TRIES:
                self._waiting[room] = self._waiting.get(room) or invitation
                self._tries[room] = tries + (not isinstance(error, RateLimited))
        except PlatformError as error:
            log.warning("could not join or leave a room", chat=room, reason=str(error))

    async def _answer(self, room: str, invitation: JsonObject) -> None:
        settings, sender = self._settings(), invitation["sender"]
        is_direct = invitation.get("content", {}).get("is_direct") is True
        role = await self._intake.role_of(sender)
        # A public bot has no strangers, so whoever has no role there is blocked.
        may_pair = settings.pairing and not settings.public and sender not in settings.blocked_users
        if room in settings.groups or role == "owner" or (is_direct and (role or may_pair)):
            if is_direct:  # first, as nothing would bring the invitation back after a crash
                await self._direct_chats.note(sender, room)
            await self._api.call("POST", "rooms", room, "join", body={})
            log.info("joined a room", chat=room, sender=sender)
        else:
            await self._api.call("POST", "rooms", room, "leave", body={})
            log.warning("declined an invitation; an owner's is accepted", chat=room, sender=sender)

    async def _leave_if_alone(self, room: str) -> None:
        """Sending there is then refused, which pauses the room's goals and jobs."""
        if (await self._rooms.members(room)).keys() == {self._me}:
            await self._api.call("POST", "rooms", room, "leave", body={})
