"""Discord, through discord.py.

The library only keeps the socket alive (`connection`). Messages from it go through `feed`, which
reads a channel's history back wherever some may be missing, and commands and button presses through
`interactions`. `events` turns both into `Inbound` values. Calls go through `rest`. Discord has no
way to confirm a message, so each channel's cursor is stored with its messages, and never passes one
that is not stored. Each send carries a nonce, so a repeat posts nothing.
"""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Annotated

from msgspec import field

from adapters.settings import NUMERIC_ID, BotSettings

if TYPE_CHECKING:
    import aiohttp

    from adapters.base import Adapter

LENGTH = 2000  # of a message, in UTF-16 units
RoleId = Annotated[str, NUMERIC_ID]


class Settings(BotSettings, kw_only=True):
    user_id = chat_id = NUMERIC_ID
    setup_help = (
        "At https://discord.com/developers/applications, create an application. Under Bot, "
        "switch on Message Content Intent and choose Reset Token."
    )

    base_url: str = "https://discord.com/api/v10"
    allowed_roles: list[RoleId] = field(default_factory=list)  # their members are guests
    auto_thread: bool = False  # a conversation that starts in a channel moves to a thread


def create(settings: Settings, http: aiohttp.ClientSession) -> Adapter:
    from adapters.discord.adapter import Discord

    logging.getLogger("discord").setLevel(logging.WARNING)  # below that, it logs whole messages
    return Discord(settings, http)
