"""The Telegram adapter."""

import contextlib
import re
import zlib
from collections.abc import Sequence
from urllib.parse import urlsplit

import aiohttp
from aiohttp import web
from msgspec.structs import asdict
from telegram import InputFile

from adapters.base import Abilities, Adapter, Intake, Rate
from adapters.errors import MessageGone, PlatformError, Unsupported
from adapters.payloads import JsonObject
from adapters.remote import failed_check, publishing_menu
from adapters.telegram import LENGTH, Settings
from adapters.telegram.api import BotApi
from adapters.telegram.receiving import Receiver
from adapters.types import Attachment, Chunk, Finding, MenuItem, Place, SendRequest, utf16_length

MENTION = re.compile(r"(?<![\w/])@(?=\w{3})", re.ASCII)
PHOTO_BYTES = 10 * 2**20
PRIVACY_FIX = (
    "For groups, send /setprivacy to @BotFather, choose Disable and add the bot to each group "
    "again, or make it an admin there."
)


class Telegram(Adapter):
    """Sends text with entities, and previews by draft where the chat and the server allow it."""

    abilities = Abilities(
        length=LENGTH,
        edits=True,
        deletes=True,
        live="edit",
        drafts=True,
        reactions=True,
        typing_seconds=4.5,
        upload_bytes=50 * 2**20,
        download_bytes=20 * 2**20,
        chat_rate=Rate(1, 3),
        group_rate=Rate(16 / 60, 4),  # at most 20 in any minute, the burst included
        bot_rate=Rate(27.5, 3),  # and at most 30 in any second
        typing_rate=Rate(1.1, 4),  # at most 40 in any 30 seconds
    )

    def __init__(self, settings: Settings, http: aiohttp.ClientSession) -> None:
        self._settings = settings
        self._api = BotApi(settings, http)

    async def listen(self, intake: Intake) -> None:
        with publishing_menu(intake, self._publish):
            await Receiver(self._api, intake, self._settings).run()

    def routes(self, intake: Intake) -> Sequence[web.RouteDef]:
        url, receiver = self._settings.webhook_url, Receiver(self._api, intake, self._settings)
        return [web.post(urlsplit(url).path or "/", receiver.handle)] if url else []

    def render(self, markdown: str) -> list[Chunk]:
        from adapters.telegram.render import render

        return render(markdown)

    def plain(self, chunk: Chunk) -> Chunk:
        """Drop the entities, and list the addresses of links after the text if there is room."""
        links = dict.fromkeys(e.url for e in chunk.entities if e.url and e.url not in chunk.text)
        text = "\n".join([chunk.text, *links])
        return Chunk(text if utf16_length(text) <= LENGTH else chunk.text)

    async def send(self, place: Place, request: SendRequest) -> str:
        parameters = _address(place) | self._content(place, request)
        if request.reply_to and not place.private:
            reply = {"message_id": int(request.reply_to), "allow_sending_without_reply": True}
            parameters["reply_parameters"] = reply
        if request.is_silent:
            parameters["disable_notification"] = True
        return str((await self._api.call("sendMessage", **parameters))["message_id"])

    async def edit(self, place: Place, message: str, request: SendRequest) -> None:
        content = self._content(place, request)
        await self._api.call("editMessageText", chat_id=place.chat, message_id=message, **content)

    async def delete(self, place: Place, message: str) -> None:
        with contextlib.suppress(MessageGone):
            await self._api.call("deleteMessage", chat_id=place.chat, message_id=message)

    async def draft(self, place: Place, request: SendRequest) -> None:
        draft_id = zlib.crc32(request.key.encode()) >> 1 or 1
        parameters = _address(place) | _text(request.chunk)
        try:
            await self._api.call("sendMessageDraft", draft_id=draft_id, **parameters)
        except PlatformError as error:
            if type(error) is PlatformError:  # older servers have drafts for some chats only
                raise Unsupported("drafts") from error
            raise

    async def withdraw_draft(self, place: Place, key: str) -> None:
        """Overwrite the draft, since none can be deleted and older servers refuse an empty one."""
        await self.draft(place, SendRequest(chunk=Chunk("…"), key=key))

    async def typing(self, place: Place) -> None:
        await self._api.call("sendChatAction", action="typing", **_address(place))

    async def react(self, place: Place, ref: str) -> None:
        eyes = [{"type": "emoji", "emoji": "👀"}]  # one of the few that Telegram lets a bot use
        await self._api.call(
            "setMessageReaction", chat_id=place.chat, message_id=ref, reaction=eyes
        )

    async def send_file(self, place: Place, name: str, data: bytes, key: str) -> str:
        file, address = InputFile(data, re.sub(r'[\x00-\x1f"\\]', "_", name)), _address(place)
        if file.mimetype in ("image/jpeg", "image/png") and len(data) <= PHOTO_BYTES:
            try:
                return str((await self._api.call("sendPhoto", photo=file, **address))["message_id"])
            except PlatformError as error:
                if type(error) is not PlatformError:  # else its shape suits only a document
                    raise
        return str((await self._api.call("sendDocument", document=file, **address))["message_id"])

    async def download(self, attachment: Attachment, limit: int) -> bytes:
        return await self._api.download(attachment.ref, limit)

    async def check(self) -> list[Finding]:
        try:
            me = await self._api.me()
        except PlatformError as error:
            return [failed_check("Telegram", error)]
        token = Finding("ok", f"Telegram knows the bot as https://t.me/{me['username']}")
        if me.get("can_read_all_group_messages"):
            return [token, Finding("ok", "Privacy mode is off")]
        hidden = (
            "Privacy mode is on: in groups the bot can count only on commands and replies, "
            "and misses mentions and the talk for group_context"
        )
        return [token, Finding("warning", hidden, PRIVACY_FIX)]

    def _content(self, place: Place, request: SendRequest) -> JsonObject:
        content = _text(request.chunk)
        if not (place.private or request.chunk.entities):
            # Rendering sets each @name as code, so that it pings nobody. Plain text cannot.
            content["text"] = MENTION.sub("＠", request.chunk.text)
        if not self._settings.link_previews:
            content["link_preview_options"] = {"is_disabled": True}
        if keys := [{"text": b.label, "callback_data": b.command} for b in request.buttons]:
            rows = [keys[start : start + 2] for start in range(0, len(keys), 2)]
            content["reply_markup"] = {"inline_keyboard": rows}
        return content

    async def _publish(self, menu: Sequence[MenuItem]) -> None:
        commands = [
            {"command": item.name, "description": (item.summary or item.name)[:256]}
            for item in menu
            if re.fullmatch(r"[a-z0-9_]{1,32}", item.name)  # one other name would fail them all
        ]
        await self._api.call("setMyCommands", commands=commands[:100])


def _address(place: Place) -> JsonObject:
    return {"chat_id": place.chat, "message_thread_id": place.thread or None}


def _text(chunk: Chunk) -> JsonObject:
    entities = [{k: v for k, v in asdict(e).items() if v is not None} for e in chunk.entities]
    return {"text": chunk.text, "entities": entities or None}
