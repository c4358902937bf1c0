"""The Matrix adapter."""

import asyncio
import contextlib
import dataclasses
import hashlib
import json
import mimetypes
import uuid

import aiohttp
import structlog

from adapters import errors, remote
from adapters.base import Abilities, Adapter, Intake, Rate
from adapters.matrix import Settings, outgoing
from adapters.matrix.api import AlreadyReacted, Api, NotFound
from adapters.matrix.direct_chats import DirectChats
from adapters.matrix.encryption import RELATION, Encryption, decrypt_file, encrypt_file
from adapters.matrix.events import EventParser
from adapters.matrix.feed import Feed
from adapters.matrix.invitations import Invitations
from adapters.matrix.rooms import Rooms
from adapters.payloads import IMAGE_TYPES, JsonObject
from adapters.types import Attachment, Chunk, Finding, Place, SendRequest

MESSAGE = "m.room.message"
LENGTH = 8000
TYPING_SECONDS = 6
LONGEST_WAIT_FOR_A_BUTTON = 10  # seconds

log = structlog.get_logger()


class Matrix(Adapter):
    """Sends HTML that mentions nobody, previews by editing, and has reactions for buttons."""

    abilities = Abilities(
        length=LENGTH,
        edits=True,
        deletes=True,
        reactions=True,
        live="edit",
        idempotent=True,
        command_prefix=outgoing.PREFIX,
        typing_seconds=TYPING_SECONDS - 2,
        upload_bytes=50 * 2**20,
        download_bytes=100 * 2**20,
        chat_rate=Rate(1, 10),
        assumed_rate=Rate(0.2, 10),  # Synapse's default for one user, across all rooms
    )

    def __init__(self, settings: Settings, http: aiohttp.ClientSession) -> None:
        self.abilities = dataclasses.replace(self.abilities, opens_threads=settings.auto_thread)
        self._settings = settings
        self._api = Api(settings.base_url, settings.token, http)
        self._encryption = Encryption(self._api, self.state_folder)
        self._rooms = Rooms(self._api, self._encryption)
        self._direct_chats = DirectChats(self._api, self._rooms, self._encryption)
        self._typing_in: set[str] = set()

    def reconfigure(self, settings: Settings) -> None:
        self._settings = settings

    def clear_caches(self) -> None:
        self._rooms.forget_members()

    async def listen(self, intake: Intake) -> None:
        api, rooms = self._api, self._rooms
        rooms.forget_members()
        await remote.retry_forever(self._encryption.start, intake)
        me = (await api.identity()).user
        parser = EventParser(rooms, lambda: self._settings, intake, me)
        invitations = Invitations(
            api, rooms, self._direct_chats, lambda: self._settings, intake, me
        )
        async with remote.listening_tasks() as tasks:
            tasks.create_task(invitations.run())
            await Feed(api, self._encryption, rooms, parser, invitations, intake).run()

    def render(self, markdown: str) -> list[Chunk]:
        from adapters.matrix.render import render

        return render(markdown, LENGTH)

    async def send(self, place: Place, request: SendRequest) -> str:
        room, content = place.chat, self._content(request)
        related = content | outgoing.relation(place, request.reply_to)
        message = await self._rooms.send(room, MESSAGE, related, request.key)
        try:
            event = await self._rooms.event(room, message)
        except errors.PlatformError as error:
            raise errors.Transient(str(error), maybe_sent=True) from error
        # A repeat returns the earlier message, which may be a stale preview or deleted since.
        if not event:
            message = await self._rooms.send(room, MESSAGE, related, _transaction(message))
        elif _shown(await self._rooms.current_content(room, event)) != content:
            await self._replace(room, message, content)
        await self._finish(room, message, content, request)
        return message

    async def edit(self, place: Place, message: str, request: SendRequest) -> None:
        room, content = place.chat, self._content(request)
        # The server takes an edit of a deleted message, which then shows nowhere.
        if not await self._rooms.event(room, message):
            raise errors.MessageGone("the message was deleted")
        await self._replace(room, message, content)
        await self._finish(room, message, content, request)

    async def delete(self, place: Place, message: str) -> None:
        path = "rooms", place.chat, "redact", message, _transaction(message, "delete")
        with contextlib.suppress(NotFound):
            await self._api.call("PUT", *path, body={})

    async def typing(self, place: Place) -> None:
        await self._set_typing(place.chat, {"typing": True, "timeout": TYPING_SECONDS * 1000})
        self._typing_in.add(place.chat)

    async def react(self, place: Place, ref: str) -> None:
        await self._react(place.chat, ref, "👀")

    async def send_file(self, place: Place, name: str, data: bytes, key: str) -> str:
        mime = mimetypes.guess_type(name)[0] or "application/octet-stream"
        content = outgoing.NO_MENTIONS | outgoing.relation(place)
        content |= {"body": name, "filename": name, "info": {"mimetype": mime, "size": len(data)}}
        content["msgtype"] = "m.image" if mime in IMAGE_TYPES else "m.file"
        if await self._rooms.encryption_rules(place.chat) is None:
            content["url"] = await self._api.upload(data, name, mime)
        else:
            data, file = await asyncio.to_thread(encrypt_file, data)
            address = await self._api.upload(data, "encrypted", "application/octet-stream")
            content["file"] = file | {"url": address}
        return await self._rooms.send(place.chat, MESSAGE, content, key)

    async def download(self, attachment: Attachment, limit: int) -> bytes:
        remote.check_size(attachment.size, limit)
        file = json.loads(attachment.ref)
        data = await self._api.download(str(file.get("url")), limit)
        return await asyncio.to_thread(decrypt_file, data, file) if "key" in file else data

    async def direct_chat(self, user: str) -> Place:
        return Place(await self._direct_chats.find_or_start(user, self._settings.groups))

    async def is_direct_chat(self, place: Place, user: str) -> bool:
        return await self._direct_chats.is_with(user, place.chat)

    async def check(self) -> list[Finding]:
        try:
            me = await self._api.identity()
        except errors.PlatformError as error:
            return [remote.failed_check("Matrix", error)]
        findings = [Finding("ok", f"Matrix knows the bot as {me.user}; invite it to a room")]
        try:
            fingerprint = await self._encryption.check_device()
        except errors.PlatformError as error:
            return [*findings, Finding("error", "Matrix cannot encrypt", str(error))]
        keys = f"has the key {fingerprint}" if fingerprint else "gets its keys at the first start"
        return [*findings, Finding("ok", f"Its device {me.device} {keys}")]

    async def close(self) -> None:
        await self._encryption.close()

    def _content(self, request: SendRequest) -> JsonObject:
        return outgoing.message(request, link_previews=self._settings.link_previews)

    async def _replace(self, room: str, message: str, content: JsonObject) -> None:
        edit = outgoing.replacement(message, content)
        await self._rooms.send(room, MESSAGE, edit, uuid.uuid4().hex)

    async def _finish(
        self, room: str, message: str, content: JsonObject, request: SendRequest
    ) -> None:
        """Add the message's buttons and end the typing indicator, which no message does."""
        if request.finished and room in self._typing_in:
            self._typing_in.discard(room)
            with contextlib.suppress(errors.PlatformError):
                await self._set_typing(room, {"typing": False})
        try:
            for key in content.get(outgoing.BUTTONS, ()):
                await self._add_button(room, message, key)
        except errors.PlatformError as error:
            # The message has arrived and can be answered, by a command or a reaction of one's own.
            log.warning("a message lacks some of its buttons", chat=room, reason=str(error))

    async def _add_button(self, room: str, message: str, key: str) -> None:
        try:
            await self._react(room, message, key)
        except errors.RateLimited as limit:
            if limit.seconds > LONGEST_WAIT_FOR_A_BUTTON:
                raise
            await asyncio.sleep(limit.seconds)
            await self._react(room, message, key)

    async def _react(self, room: str, message: str, key: str) -> None:
        content = outgoing.reaction(message, key)
        with contextlib.suppress(AlreadyReacted):
            await self._rooms.send(room, "m.reaction", content, _transaction(message, key))

    async def _set_typing(self, room: str, body: JsonObject) -> None:
        me = await self._api.identity()
        await self._api.call("PUT", "rooms", room, "typing", me.user, body=body)


def _shown(content: JsonObject) -> JsonObject:
    return {key: value for key, value in content.items() if key != RELATION}


def _transaction(*about: str) -> str:
    return hashlib.blake2b(" ".join(about).encode(), digest_size=12).hexdigest()
