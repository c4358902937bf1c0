"""The chat of `sluice chat`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from adapters.settings import PlatformSettings

if TYPE_CHECKING:
    import aiohttp

    from adapters.base import Adapter


class Settings(PlatformSettings, kw_only=True):
    """Never `configured`: a terminal is opened by its command, not by `sluice run`."""


def create(settings: Settings, http: aiohttp.ClientSession) -> Adapter:
    from adapters.terminal.chat import Terminal

    return Terminal("default")
