"""The Discord adapter."""

import asyncio
import contextlib
import dataclasses
import functools
from collections import deque
from collections.abc import Iterator
from urllib.parse import quote

import aiohttp
import discord

from adapters import errors, remote
from adapters.base import Abilities, Adapter, Intake, Rate
from adapters.discord import LENGTH, Settings
from adapters.discord.channels import ChannelCache
from adapters.discord.connection import INTENT_FIX, Handlers, run_session
from adapters.discord.content import files_in
from adapters.discord.events import EventParser, role_of
from adapters.discord.feed import MessageFeed
from adapters.discord.interactions import DEFERRALS, Interactions
from adapters.discord.rest import ChannelGone, ReplyRefused, RestClient, ThreadExists
from adapters.payloads import JsonObject
from adapters.types import Attachment, Chunk, Finding, Inbound, Place, Role, SendRequest

NO_EMBEDS, SILENT = 1 << 2, 1 << 12
CONTENT_INTENT = 1 << 18 | 1 << 19  # the application's flags, reviewed and not
NO_MENTIONS: JsonObject = {"allowed_mentions": {"parse": [], "replied_user": False}}
PERMISSIONS = discord.Permissions(
    view_channel=True,
    send_messages=True,
    read_message_history=True,
    add_reactions=True,
    attach_files=True,
    embed_links=True,
    create_public_threads=True,
    send_messages_in_threads=True,
)


class Discord(Adapter):
    """Sends Markdown that mentions nobody, and previews by editing."""

    abilities = Abilities(
        length=LENGTH,
        edits=True,
        deletes=True,
        live="edit",
        idempotent=True,
        reactions=True,
        typing_seconds=8,
        upload_bytes=10 * 2**20,
        download_bytes=100 * 2**20,
        chat_rate=Rate(1, 3),
        bot_rate=Rate(40, 10),  # at most 50 in any second, the burst included
        bot_rate_counts_typing=True,
        limited_apart=("send", "edit", "delete", "typing", "react"),  # each is a route
    )

    def __init__(self, settings: Settings, http: aiohttp.ClientSession) -> None:
        self.abilities = dataclasses.replace(self.abilities, opens_threads=settings.auto_thread)
        self._settings = settings
        self._http = http
        self._rest = RestClient(settings.token, settings.base_url, http)
        self._interactions = Interactions(self._rest)
        self._deleted: deque[str] = deque(maxlen=256)  # messages whose nonce Discord may still know

    async def listen(self, intake: Intake) -> None:
        async with remote.listening_tasks() as tasks:
            handlers = self._handlers(intake, tasks)
            session = functools.partial(run_session, self._settings, self._rest, intake, handlers)
            with remote.publishing_menu(intake, self._interactions.register):
                while True:
                    await remote.retry_forever(session, intake)

    def _handlers(self, intake: Intake, tasks: asyncio.TaskGroup) -> Handlers:
        channels = ChannelCache(self._rest)
        parser = EventParser(self._settings, channels)
        feed = MessageFeed(self._rest, parser, intake, tasks)

        def ready(session: JsonObject) -> None:
            channels.bot_id = session["user"]["id"]
            feed.begin_session()

        def guild(server: JsonObject) -> None:
            channels.remember_guild(server)
            for thread in server.get("threads", ()):
                if thread.get("owner_id") == channels.bot_id:
                    feed.add_own_thread(thread["parent_id"], thread["id"])

        def message(event: JsonObject) -> None:
            channels.remember_origin(event)
            feed.push(event)

        def interaction(event: JsonObject) -> None:
            channels.remember_origin(event)
            if event["type"] in DEFERRALS and "id" in event:
                tasks.create_task(self._interactions.receive(event, parser, intake))

        return {
            "READY": ready,
            "GUILD_CREATE": guild,
            "THREAD_CREATE": channels.remember_channel,
            "MESSAGE_CREATE": message,
            "MESSAGE_UPDATE": feed.push_update,
            "INTERACTION_CREATE": interaction,
        }

    def render(self, markdown: str) -> list[Chunk]:
        from adapters.discord.render import render

        return render(markdown)

    def plain(self, chunk: Chunk) -> Chunk:
        from adapters.discord.render import plain

        return plain(chunk)

    async def send(self, place: Place, request: SendRequest) -> str:
        body = self._body(request)
        if ":" in request.reply_to:
            if answer := await self._interactions.answer(request.reply_to, request.key, body):
                return answer
        elif request.reply_to not in ("", place.thread) and not place.private:
            body["message_reference"] = {
                "message_id": request.reply_to,
                "fail_if_not_exists": False,
            }
        if request.is_silent:
            body["flags"] |= SILENT
        message = await self._create(place, body, request.key)
        # A nonce that Discord knows returns the earlier message, which may be a stale preview.
        if _appearance(message) != _appearance(body):
            try:
                await self.edit(place, message["id"], request)
            except errors.MessageGone:
                message = await self._create(place, body, message["id"])
        return str(message["id"])

    async def edit(self, place: Place, message: str, request: SendRequest) -> None:
        try:
            await self._rest.call("PATCH", f"{_messages(place)}/{message}", self._body(request))
        except errors.MessageGone:
            self._deleted.append(message)
            raise

    async def delete(self, place: Place, message: str) -> None:
        with contextlib.suppress(errors.MessageGone, ChannelGone):
            await self._rest.call("DELETE", f"{_messages(place)}/{message}")
        self._deleted.append(message)

    async def typing(self, place: Place) -> None:
        await self._rest.call("POST", f"/channels/{place.thread or place.chat}/typing")

    async def react(self, place: Place, ref: str) -> None:
        if ":" in ref:  # a slash command is no message, and shows "thinking" already
            return
        # The message that a thread was opened at lies in the parent channel.
        channel = Place(place.chat) if ref == place.thread else place
        await self._rest.call("PUT", f"{_messages(channel)}/{ref}/reactions/{quote('👀')}/@me")

    async def send_file(self, place: Place, name: str, data: bytes, key: str) -> str:
        body = NO_MENTIONS | _nonce(key) | {"attachments": [{"id": 0, "filename": name}]}
        with _requiring_permission("Attach Files"):
            return str((await self._rest.upload(_messages(place), body, name, data))["id"])

    async def download(self, attachment: Attachment, limit: int) -> bytes:
        channel, message, wanted, url = attachment.ref.split(" ", 3)
        remote.check_size(attachment.size, limit)
        with contextlib.suppress(remote.LinkExpired):
            return await remote.fetch(self._http, "Discord", url, limit)
        fresh = await self._rest.call("GET", f"/channels/{channel}/messages/{message}")
        for file in files_in(fresh):
            if file["id"] == wanted:
                return await remote.fetch(self._http, "Discord", file["url"], limit)
        raise errors.PlatformError("the file was removed from its message")

    async def open_thread(self, inbound: Inbound, name: str) -> Place:
        place = inbound.place
        if place.private or place.thread or inbound.ref != inbound.id:
            raise errors.Unsupported("a thread starts only at a message in a server's channel")
        body = {"name": " ".join(name.split())[:100] or "Conversation"}
        with _requiring_permission("Create Public Threads"), contextlib.suppress(ThreadExists):
            await self._rest.call("POST", f"{_messages(place)}/{inbound.id}/threads", body)
        return Place(place.chat, inbound.id, private=False)

    async def direct_chat(self, user: str) -> Place:
        channel = await self._rest.call("POST", "/users/@me/channels", {"recipient_id": user})
        return Place(channel["id"])

    async def current_role(self, inbound: Inbound) -> Role | None:
        channels = ChannelCache(self._rest)
        channel = await channels.channel(inbound.place.chat)
        member = await channels.member(channel.guild, inbound.sender) if channel.guild else {}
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

    def _body(self, request: SendRequest) -> JsonObject:
        keys = [
            {"type": 2, "style": 2, "label": button.label[:80], "custom_id": button.command}
            for button in request.buttons
        ]
        rows = [{"type": 1, "components": keys[at : at + 5]} for at in range(0, len(keys), 5)]
        flags = 0 if self._settings.link_previews else NO_EMBEDS
        return NO_MENTIONS | {"content": request.chunk.text, "components": rows, "flags": flags}

    async def _create(self, place: Place, body: JsonObject, nonce: str) -> JsonObject:
        """Post a message. If the nonce returns one that was deleted, post again under a new one."""
        try:
            message: JsonObject = await self._rest.call(
                "POST", _messages(place), body | _nonce(nonce)
            )
        except ReplyRefused:
            body.pop("message_reference", None)
            message = await self._rest.call("POST", _messages(place), body | _nonce(nonce))
        if message["id"] in self._deleted:
            return await self._create(place, body, message["id"])
        return message


def _messages(place: Place) -> str:
    return f"/channels/{place.thread or place.chat}/messages"


@contextlib.contextmanager
def _requiring_permission(permission: str) -> Iterator[None]:
    """Name the permission in a refusal. The chat may still take text, so it is not unreachable."""
    try:
        yield
    except errors.Unreachable as error:
        raise errors.PlatformError(f"{error}; does the bot have {permission}?") from error


def _nonce(key: str) -> JsonObject:
    return {"nonce": key, "enforce_nonce": True}


def _appearance(message: JsonObject) -> tuple[str, bool]:
    return message["content"].strip(), bool(message.get("components"))
