"""Who a request's key belongs to."""

import hashlib
import hmac
from collections.abc import Callable

from aiohttp import web

from adapters.api import Settings
from adapters.types import Role

# Asked for each request, so that a key which a reload has removed stops working at once.
SETTINGS: web.AppKey[Callable[[], Settings]] = web.AppKey("api")


def identify(request: web.Request) -> tuple[str, Role] | None:
    scheme, _, key = request.headers.get("Authorization", "").partition(" ")
    given = _digest(key.strip())
    for entry in request.app[SETTINGS]().keys if scheme.lower() == "bearer" else ():
        if entry.key and hmac.compare_digest(_digest(entry.key), given):
            return f"key-{given[:12]}", entry.role
    return None


def _digest(key: str) -> str:
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()
