"""Calls to the homeserver, one attempt each, with its refusals as Sluice's errors."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlencode

import aiohttp
from yarl import URL

from adapters import errors, remote
from adapters.matrix import HOW_TO_LOG_IN
from adapters.payloads import JsonObject, json_or_none
from adapters.upload import Upload

NEW_TOKEN = f"Log the bot in again, and put the access_token in MATRIX_BOT_TOKEN: {HOW_TO_LOG_IN}"
POLL_SECONDS = 25
# A first answer can take the server long to work out.
SYNC_TIMEOUT = aiohttp.ClientTimeout(total=POLL_SECONDS + 65, connect=10)
_MEDIA = re.compile(r"mxc://([\w\[][\w.:\[\]-]{0,254}/[\w-]{1,255})", re.ASCII)


class NotFound(errors.PlatformError):
    """The server says that there is no such thing."""


class BadRequest(errors.PlatformError):
    """The server cannot make sense of what it was asked."""


class AlreadyReacted(errors.PlatformError):
    """The bot has put this reaction on this message before."""


@dataclass(frozen=True, slots=True)
class Identity:
    """Whose token it is."""

    user: str
    device: str


class Api:
    """Calls the client API and the media API as the token's device."""

    def __init__(self, base_url: str, token: str, http: aiohttp.ClientSession) -> None:
        self._base_url, self._http = base_url.rstrip("/"), http
        self._headers = {"Authorization": f"Bearer {token.strip()}"}
        self._identity: Identity | None = None

    async def identity(self) -> Identity:
        if self._identity is None:
            me = await self.call("GET", "account", "whoami")
            if not me.get("device_id"):
                raise errors.Misconfigured(f"The token belongs to no device. {NEW_TOKEN}")
            self._identity = Identity(me["user_id"], me["device_id"])
        return self._identity

    async def call(
        self, method: str, *path: str, body: JsonObject | None = None, **query: Any
    ) -> JsonObject:
        """Call the client API. Each item of `path` is one segment, whatever it holds."""
        timeout = SYNC_TIMEOUT if path == ("sync",) else remote.CALL_TIMEOUT
        url = self._url("/".join(["client/v3", *(quote(it, safe="") for it in path)]), query)
        return await self._request(method, url, self._headers, json=body, timeout=timeout)

    async def get_or_none(self, *path: str, **query: Any) -> JsonObject | None:
        """Return None for what does not exist, or what the bot may not see."""
        try:
            return await self.call("GET", *path, **query)
        except (NotFound, errors.Unreachable):
            return None

    async def upload(self, data: bytes, name: str, mime: str) -> str:
        """Store a file on the server, and return its `mxc:` address."""
        url, file = self._url("media/v3/upload", {"filename": name}), Upload(data, name)
        headers = self._headers | {"Content-Type": mime}
        answer = await self._request("POST", url, headers, data=file, timeout=remote.FILE_TIMEOUT)
        return str(answer["content_uri"])

    async def download(self, address: str, limit: int) -> bytes:
        if not (media := _MEDIA.fullmatch(address)):
            raise errors.PlatformError("the message has no valid address for its file")
        url = self._url(f"client/v1/media/download/{quote(media[1])}", {})
        return await remote.fetch(self._http, "Matrix", str(url), limit, self._headers)

    def _url(self, path: str, query: Mapping[str, Any]) -> URL:
        given = {
            name: json.dumps(value) if isinstance(value, dict) else value
            for name, value in query.items()
            if value is not None
        }
        base = str(URL(self._base_url)).rstrip("/")
        return URL(f"{base}/_matrix/{path}?{urlencode(given)}".rstrip("?"), encoded=True)

    async def _request(
        self, method: str, url: URL, headers: JsonObject, **options: Any
    ) -> JsonObject:
        with remote.translate_network_errors("Matrix"):
            async with self._http.request(method, url, headers=headers, **options) as response:
                answer = json_or_none(await response.read())
        remote.raise_for_outage("Matrix", response.status)
        if response.status == 200 and isinstance(answer, dict):
            return answer
        details = answer if isinstance(answer, dict) else {}
        raise _refusal(response.status, response.headers.get("Retry-After", ""), details)


def _refusal(status: int, retry_after: str, details: JsonObject) -> errors.PlatformError:
    code = details.get("errcode")
    reason = f"Matrix answered {status} {code}: {str(details.get('error', ''))[:200]}"
    if status == 429:
        seconds = int(retry_after) if retry_after.isdecimal() else 0
        seconds = seconds or details.get("retry_after_ms", 5000) / 1000
        return errors.RateLimited(seconds, whole_bot=True)
    if status == 413:
        return errors.PlatformError("that is larger than the homeserver takes")
    if code is None:  # a proxy whose server is away can answer anything, 404 included
        return errors.Transient(f"base_url answered {status}, and not as a Matrix homeserver does")
    if status == 401:
        return errors.Misconfigured(f"{reason.rstrip('.')}. {NEW_TOKEN}")
    kinds: dict[str, type[errors.PlatformError]] = {
        "M_NOT_FOUND": NotFound,
        "M_FORBIDDEN": errors.Unreachable,
        "M_DUPLICATE_ANNOTATION": AlreadyReacted,
    }
    return kinds.get(code, BadRequest if status == 400 else errors.PlatformError)(reason)
