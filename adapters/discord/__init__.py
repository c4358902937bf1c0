"""Discord, through discord.py."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec import field

from adapters.settings import BotSettings, Id

if TYPE_CHECKING:
    import aiohttp

    from adapters.base import Adapter


class Settings(BotSettings, kw_only=True):
    base_url: str = "https://discord.com/api/v10"
    allowed_roles: list[Id] = field(default_factory=list)  # members with one of these are guests
    auto_thread: bool = False  # a conversation that starts in a channel moves to a thread


def create(settings: Settings, http: aiohttp.ClientSession) -> Adapter:
    from adapters.discord.adapter import Discord

    return Discord(settings, http)
