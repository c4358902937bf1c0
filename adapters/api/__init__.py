"""An OpenAI-compatible chat API on the gateway's HTTP server."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec import Struct

from adapters.settings import PlatformSettings
from adapters.types import Role

if TYPE_CHECKING:
    import aiohttp

    from adapters.base import Adapter


class Key(Struct, kw_only=True, forbid_unknown_fields=True):
    key: str = ""  # an empty one, as from a variable that is not set, admits nobody
    role: Role = "guest"


class Settings(PlatformSettings, kw_only=True):
    keys: list[Key] = []  # noqa: RUF012 - msgspec copies an empty default

    @property
    def configured(self) -> bool:
        return bool(self.credentials)

    @property
    def credentials(self) -> list[str]:
        return [entry.key for entry in self.keys if entry.key]


def create(settings: Settings, http: aiohttp.ClientSession) -> Adapter:
    from adapters.api.adapter import Api

    return Api(settings)
