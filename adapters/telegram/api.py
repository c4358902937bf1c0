"""Calls to the Bot API: python-telegram-bot on the shared session, raising Sluice's errors."""

import json
import logging
import re
import warnings
from datetime import timedelta
from typing import Any

import aiohttp
import telegram
from telegram import error as library_errors
from telegram.request import BaseRequest, RequestData

from adapters import errors, remote
from adapters.payloads import JsonObject
from adapters.telegram import Settings
from adapters.upload import Upload

BAD_TOKEN = (
    "Telegram does not accept the bot token. Copy it from @BotFather into TELEGRAM_BOT_TOKEN."
)
# The first pattern that is found in a refusal's description decides.
ERROR_PATTERNS: list[tuple[type[errors.PlatformError], str]] = [
    (errors.MessageGone, "message to (edit|delete) not found|can't be edited|message_id_invalid"),
    (errors.ThreadGone, "thread not found|topic_closed|topic_deleted"),
    (errors.PlatformError, "to send photos|to send documents|entity too large"),
    (errors.FormatRejected, "entity|entities|url"),
    (errors.Unreachable, "chat not found|rights|chat_write_forbidden|chat_restricted"),
]

logging.getLogger("telegram").setLevel(logging.WARNING)  # its debug lines hold the token
# The library will give a timedelta in place of a number, and either is read here.
warnings.filterwarnings("ignore", ".*`retry_after` will be")


class WebhookActive(errors.Transient):
    """Polling is refused until the webhook is deleted."""


class _Transport(BaseRequest):
    """Carries the library's requests over the gateway's aiohttp session, in place of httpx."""

    def __init__(self, http: aiohttp.ClientSession) -> None:
        self._http = http

    @property
    def read_timeout(self) -> float | None:
        return remote.CALL_TIMEOUT.total

    async def initialize(self) -> None:
        """Do nothing, since the gateway opens the HTTP session."""

    async def shutdown(self) -> None:
        """Do nothing, since the gateway closes the HTTP session."""

    async def do_request(
        self, url: str, method: str, request_data: RequestData | None = None, *_: Any, **__: Any
    ) -> tuple[int, bytes]:
        assert request_data is not None
        if request_data.contains_files:
            form = aiohttp.FormData(request_data.json_parameters, quote_fields=False)
            for field, (name, content, _mime) in request_data.multipart_data.items():
                assert isinstance(content, bytes)
                form.add_field(field, Upload(content, name), filename=name)
            request = self._http.post(url, data=form, timeout=remote.FILE_TIMEOUT)
        else:
            request = self._http.post(
                url, json=request_data.parameters, timeout=remote.CALL_TIMEOUT
            )
        with remote.translate_network_errors("Telegram"):
            async with request as response:
                payload = await response.read()
        remote.raise_for_outage("Telegram", response.status)
        return response.status, payload

    @staticmethod
    def parse_json_payload(payload: bytes) -> JsonObject:
        """Parse a response. The library's own method logs a bad one, which may quote the token."""
        try:
            return {"result": None, **json.loads(payload.decode(errors="replace"))}
        except (TypeError, ValueError):
            raise library_errors.TelegramError("The answer is not the Bot API's") from None


class BotApi:
    """Calls Bot API methods by name, and follows a group to its new id."""

    def __init__(self, settings: Settings, http: aiohttp.ClientSession) -> None:
        self.new_ids: dict[str, str] = {}  # of groups that became supergroups, by their old ids
        self._http = http
        token, base = settings.token.strip(), settings.base_url.rstrip("/")
        transport = _Transport(http)
        self._bot = telegram.Bot(token, f"{base}/bot", f"{base}/file/bot", transport, transport)
        self._me: JsonObject | None = None

    async def call(self, method: str, **parameters: Any) -> Any:
        """Return the method's result as plain JSON. Parameters that are None are left out."""
        if chat := parameters.get("chat_id", ""):
            parameters["chat_id"] = self.new_ids.get(chat, chat)
        try:
            # `_post` is private, but nothing public returns plain JSON quietly: `do_api_request`
            # warns on each use of a method that has a wrapper, and the wrappers fail on a whole
            # batch for one odd update. tests/adapters/test_libraries.py watches it.
            result = await self._bot._post(method, parameters)
        except library_errors.ChatMigrated as move:
            self.new_ids[chat] = str(move.new_chat_id)
            raise errors.ChatMoved("the group has a new id") from None
        except library_errors.TelegramError as refusal:
            if "message is not modified" in refusal.message.lower():
                return True
            raise self._translate(method, refusal) from None
        if result is None:
            raise errors.Transient("Telegram's answer has no result", maybe_sent=True)
        return result

    async def me(self) -> JsonObject:
        """Return the bot's own user, which is fetched once."""
        if self._me is None:
            self._me = await self.call("getMe")
        return self._me

    async def download(self, file_id: str, limit: int) -> bytes:
        file = await self.call("getFile", file_id=file_id)
        remote.check_size(file.get("file_size", 0), limit)
        url = f"{self._bot.base_file_url}/{file.get('file_path', '')}"
        return await remote.fetch(self._http, "Telegram", url, limit)

    def _translate(
        self, method: str, refusal: library_errors.TelegramError
    ) -> errors.PlatformError:
        text = refusal.message.replace(self._bot.token, "[token]")[:200]
        match refusal:
            case _ if isinstance(refusal.__cause__, errors.Transient):
                return refusal.__cause__
            case library_errors.RetryAfter():
                wait = refusal.retry_after
                seconds = wait.total_seconds() if isinstance(wait, timedelta) else wait
                return errors.RateLimited(seconds)
            case library_errors.InvalidToken() if method == "sendMessageDraft":
                return errors.Unsupported("drafts")  # an unknown method is a 404, as a bad token is
            case library_errors.InvalidToken():
                return errors.Misconfigured(BAD_TOKEN)
            case library_errors.Conflict() if "webhook is active" in text:
                return WebhookActive("this bot still has a webhook, which Sluice is deleting")
            case library_errors.Conflict():
                return errors.Transient("conflict (409): another poller probably holds this token")
            case library_errors.Forbidden():
                return errors.Unreachable(text)
            case _ if isinstance(refusal, library_errors.BadRequest) or "too large" in text.lower():
                kinds = (
                    kind for kind, phrases in ERROR_PATTERNS if re.search(phrases, text.lower())
                )
                return next(kinds, errors.PlatformError)(text)
        return errors.Transient(text)
