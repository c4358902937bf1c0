"""Slack's messages, edits and button presses as `Inbound` values."""

import asyncio
import contextlib
import hashlib
import re
from collections.abc import Sequence
from typing import Any

import structlog
from msgspec.structs import replace

from adapters import remote
from adapters.base import Intake
from adapters.errors import PlatformError
from adapters.payloads import MALFORMED, QUOTE_GONE, BoundedDict, JsonObject
from adapters.slack import Settings, history
from adapters.slack.api import WebApi
from adapters.slack.content import ContentReader, mentions, people_in
from adapters.types import Inbound, Place

COMMAND_PREFIX = "!"
# The other subtypes are Slack's own notices, and the messages of apps.
WRITTEN = (None, "file_share", "me_message", "message_share", "thread_broadcast")
PRESS = "block_actions"
CACHE_SIZE = 2000
NAME_SECONDS = 1  # an envelope is to be confirmed within three
UNFURL_SECONDS = 60

log = structlog.get_logger()


def is_direct(channel: str) -> bool:
    """Tell a chat between one person and the bot. A group DM has a channel's kind of id."""
    return channel.startswith("D")


def is_new_message(event: JsonObject) -> bool:
    return event["type"] != PRESS and "message" not in event


def event_in(payload: Any) -> JsonObject | None:
    """Return what a person did, with its `type`, `channel` and `ts`, or None for other payloads.

    An edit or a press has the message that it concerns under `message`.
    """
    match payload:
        case {"type": "block_actions", "actions": [{"value": str(command)} as action, *_]}:
            pressed = {"ts": action["action_ts"], "user": payload["user"]["id"], "text": command}
            where = {"channel": payload["channel"]["id"], "message": payload["message"]}
            return {"type": PRESS} | pressed | where
        case {"event": {"type": "app_mention", "edited": edited} as event}:
            return _change(event | {"ts": edited["ts"], "message": event})
        case {"event": {"type": "message", "subtype": "message_changed"} as event}:
            return _change(event)
        case {"event": {"type": "app_mention" | "message"} as event} if _by_a_person(event):
            return dict(event)
    return None


def _change(event: JsonObject) -> JsonObject | None:
    """Keep an edit, or the unfurling of a new message's link. A reply changes a message too."""
    message = event["message"]
    is_new = float(event["ts"]) - float(message["ts"]) < UNFURL_SECONDS
    matters = message.get("edited") or (is_new and message.get("attachments"))
    return event if matters and _by_a_person(message) else None


def _by_a_person(message: JsonObject) -> bool:
    is_automatic = message.get("bot_id") or message.get("user") in (None, "USLACKBOT")
    return not is_automatic and message.get("subtype") in WRITTEN


class EventParser:
    """Converts events, and looks up the people, files and threads that they only name."""

    def __init__(self, settings: Settings, api: WebApi, intake: Intake, bot: str) -> None:
        self.bot = bot  # its user id
        self._settings, self._api, self._intake = settings, api, intake
        self._names = BoundedDict[str, str](CACHE_SIZE)
        self._parents = BoundedDict[Place, JsonObject](CACHE_SIZE)
        # Each sender's first message in a thread.
        self._quoted_for = BoundedDict[tuple[Place, str], str](CACHE_SIZE)

    def clear_caches(self) -> None:
        self._names.clear()
        self._parents.clear()

    async def parse(self, events: Sequence[JsonObject], position: str) -> list[Inbound]:
        """Convert one channel's events, skipping what is not a person's or cannot be read."""
        batch: dict[str, Inbound] = {}
        for event in events:
            try:
                if inbound := await self._event(event, position):
                    batch.setdefault(inbound.id, inbound)
            except MALFORMED as error:
                log.warning("unreadable message skipped", error=type(error).__name__)
        return list(batch.values())

    async def _event(self, event: JsonObject, position: str) -> Inbound | None:
        if event["type"] == PRESS:
            return await self._press(event)
        if not is_new_message(event):
            message = event["message"] | {"channel": event["channel"]}
            self._parents.pop(replace(_place(message), thread=message["ts"]), None)
            return _as_edit(await self._message(message, position), message)
        if not _by_a_person(event) or event["user"] == self.bot:
            return None
        inbound = await self._message(event, position)
        # History shows a message as it stands, and an edit must not have made a command of it.
        is_edit = event.get("edited") and inbound.text.lstrip().startswith("/")
        return _as_edit(inbound, event) if is_edit else inbound

    async def _press(self, event: JsonObject) -> Inbound:
        user, message = event["user"], event["message"]
        await self._learn_names({user})
        return Inbound(
            id=f"press:{event['channel']}:{user}:{event['ts']}",
            place=_place(message | {"channel": event["channel"]}),
            sender=user,
            sender_name=self._names.get(user, ""),
            text=event["text"],
            at=float(event["ts"]),
            ref=message["ts"],
        )

    async def _message(self, message: JsonObject, position: str) -> Inbound:
        place, sender = _place(message), message["user"]
        content = await self._content(message)
        words, forwards = content.words_without(self.bot), content.forwards()
        inbound = Inbound(
            id=f"{place.chat}:{message['ts']}",
            place=place,
            sender=sender,
            sender_name=self._names.get(sender, ""),
            text=self._as_typed(words),
            at=float(message["ts"]),
            ref=message["ts"],
            addressed=place.private or mentions(message, self.bot),
            attachments=content.files(),
            forwards=forwards,
            embeds=content.embeds(),
            more_follows=bool(forwards) and not words,
        )
        if not (inbound.text or inbound.attachments or inbound.forwards):  # a bare mention
            inbound = replace(inbound, text=content.words())
        if place.thread:
            inbound = await self._in_thread(inbound, message.get("parent_user_id"))
        opens_thread = self._settings.auto_thread and not place.private
        thread = place.thread or (inbound.ref if opens_thread else "")
        name = f"{place.chat}/{thread}" if thread and self._is_for_bot(inbound) else place.chat
        return replace(inbound, cursor=(name, position))

    def _as_typed(self, words: str) -> str:
        """Read a command too that was copied from a notice, and so is set as code."""
        copied = re.fullmatch(rf"`({COMMAND_PREFIX}[^`]+)`", words.strip())
        command = remote.as_command(copied[1] if copied else words, COMMAND_PREFIX, self._intake)
        return command if command.startswith("/") else words

    def _is_for_bot(self, inbound: Inbound) -> bool:
        return inbound.addressed or inbound.place.chat in self._settings.free_chats

    async def _in_thread(self, inbound: Inbound, starter: str | None) -> Inbound:
        """Treat a message in a thread as a reply to the one that the thread starts at.

        That is quoted once for each sender, and again after a command, which may have been /new.
        """
        place, me, auto_thread = inbound.place, self.bot, self._settings.auto_thread
        if starter != me and not place.private and inbound.text.lstrip().startswith("/"):
            inbound = replace(inbound, quote_sender=await self._answered_person(inbound))
        if starter not in (None, me) and not (auto_thread or self._is_for_bot(inbound)):
            return inbound
        if place not in self._parents:
            self._parents[place] = await history.thread_parent(self._api, place)
        parent = self._parents[place]
        author = parent.get("user", starter)
        is_opened = auto_thread and not place.private and mentions(parent, me)
        inbound = replace(inbound, addressed=inbound.addressed or is_opened or author == me)
        speaker = place, inbound.sender
        if inbound.text.lstrip().startswith("/"):
            self._quoted_for.pop(speaker, None)
            return inbound
        if not self._is_for_bot(inbound) or (is_opened and author == inbound.sender):
            return inbound
        if self._quoted_for.setdefault(speaker, inbound.id) != inbound.id:
            return inbound
        content = await self._content(parent)
        is_a_persons = author not in (None, me) and _by_a_person(parent)
        is_own_words = author in (me, inbound.sender) and not parent.get("attachments")
        return replace(
            inbound,
            quote=content.whole_text() if parent else QUOTE_GONE,
            quote_author=content.author(),
            quote_sender=author if is_a_persons and not content.forwards() else "",
            quote_attachments=content.all_files(),
            quote_is_ours=is_own_words,
        )

    async def _answered_person(self, command: Inbound) -> str:
        """Return who began the thread, unless the command could mean another who wrote in it."""
        parent = await history.thread_parent(self._api, command.place)
        author, content = parent.get("user", self.bot), await self._content(parent)
        if author == self.bot or not _by_a_person(parent) or content.forwards():
            return ""
        others = set(parent.get("reply_users", ())) - {author, self.bot, command.sender}
        return "" if others else str(author)

    async def _content(self, message: JsonObject) -> ContentReader:
        await self._learn_names(people_in(message))
        files = []
        for file in message.get("files", ()):
            if file.get("file_access") == "check_file_info":  # all that a shared channel tells
                answer = await self._api.call_or_none("files.info", file=file["id"])
                file = answer["file"] if answer else file
            files.append(file)
        return ContentReader(message | {"files": files}, self._names)

    async def _learn_names(self, users: set[str]) -> None:
        """Look up those that can be had quickly. For the others, their id will do."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(NAME_SECONDS):
                await asyncio.gather(*map(self._learn_name, users - self._names.keys()))

    async def _learn_name(self, user: str) -> None:
        with contextlib.suppress(PlatformError, *MALFORMED):
            found = (await self._api.call("users.info", user=user))["user"]
            profile = found.get("profile", {})
            name = profile.get("display_name") or profile.get("real_name") or found.get("name", "")
            self._names[user] = name


def _place(message: JsonObject) -> Place:
    channel, thread = message["channel"], message.get("thread_ts") or ""
    return Place(channel, "" if thread == message["ts"] else thread, is_direct(channel))


def _as_edit(inbound: Inbound, message: JsonObject) -> Inbound:
    """Slack dates an edit to the second and an unfurl not at all, so the id has the content too."""
    version = message.get("edited", {}).get("ts"), message.get("text"), inbound.embeds
    digest = hashlib.blake2b(ascii(version).encode(), digest_size=8).hexdigest()
    return replace(inbound, id=f"edit:{inbound.id}:{digest}", corrects=inbound.id, cursor=None)
