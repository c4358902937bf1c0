"""Polling and the webhook. Both confirm an update only once the gateway has committed it."""

import asyncio
import contextlib
import hmac
import time
from typing import Any

from aiohttp import web
from msgspec.structs import replace

from adapters.base import Intake, IntakeError
from adapters.errors import PlatformError, Transient
from adapters.payloads import json_or_none
from adapters.remote import retry_forever
from adapters.telegram import Settings
from adapters.telegram.api import BotApi, WebhookActive
from adapters.telegram.updates import EDITS, MESSAGES, PRESS_PREFIX, parse_update
from adapters.types import Inbound

ALLOWED_UPDATES = [*MESSAGES, *EDITS, "callback_query"]
POLL_SECONDS = 20  # less than the timeout of a call
WATCH_SECONDS = 20
SECRET_HEADER = "X-Telegram-Bot-Api-Secret-Token"


class Receiver:
    """Hands Telegram's updates to the gateway, in order."""

    def __init__(self, api: BotApi, intake: Intake, settings: Settings) -> None:
        self._api, self._intake, self._settings = api, intake, settings
        self._offset: int | None = None
        self._working = False

    async def run(self) -> None:
        """Poll until cancelled or, with a webhook, keep that set and watch its deliveries."""
        if self._settings.webhook_url:
            await retry_forever(self._set_webhook, self._intake)
            self._intake.report_connected()
            while True:
                await asyncio.sleep(WATCH_SECONDS)
                await retry_forever(self._check_webhook, self._intake)
        await retry_forever(self._api.me, self._intake)
        while True:
            await retry_forever(self._poll, self._intake)

    async def _accept(self, batch: list[Any]) -> None:
        api, me = self._api, await self._api.me()
        if inbound := [each for update in batch if (each := parse_update(update, me))]:
            await self._intake.accept(await self._with_original_chat_ids(inbound))
        if presses := [
            i.id.removeprefix(PRESS_PREFIX) for i in inbound if i.id.startswith(PRESS_PREFIX)
        ]:
            # This only stops the button's spinner, so it may fail and must not hold up the rest.
            answers = (api.call("answerCallbackQuery", callback_query_id=id) for id in presses)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(2):
                    await asyncio.gather(*answers, return_exceptions=True)

    async def _with_original_chat_ids(self, batch: list[Inbound]) -> list[Inbound]:
        """Give messages from a migrated group the id that the group had before.

        A group that becomes a supergroup gets a new id, but config, sessions and jobs name the old
        one. Each migration is stored as the cursor (new id, old id).
        """
        if all(it.place.private for it in batch):
            return batch
        settings, new_ids = self._settings, self._api.new_ids
        known = await self._intake.cursors() | dict(it.cursor for it in batch if it.cursor)
        new_ids |= {old: new for new, old in known.items()}
        listed = {*settings.allowed_chats, *settings.free_chats, *settings.chats}
        old_ids = {new: old for old, new in new_ids.items() if old in listed or new not in listed}
        return [
            replace(it, place=replace(it.place, chat=old), cursor=(it.place.chat, old))
            if it.sender and (old := old_ids.get(it.place.chat))
            else it
            for it in batch
        ]

    async def _poll(self) -> None:
        # A short poll shows soon that all is well, at the start and after trouble.
        seconds, self._working = POLL_SECONDS if self._working else 1, False
        try:
            batch = await self._api.call(
                "getUpdates", offset=self._offset, timeout=seconds, allowed_updates=ALLOWED_UPDATES
            )
        except WebhookActive:
            await self._api.call("deleteWebhook")
            raise
        if not isinstance(batch, list):
            raise Transient("Telegram's answer is not a list of updates")
        # The offset has done its work. Sent again, it would discard ids that restart lower.
        self._offset = None
        await self._accept(batch)
        for update in batch:
            match update:
                case {"update_id": int(confirmed)}:
                    self._offset = confirmed + 1
        if batch and self._offset is None:
            raise Transient("Telegram sent updates without ids")
        self._working = True
        self._intake.report_connected()

    async def handle(self, request: web.Request) -> web.Response:
        """Serve one webhook call. Telegram repeats it unless the status is 200."""
        given = request.headers.get(SECRET_HEADER, "").encode(errors="replace")
        if not hmac.compare_digest(given, self._settings.webhook_secret.encode()):
            return web.Response(status=403)
        if (update := json_or_none(await request.read())) is None:
            return web.Response(status=400)
        try:
            await self._accept([update])
        except (IntakeError, PlatformError):
            return web.Response(status=503)
        self._intake.report_connected()
        return web.Response()

    async def _set_webhook(self) -> None:
        await self._api.call(
            "setWebhook",
            url=self._settings.webhook_url,
            secret_token=self._settings.webhook_secret,
            allowed_updates=ALLOWED_UPDATES,
            max_connections=1,  # with more, a person's messages can overtake each other
        )

    async def _check_webhook(self) -> None:
        info = await self._api.call("getWebhookInfo")
        failed_lately = time.time() - info.get("last_error_date", 0) < 600
        if info.get("url") != self._settings.webhook_url:
            self._intake.report_trouble(
                "another program changed this bot's webhook; setting it again"
            )
            await self._set_webhook()
        elif info.get("pending_update_count") and failed_lately:
            reason = info.get("last_error_message")
            self._intake.report_trouble(f"Telegram cannot deliver to webhook_url: {reason}")
        else:
            self._intake.report_connected()
