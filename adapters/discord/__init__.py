"""Discord, through discord.py."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

from msgspec import field

from adapters.settings import NUMERIC_ID, BotSettings

if TYPE_CHECKING:
    import aiohttp

    from adapters.base import Adapter


RoleId = Annotated[str, NUMERIC_ID]


class Settings(BotSettings, kw_only=True):
    user_id = chat_id = NUMERIC_ID
    setup_help = (
        "At https://discord.com/developers/applications, create an application. Under Bot, "
        "switch on Message Content Intent and choose Reset Token."
    )

    base_url: str = "https://discord.com/api/v10"
    allowed_roles: list[RoleId] = field(
        default_factory=list
    )  # members with one of these are guests
    auto_thread: bool = False  # a conversation that starts in a channel moves to a thread


def create(settings: Settings, http: aiohttp.ClientSession) -> Adapter:
    from adapters.discord.adapter import Discord

    return Discord(settings, http)
