"""Telegram, through python-telegram-bot.

`receiving` polls or serves the webhook, and `updates` turns each update into an `Inbound`, with
`content` and `rich` to read what a message holds. `adapter` sends what `render` has written, and
`api` makes the calls and translates their errors. An update is confirmed, by the next poll's offset
or the webhook's 200, only once it is stored. Telegram cannot recognise a repeated send, so a
failure must say whether the message may have arrived.
"""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from adapters.settings import NUMERIC_ID, BotSettings
from adapters.telegram.importing import import_library

if TYPE_CHECKING:
    import aiohttp

    from adapters.base import Adapter

LENGTH = 4096  # of a message, in UTF-16 units


class Settings(BotSettings, kw_only=True):
    user_id = chat_id = NUMERIC_ID
    setup_help = "Send /newbot to https://t.me/BotFather for a token."

    base_url: str = "https://api.telegram.org"
    webhook_url: str = ""  # empty polls
    webhook_secret: str = ""

    def __post_init__(self) -> None:
        if self.webhook_url and not re.fullmatch(r"[A-Za-z0-9_-]{1,256}", self.webhook_secret):
            raise ValueError("webhook_url needs a webhook_secret of 1 to 256 of A-Z a-z 0-9 _ -")

    @property
    def credentials(self) -> list[str]:
        return [secret for secret in (self.token, self.webhook_secret) if secret]

    @property
    def receives_by_http(self) -> bool:
        return bool(self.webhook_url)


def create(settings: Settings, http: aiohttp.ClientSession) -> Adapter:
    import_library()
    from adapters.telegram.adapter import Telegram

    return Telegram(settings, http)
