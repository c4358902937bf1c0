"""The Discord adapter."""

import asyncio
import contextlib
import dataclasses
import functools
from collections import deque
from collections.abc import Iterator

import aiohttp
import discord

from adapters import errors, remote
from adapters.base import Abilities, Adapter, Intake, Rate
from adapters.discord import Settings
from adapters.discord.connection import INTENT_FIX, Handlers, hold_session
from adapters.discord.directory import Directory
from adapters.discord.feed import Feed
from adapters.discord.interactions import DEFERRALS, Interactions
from adapters.discord.reader import Reader, role_of
from adapters.discord.rest import ChannelGone, ReplyRefused, Rest, ThreadExists
from adapters.remote import Json
from adapters.types import Attachment, Chunk, Finding, Inbound, Place, Role, SendRequest

NO_EMBEDS, SILENT = 1 << 2, 1 << 12
CONTENT_INTENT = 1 << 18 | 1 << 19  # the application's flags, reviewed and not
NOBODY: Json = {"allowed_mentions": {"parse": [], "replied_user": False}}
PERMISSIONS = discord.Permissions(
    view_channel=True,
    send_messages=True,
    read_message_history=True,
    attach_files=True,
    embed_links=True,
    create_public_threads=True,
    send_messages_in_threads=True,
)


class Discord(Adapter):
    abilities = Abilities(
        length=2000,
        idempotent=True,
        read_by_person=True,
        typing_seconds=8,
        upload_bytes=10 * 2**20,
        download_bytes=100 * 2**20,
        chat_rate=Rate(1, 3),
        bot_rate=Rate(40, 10),  # at most 50 in any second, the burst included
    )

    def __init__(self, settings: Settings, http: aiohttp.ClientSession) -> None:
        self.abilities = dataclasses.replace(self.abilities, opens_threads=settings.auto_thread)
        self._settings = settings
        self._http = http
        self._rest = Rest(settings.token, settings.base_url, http)
        self._interactions = Interactions(self._rest)
        self._gone: deque[str] = deque(maxlen=256)  # messages whose nonce Discord may still know

    async def listen(self, intake: Intake) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                handlers = self._handlers(intake, tasks)
                hold = functools.partial(hold_session, self._settings, self._rest, intake, handlers)
                with remote.offering_menu(intake, self._interactions.register):
                    while True:
                        await remote.persist(hold, intake)
        except* errors.Misconfigured as group:
            raise group.exceptions[0] from None

    def _handlers(self, intake: Intake, tasks: asyncio.TaskGroup) -> Handlers:
        directory = Directory(self._rest)
        reader = Reader(self._settings, directory)
        feed = Feed(self._rest, reader, intake, tasks)

        def ready(session: Json) -> None:
            directory.me = session["user"]["id"]
            feed.begin_session()

        def guild(server: Json) -> None:
            directory.note_guild(server)
            for thread in server.get("threads", ()):
                if thread.get("owner_id") == directory.me:
                    feed.add_own_thread(thread["parent_id"], thread["id"])

        def message(event: Json) -> None:
            directory.note_origin(event)
            feed.push(event)

        def interaction(event: Json) -> None:
            directory.note_origin(event)
            if event["type"] in DEFERRALS and "id" in event:
                tasks.create_task(self._interactions.receive(event, reader, intake))

        return {
            "READY": ready,
            "GUILD_CREATE": guild,
            "THREAD_CREATE": directory.note_channel,
            "MESSAGE_CREATE": message,
            "INTERACTION_CREATE": interaction,
        }

    def render(self, markdown: str) -> list[Chunk]:
        from adapters.render.discord import render

        return render(markdown)

    def plain(self, chunk: Chunk) -> Chunk:
        from adapters.render.discord import plain

        return plain(chunk)

    async def send(self, place: Place, parcel: SendRequest) -> str:
        body = self._body(parcel)
        if ":" in parcel.reply_to:
            if answer := await self._interactions.answer(parcel.reply_to, parcel.key, body):
                return answer
        elif parcel.reply_to not in ("", place.thread) and not place.private:
            body["message_reference"] = {"message_id": parcel.reply_to, "fail_if_not_exists": False}
        if parcel.surface == "progress" and not parcel.buttons:
            body["flags"] |= SILENT
        message = await self._create(place, body, parcel.key)
        # A nonce that Discord knows returns the earlier message, which may be a stale preview.
        if _look(message) != _look(body):
            try:
                await self.edit(place, message["id"], parcel)
            except errors.MessageGone:
                message = await self._create(place, body, message["id"])
        return str(message["id"])

    async def edit(self, place: Place, message: str, parcel: SendRequest) -> None:
        try:
            await self._rest.call("PATCH", f"{_messages(place)}/{message}", self._body(parcel))
        except errors.MessageGone:
            self._gone.append(message)
            raise

    async def delete(self, place: Place, message: str) -> None:
        with contextlib.suppress(errors.MessageGone, ChannelGone):
            await self._rest.call("DELETE", f"{_messages(place)}/{message}")
        self._gone.append(message)

    async def typing(self, place: Place) -> None:
        await self._rest.call("POST", f"/channels/{place.thread or place.chat}/typing")

    async def send_file(self, place: Place, name: str, data: bytes, key: str) -> str:
        body = NOBODY | _nonce(key) | {"attachments": [{"id": 0, "filename": name}]}
        with _needing("Attach Files"):
            return str((await self._rest.upload(_messages(place), body, name, data))["id"])

    async def download(self, attachment: Attachment, limit: int) -> bytes:
        channel, message, wanted, url = attachment.ref.split(" ", 3)
        remote.check_size(attachment.size, limit)
        with contextlib.suppress(remote.LinkExpired):
            return await remote.fetch(self._http, "Discord", url, limit)
        fresh = await self._rest.call("GET", f"/channels/{channel}/messages/{message}")
        for file in fresh["attachments"]:
            if file["id"] == wanted:
                return await remote.fetch(self._http, "Discord", file["url"], limit)
        raise errors.PlatformError("the file was removed from its message")

    async def open_thread(self, inbound: Inbound, name: str) -> Place:
        place = inbound.place
        if place.private or place.thread or inbound.ref != inbound.id:
            raise errors.Unsupported("a thread starts only at a message in a server's channel")
        body = {"name": " ".join(name.split())[:100] or "Conversation"}
        with _needing("Create Public Threads"), contextlib.suppress(ThreadExists):
            await self._rest.call("POST", f"{_messages(place)}/{inbound.id}/threads", body)
        return Place(place.chat, inbound.id, private=False)

    async def vouch(self, inbound: Inbound) -> Role | None:
        directory = Directory(self._rest)
        channel = await directory.channel(inbound.place.chat)
        member = await directory.member(channel.guild, inbound.sender) if channel.guild else {}
        return role_of(self._settings, channel, member)

    async def check(self) -> list[Finding]:
        try:
            application = await self._rest.application()
        except errors.PlatformError as error:
            return [remote.failed_check("Discord", error)]
        invite = discord.utils.oauth_url(application["id"], permissions=PERMISSIONS)
        findings = [Finding("ok", f"Discord knows the bot as {application['name']}")]
        if application.get("flags", 0) & CONTENT_INTENT:
            findings.append(Finding("ok", "Message Content Intent is on"))
        else:
            findings.append(Finding("error", "Message Content Intent is off", INTENT_FIX))
        if application.get("interactions_endpoint_url"):
            fix = "In the Developer Portal, clear Interactions Endpoint URL."
            findings.append(Finding("error", "Commands and buttons go to another address", fix))
        return [*findings, Finding("ok", f"Invite it to a server: {invite}")]

    def _body(self, parcel: SendRequest) -> Json:
        keys = [
            {"type": 2, "style": 2, "label": button.label[:80], "custom_id": button.command}
            for button in parcel.buttons
        ]
        rows = [{"type": 1, "components": keys[at : at + 5]} for at in range(0, len(keys), 5)]
        flags = 0 if self._settings.link_previews else NO_EMBEDS
        return NOBODY | {"content": parcel.chunk.text, "components": rows, "flags": flags}

    async def _create(self, place: Place, body: Json, nonce: str) -> Json:
        try:
            message: Json = await self._rest.call("POST", _messages(place), body | _nonce(nonce))
        except ReplyRefused:
            body.pop("message_reference", None)
            message = await self._rest.call("POST", _messages(place), body | _nonce(nonce))
        if message["id"] in self._gone:
            return await self._create(place, body, message["id"])
        return message


def _messages(place: Place) -> str:
    return f"/channels/{place.thread or place.chat}/messages"


@contextlib.contextmanager
def _needing(permission: str) -> Iterator[None]:
    """A chat that refuses this may still take text, so it does not count as unreachable."""
    try:
        yield
    except errors.Unreachable as error:
        raise errors.PlatformError(f"{error}; does the bot have {permission}?") from error


def _nonce(key: str) -> Json:
    return {"nonce": key, "enforce_nonce": True}


def _look(message: Json) -> tuple[str, bool]:
    return message["content"].strip(), bool(message.get("components"))
