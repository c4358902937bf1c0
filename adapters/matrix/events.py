"""Matrix's messages, edits and reactions as `Inbound` values."""

from collections import deque
from collections.abc import Callable

import structlog
from msgspec.structs import replace

from adapters.base import Intake
from adapters.errors import Unreachable
from adapters.matrix import Settings
from adapters.matrix.content import KINDS, object_in, read_content, text_in, without_name
from adapters.matrix.encryption import ENCRYPTED, RELATION
from adapters.matrix.outgoing import BUTTONS, PREFIX
from adapters.matrix.rooms import Rooms
from adapters.payloads import MALFORMED, QUOTE_GONE, JsonObject
from adapters.remote import as_command
from adapters.types import Forward, Inbound, Place

FORWARD_MARKS = ("m.forwarded", "com.famedly.app.forwarded")  # which only some clients set

log = structlog.get_logger()


class EventParser:
    """Converts decrypted events, and looks up the messages and people that they only name."""

    def __init__(
        self, rooms: Rooms, settings: Callable[[], Settings], intake: Intake, me: str
    ) -> None:
        self._rooms, self._settings, self._intake = rooms, settings, intake
        self.me = me
        self._first_unreadable: deque[tuple[str, str]] = deque(maxlen=256)  # session and event

    async def messages(self, room: str, events: list[JsonObject]) -> list[Inbound]:
        """Convert one room's events, skipping those that say nothing or cannot be read."""
        batch = []
        for event in events:
            try:
                inbound = await self._convert(room, event)
            except (*MALFORMED, Unreachable) as error:
                log.warning("unreadable message skipped", chat=room, error=type(error).__name__)
                continue
            if inbound and (inbound.text or inbound.attachments or inbound.forwards):
                batch.append(inbound)
        return batch

    async def _convert(self, room: str, event: JsonObject) -> Inbound | None:
        relation = object_in(event["content"], RELATION)
        if relation.get("rel_type") == "m.annotation":
            return await self._press(room, event, relation)
        # A notice is what bots send, and two bots must not answer each other.
        if event["type"] not in KINDS or event["content"].get("msgtype") == "m.notice":
            return None
        if relation.get("rel_type") == "m.replace" and event["type"] != ENCRYPTED:
            return await self._edit(room, event, relation)
        if relation.get("rel_type") == "m.reference":  # such as a vote in a poll
            return None
        return await self._message(room, event)

    async def _press(self, room: str, event: JsonObject, relation: JsonObject) -> Inbound | None:
        """Read a reaction as a press, if it is a button that the bot's message still has."""
        target = await self._rooms.event(room, relation.get("event_id"))
        if not target or target["sender"] != self.me:
            return None
        buttons = object_in(await self._rooms.current_content(room, target), BUTTONS)
        pressed = text_in(relation, "key").replace("\ufe0f", "")  # which only some clients send
        commands = {key.replace("\ufe0f", ""): command for key, command in buttons.items()}
        pressing = await self._envelope(room, event, target)
        return replace(pressing, text=commands.get(pressed, ""), ref=target["event_id"])

    async def _edit(self, room: str, event: JsonObject, relation: JsonObject) -> Inbound | None:
        original = await self._rooms.event(room, relation.get("event_id"))
        if not original or original["sender"] != event["sender"]:
            return None
        content = object_in(event["content"], "m.new_content")
        content = content | {RELATION: object_in(original["content"], RELATION)}
        edited = await self._message(room, original | {"type": event["type"], "content": content})
        return replace(edited, id=event["event_id"], corrects=edited.id)

    async def _message(self, room: str, event: JsonObject) -> Inbound:
        inbound, content = await self._envelope(room, event, event), event["content"]
        said, private = read_content(event["type"], content), inbound.place.private
        for mark in filter(content.__contains__, FORWARD_MARKS):
            author = text_in(object_in(content, mark), "sender")
            forwards = (Forward(author, said.text, said.attachments),)
            return replace(inbound, forwards=forwards, addressed=private, more_follows=True)
        text, mentioned = await self._without_bot_name(room, content, said.text)
        inbound = replace(
            inbound,
            text=as_command(text, PREFIX, self._intake) or ("" if said.attachments else said.text),
            attachments=said.attachments,
            addressed=private or mentioned or self._is_first_unreadable(event),
        )
        if inbound.place.thread and not inbound.addressed:
            inbound = replace(inbound, addressed=await self._is_own_thread(inbound.place))
        relation = object_in(content, RELATION)
        answered = object_in(relation, "m.in_reply_to").get("event_id")
        # In a thread, clients mark each message as a reply to the last, for those without threads.
        if answered and (not relation.get("is_falling_back") or answered == inbound.place.thread):
            return await self._with_quote(inbound, answered)
        return inbound

    async def _envelope(self, room: str, event: JsonObject, placed: JsonObject) -> Inbound:
        """Return who sent `event` and when, in the room or thread of the event `placed`."""
        members, groups = await self._rooms.members(room), self._settings().groups
        is_private = members.keys() <= {self.me, event["sender"]} and room not in groups
        relation = object_in(placed["content"], RELATION)
        thread = text_in(relation, "event_id") if relation.get("rel_type") == "m.thread" else ""
        return Inbound(
            id=event["event_id"],
            place=Place(room, thread, is_private),
            sender=event["sender"],
            sender_name=members.get(event["sender"]) or event["sender"],
            text="",
            at=event["origin_server_ts"] / 1000,
            ref=event["event_id"],
        )

    async def _without_bot_name(
        self, room: str, content: JsonObject, text: str
    ) -> tuple[str, bool]:
        name = (await self._rooms.members(room)).get(self.me, self.me)
        return without_name(content, text, self.me, name)

    def _is_first_unreadable(self, event: JsonObject) -> bool:
        """Tell whether this is the first event that cannot be decrypted for want of its key.

        Such an event may be for the bot, so a group is told once for each key.
        """
        if event["type"] != ENCRYPTED:
            return False
        session, firsts = text_in(event["content"], "session_id"), dict(self._first_unreadable)
        if session not in firsts:
            self._first_unreadable.append((session, event["event_id"]))
        return bool(firsts.get(session, event["event_id"]) == event["event_id"])

    async def _is_own_thread(self, place: Place) -> bool:
        """Tell whether the thread starts at the bot's message, or at one that it moved there."""
        if not (root := await self._rooms.event(place.chat, place.thread)):
            return False
        said = text_in(root["content"], "body")
        _, mentioned = await self._without_bot_name(place.chat, root["content"], said)
        return root["sender"] == self.me or (mentioned and self._settings().auto_thread)

    async def _with_quote(self, inbound: Inbound, answered: str) -> Inbound:
        room = inbound.place.chat
        if not (quoted := await self._rooms.event(room, answered)):
            return replace(inbound, quote=QUOTE_GONE)
        author, content = quoted["sender"], await self._rooms.current_content(room, quoted)
        inbound = replace(inbound, addressed=inbound.addressed or author == self.me)
        if quoted["type"] == ENCRYPTED:
            return replace(inbound, quote=QUOTE_GONE)
        said, is_forward = read_content(quoted["type"], content), content.keys() & FORWARD_MARKS
        return replace(
            inbound,
            quote=said.text,
            quote_author=(await self._rooms.members(room)).get(author, author),
            quote_sender="" if author == self.me or is_forward else author,
            quote_attachments=said.attachments,
            quote_is_ours=author in (self.me, inbound.sender) and not is_forward,
        )
