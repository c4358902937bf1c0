"""One package for each platform. `adapters.base` is all that the gateway knows of them."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import aiohttp

    from adapters.base import Adapter
    from adapters.settings import PlatformSettings


def create(name: str, settings: PlatformSettings, http: aiohttp.ClientSession) -> Adapter:
    adapter: Adapter = importlib.import_module(f"adapters.{name}").create(settings, http)
    return adapter
