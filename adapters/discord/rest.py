"""Calls to Discord's REST API, one attempt each.

discord.py's own client sleeps through rate limits and repeats failed calls, so it would show
previews long stale, and it works only once logged in. These go over the shared session.
"""

import json
import re
import time
from typing import Any

import aiohttp
import discord
import structlog

from adapters import errors, remote
from adapters.payloads import JsonObject, json_or_none
from adapters.upload import Upload

USER_AGENT = f"DiscordBot (https://github.com/Rapptz/discord.py, {discord.__version__})"
BAD_TOKEN = (
    "Discord does not accept the bot token. In the Developer Portal choose Bot, then Reset Token, "
    "and put the new one in DISCORD_BOT_TOKEN."
)
WHOLE_BOT = ""

log = structlog.get_logger()


class ChannelGone(errors.Unreachable):
    """The channel or thread is deleted, archived or locked.

    This is not `ThreadGone`, which would send the answer to the parent of a thread that may be
    private.
    """


class ReplyRefused(errors.PlatformError):
    """The bot may not reply here, which takes a permission that sending does not."""


class ThreadExists(errors.PlatformError):
    """The message already has a thread."""


ERROR_CODES: dict[int, type[errors.PlatformError]] = {
    10003: ChannelGone,
    10008: errors.MessageGone,
    50035: errors.FormatRejected,
    50083: ChannelGone,  # an archived thread
    160002: ReplyRefused,
    160004: ThreadExists,
    160005: ChannelGone,  # a locked thread
}


class RestClient:
    """Makes calls, and raises `RateLimited` without one while a known limit lasts."""

    def __init__(self, token: str, base_url: str, http: aiohttp.ClientSession) -> None:
        self._http = http
        self._base = base_url.rstrip("/")
        self._headers = {"Authorization": f"Bot {token.strip()}", "User-Agent": USER_AGENT}
        # When each wait ends, for the whole bot or for one route in one channel.
        self._waits: dict[str, float] = {}
        self._application: JsonObject = {}

    async def call(
        self, verb: str, path: str, body: JsonObject | list[JsonObject] | None = None
    ) -> Any:
        data = None if body is None else aiohttp.JsonPayload(body)
        return await self._request(verb, path, data, remote.CALL_TIMEOUT)

    async def call_or_none(self, verb: str, path: str, body: JsonObject | None = None) -> Any:
        """Like `call`, but return None for a refusal that no retry would change."""
        try:
            return await self.call(verb, path, body)
        except errors.RETRYABLE:
            raise
        except errors.PlatformError as error:
            log.info("a request to Discord came to nothing", reason=str(error))
            return None

    async def application(self) -> JsonObject:
        if not self._application:
            self._application = await self.call("GET", "/oauth2/applications/@me")
        return self._application

    async def upload(self, path: str, body: JsonObject, name: str, data: bytes) -> Any:
        form = aiohttp.FormData({"payload_json": json.dumps(body)}, quote_fields=False)
        form.add_field("files[0]", Upload(data, name), filename=name)
        return await self._request("POST", path, form, remote.FILE_TIMEOUT)

    async def _request(
        self, verb: str, path: str, data: object, timeout: aiohttp.ClientTimeout
    ) -> Any:
        resource = "/".join(path.split("/")[: 4 if path.startswith("/webhooks/") else 3])
        route = verb + resource + re.sub(r"\d+|\?.*", "", path.removeprefix(resource))
        exempt = path.startswith("/interactions/")  # from every limit, since it has 3 s
        for scope in () if exempt else (WHOLE_BOT, route):
            if (left := self._waits.get(scope, 0) - time.monotonic()) > 0:
                raise errors.RateLimited(left, whole_bot=scope == WHOLE_BOT)
        with remote.translate_network_errors("Discord"):
            async with self._http.request(
                verb, self._base + path, data=data, headers=self._headers, timeout=timeout
            ) as response:
                answer = json_or_none(await response.read())
        remote.raise_for_outage("Discord", response.status)
        if response.status == 429:
            limit = _rate_limit(response, answer)
            self._wait(WHOLE_BOT if limit.whole_bot else route, limit.seconds)
            raise limit
        if response.headers.get("X-RateLimit-Remaining") == "0":
            self._wait(route, _seconds(response.headers.get("X-RateLimit-Reset-After")))
        if not response.ok:
            raise _refusal(response.status, answer if isinstance(answer, dict) else {})
        if answer is None and response.status != 204:
            raise errors.Transient("the answer is not Discord's", maybe_sent=True)
        return answer

    def _wait(self, scope: str, seconds: float) -> None:
        now = time.monotonic()
        self._waits = {key: end for key, end in self._waits.items() if end > now}
        self._waits[scope] = max(now + seconds, self._waits.get(scope, 0))


def _seconds(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        return 1


def _rate_limit(response: aiohttp.ClientResponse, answer: Any) -> errors.RateLimited:
    match answer:
        case {"retry_after": seconds}:
            return errors.RateLimited(_seconds(seconds), whole_bot=bool(answer.get("global")))
    # Cloudflare, in front of Discord, has blocked this address.
    return errors.RateLimited(_seconds(response.headers.get("Retry-After", 60)), whole_bot=True)


def _refusal(status: int, answer: JsonObject) -> errors.PlatformError:
    code = answer.get("code", 0)
    if status == 401 and not code:  # with a code, it is an interaction's token that has expired
        return errors.Misconfigured(BAD_TOKEN)
    kind = ERROR_CODES.get(code, errors.Unreachable if status == 403 else errors.PlatformError)
    return kind(f"Discord refused: {answer.get('message', status)} ({code})")
