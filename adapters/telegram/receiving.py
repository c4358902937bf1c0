"""Polling and the webhook. Both confirm an update only once the gateway has committed it."""

from __future__ import annotations

import asyncio
import contextlib
import hmac
import json
import time
from collections.abc import Sequence
from typing import Any

from aiohttp import web

from adapters.base import Intake, IntakeError
from adapters.errors import PlatformError, Transient
from adapters.remote import persist
from adapters.telegram import Settings
from adapters.telegram.api import Api, WebhookActive
from adapters.telegram.updates import PRESS, read

WANTED = ["message", "callback_query"]
POLL_SECONDS = 20  # less than the timeout of a call
WATCH_SECONDS = 20
SECRET_HEADER = "X-Telegram-Bot-Api-Secret-Token"


async def _hand_over(api: Api, intake: Intake, batch: Sequence[Any]) -> None:
    me = await api.me()
    if inbound := [each for update in batch if (each := read(update, me))]:
        await intake.accept(await api.moves.under_old_ids(inbound, intake))
    if presses := [i.id.removeprefix(PRESS) for i in inbound if i.id.startswith(PRESS)]:
        # This only stops the button's spinner, so it may fail and must not hold up the rest.
        answers = (api.call("answerCallbackQuery", callback_query_id=id) for id in presses)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*answers, return_exceptions=True), 2)


class Poller:
    def __init__(self, api: Api, intake: Intake) -> None:
        self._api = api
        self._intake = intake
        self._offset: int | None = None
        self._working = False

    async def run(self) -> None:
        await persist(self._api.me, self._intake)
        while True:
            await persist(self._poll, self._intake)

    async def _poll(self) -> None:
        # A short poll shows soon that all is well, at the start and after trouble.
        seconds, self._working = POLL_SECONDS if self._working else 1, False
        try:
            batch = await self._api.call(
                "getUpdates", offset=self._offset, timeout=seconds, allowed_updates=WANTED
            )
        except WebhookActive:
            await self._api.call("deleteWebhook")
            raise
        if not isinstance(batch, list):
            raise Transient("Telegram's answer is not a list of updates")
        # The offset has done its work. Sent again, it would discard ids that restart lower.
        self._offset = None
        await _hand_over(self._api, self._intake, batch)
        for update in batch:
            match update:
                case {"update_id": int(confirmed)}:
                    self._offset = confirmed + 1
        if batch and self._offset is None:
            raise Transient("Telegram sent updates without ids")
        self._working = True
        self._intake.heard()


class Webhook:
    def __init__(self, api: Api, intake: Intake, settings: Settings) -> None:
        self._api = api
        self._intake = intake
        self._settings = settings

    async def run(self) -> None:
        await persist(self._register, self._intake)
        self._intake.heard()
        while True:
            await asyncio.sleep(WATCH_SECONDS)
            await persist(self._inspect, self._intake)

    async def handle(self, request: web.Request) -> web.Response:
        given = request.headers.get(SECRET_HEADER, "").encode(errors="replace")
        if not hmac.compare_digest(given, self._settings.webhook_secret.encode()):
            return web.Response(status=403)
        try:
            update = json.loads(await request.read())
        except (RecursionError, ValueError):
            return web.Response(status=400)
        try:
            await _hand_over(self._api, self._intake, [update])
        except (IntakeError, PlatformError):
            return web.Response(status=503)
        self._intake.heard()
        return web.Response()

    async def _register(self) -> None:
        await self._api.call(
            "setWebhook",
            url=self._settings.webhook_url,
            secret_token=self._settings.webhook_secret,
            allowed_updates=WANTED,
            max_connections=1,  # with more, a person's messages can overtake each other
        )

    async def _inspect(self) -> None:
        info = await self._api.call("getWebhookInfo")
        failed_lately = time.time() - info.get("last_error_date", 0) < 600
        if info.get("url") != self._settings.webhook_url:
            self._intake.trouble("another program changed this bot's webhook; setting it again")
            await self._register()
        elif info.get("pending_update_count") and failed_lately:
            reason = info.get("last_error_message")
            self._intake.trouble(f"Telegram cannot deliver to webhook_url: {reason}")
        else:
            self._intake.heard()
