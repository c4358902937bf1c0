"""Reads and writes the events of rooms, encrypted or not, and knows who is in each."""

import re
from typing import Any

from adapters.matrix.api import Api, BadRequest, NotFound
from adapters.matrix.encryption import ENCRYPTED, Encryption
from adapters.payloads import BoundedDict, JsonObject

MEMBER = "m.room.member"
MAX_CACHED_ROOMS = 1000
_EVENT_ID = re.compile(r"\$[!-~]{1,254}")


class Rooms:
    """Encrypts and decrypts for its callers, and caches members until told to forget them."""

    def __init__(self, api: Api, encryption: Encryption) -> None:
        self._api, self._encryption = api, encryption
        self._members = BoundedDict[str, dict[str, str]](MAX_CACHED_ROOMS)
        self._changes = 0

    async def members(self, room: str) -> dict[str, str]:
        """Return the names of those who are in the room or invited to it, by their ids."""
        if room in self._members:
            return self._members[room]
        changes = self._changes
        answer = await self._api.call("GET", "rooms", room, "members", not_membership="leave")
        members = {
            it["state_key"]: str(it["content"].get("displayname") or it["state_key"])
            for it in answer["chunk"]
            if it["content"].get("membership") in ("join", "invite")
        }
        if changes == self._changes:  # or else the answer may be older than the change
            self._members[room] = members
        return members

    def forget_members(self, room: str | None = None) -> None:
        """Have the members of one room, or of all, asked for again."""
        self._changes += 1
        for stale in [room] if room else list(self._members):
            self._members.pop(stale, None)

    async def encryption_rules(self, room: str) -> JsonObject | None:
        """Return None if the room is not encrypted. That can change, so it is never cached."""
        try:
            return await self._api.call("GET", "rooms", room, "state", "m.room.encryption", "")
        except NotFound:
            return None

    async def send(self, room: str, kind: str, content: JsonObject, transaction: str) -> str:
        """Send an event and return its id. A repeated transaction returns the first one's."""
        if (rules := await self.encryption_rules(room)) is not None:
            event = {"type": kind, "content": content}
            content = await self._encryption.encrypt(room, await self.members(room), rules, event)
            kind = ENCRYPTED
        answer = await self._api.call("PUT", "rooms", room, "send", kind, transaction, body=content)
        return str(answer["event_id"])

    async def event(self, room: str, event_id: Any) -> JsonObject | None:
        """Return an event as it was first sent, or None if it is deleted or cannot be seen."""
        if not (isinstance(event_id, str) and _EVENT_ID.fullmatch(event_id)):
            return None
        try:
            event = await self._api.get_or_none("rooms", room, "event", event_id)
        except BadRequest:  # the id may be one that a sender made up
            return None
        if not event or not event.get("content"):
            return None
        return await self._encryption.decrypt(room, event)

    async def current_content(self, room: str, event: JsonObject) -> JsonObject:
        """Return the content of an event from `event`, as its author's last edit has left it."""
        edit = event.get("unsigned", {}).get("m.relations", {}).get("m.replace", {})
        if edit.get("sender") == event["sender"]:
            edited = (await self._encryption.decrypt(room, edit)).get("content", {})
            if isinstance(content := edited.get("m.new_content"), dict):
                return content
        return dict(event["content"])
