"""Finds or starts the room in which the bot and one person are alone."""

import asyncio
from collections.abc import AsyncIterator, Collection

from adapters.errors import Unreachable
from adapters.matrix.api import Api, NotFound
from adapters.matrix.encryption import Encryption
from adapters.matrix.rooms import Rooms
from adapters.payloads import JsonObject


class DirectChats:
    """The account's list of them only says where to look, as any room can gain or lose members."""

    def __init__(self, api: Api, rooms: Rooms, encryption: Encryption) -> None:
        self._api, self._rooms, self._encryption = api, rooms, encryption
        self._one_at_a_time = asyncio.Lock()  # or two messages would each start a room

    async def is_with(self, user: str, room: str) -> bool:
        """Tell whether the room has only the user and the bot, and no upgrade has replaced it."""
        me = await self._api.identity()
        self._rooms.forget_members(room)  # this node may not be the one that listens
        try:
            if (await self._rooms.members(room)).keys() != {me.user, user}:
                return False
        except (NotFound, Unreachable):
            return False
        return not await self._api.get_or_none("rooms", room, "state", "m.room.tombstone", "")

    async def find_or_start(self, user: str, groups: Collection[str]) -> str:
        """Return a direct chat with the user. None of `groups` is taken, however few it has."""
        async with self._one_at_a_time:
            async for room in self._candidates(user):
                if room not in groups and await self.is_with(user, room):
                    break
            else:
                room = await self._start(user)
            await self.note(user, room)
            return room

    async def note(self, user: str, room: str) -> None:
        """Put the room on the account's list."""
        me, listed = await self._api.identity(), await self._listed()
        if room not in (rooms := listed.get(user, [])):
            body = listed | {user: [*rooms, room]}
            await self._api.call("PUT", "user", me.user, "account_data", "m.direct", body=body)

    async def _listed(self) -> JsonObject:
        me = await self._api.identity()
        return await self._api.get_or_none("user", me.user, "account_data", "m.direct") or {}

    async def _candidates(self, user: str) -> AsyncIterator[str]:
        """Yield the user's listed rooms, newest first, and then those that nobody marked direct."""
        listed = await self._listed()
        for room in reversed(listed.get(user, [])):
            yield room
        joined = set((await self._api.call("GET", "joined_rooms"))["joined_rooms"])
        for room in sorted(joined.difference(*listed.values())):
            yield room

    async def _start(self, user: str) -> str:
        body: JsonObject = {"preset": "trusted_private_chat", "is_direct": True, "invite": [user]}
        if await self._encryption.devices_of(user):  # without one, they could never read it
            rules = {"algorithm": "m.megolm.v1.aes-sha2"}
            body["initial_state"] = [{"type": "m.room.encryption", "content": rules}]
        return str((await self._api.call("POST", "createRoom", body=body))["room_id"])
