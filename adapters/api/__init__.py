"""An OpenAI-compatible chat API on the gateway's HTTP server.

`adapter` authenticates each request, `wire` parses it, and a `completion` submits it as a message
in a chat of its own and writes the response. The chat ends with the request, so a client that
leaves stops its turn, and nothing can be delivered later.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec import Struct

from adapters.settings import PlatformSettings
from adapters.types import Role

if TYPE_CHECKING:
    import aiohttp

    from adapters.base import Adapter


class ApiKey(Struct, kw_only=True, forbid_unknown_fields=True):
    """A bearer token, and the role of whoever presents it."""

    key: str = ""  # an empty one, as from a variable that is not set, admits nobody
    role: Role = "guest"


class Settings(PlatformSettings, kw_only=True):
    reloadable = ("keys",)

    keys: list[ApiKey] = []  # noqa: RUF012 - msgspec copies an empty default

    @property
    def configured(self) -> bool:
        return bool(self.credentials)

    @property
    def credentials(self) -> list[str]:
        return [entry.key for entry in self.keys if entry.key]


def create(settings: Settings, http: aiohttp.ClientSession) -> Adapter:
    from adapters.api.adapter import ApiAdapter

    return ApiAdapter(settings)
