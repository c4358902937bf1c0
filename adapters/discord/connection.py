"""One session on Discord's socket. discord.py keeps it alive and resumes it."""

import asyncio
import contextlib
import functools
import time
from collections.abc import Callable, Mapping
from typing import Any
from urllib.request import getproxies, proxy_bypass

import discord
import structlog
from yarl import URL

from adapters.base import Intake
from adapters.discord import Settings
from adapters.discord.rest import BAD_TOKEN, RestClient
from adapters.errors import Misconfigured, RateLimited
from adapters.payloads import MALFORMED, JsonObject
from adapters.remote import raise_if_brief

Handlers = Mapping[str, Callable[[JsonObject], object]]

INTENT_FIX = (
    "In the Developer Portal choose Bot, switch on Message Content Intent under Privileged "
    "Gateway Intents, and restart Sluice."
)
FATAL_CLOSES = {
    4004: BAD_TOKEN,
    4011: "Discord demands sharding for a bot in this many servers, and Sluice has one socket.",
    4014: f"Discord refuses the message content intent. {INTENT_FIX}",
}
SPARE_SESSIONS = 10  # Discord resets the token of a bot that uses up a day's sessions

log = structlog.get_logger()
discord.VoiceClient.warn_nacl = discord.VoiceClient.warn_dave = False  # no voice is wanted


class _Client(discord.Client):
    """A client that passes raw events to `handlers`, and gives up after one failed resume."""

    def __init__(self, intake: Intake, handlers: Handlers, proxy: str | None) -> None:
        intents = discord.Intents(guilds=True, messages=True, message_content=True)
        super().__init__(intents=intents, max_messages=None, proxy=proxy, enable_debug_events=True)
        self._intake = intake
        self._live = self._given_up = False
        # With these in place of its own, the library builds and caches nothing, does not wait
        # after READY, and cannot be brought down by one odd event. The table is private, but the
        # public `on_socket_raw_receive` only adds to the parsers and cannot turn them off.
        # tests/adapters/test_libraries.py watches this and the other internals used here.
        self._connection.parsers = {
            event: functools.partial(_handle, event, handler) for event, handler in handlers.items()
        }

    def dispatch(self, event: str, /, *args: Any, **kwargs: Any) -> None:
        if event == "socket_event_type" and args[0] in ("READY", "RESUMED"):
            self._live = True
        elif event == "disconnect":
            # The library gets one try at resuming. It would go on without a pause.
            self._given_up = not self._live or self.ws.session_id is None
            self._live = False
        if self._live:  # every frame comes by here, the answers to heartbeats too
            self._intake.report_connected()

    def is_closed(self) -> bool:
        return self._given_up or super().is_closed()


def _handle(event: str, handler: Callable[[JsonObject], object], data: JsonObject) -> None:
    try:
        handler(data)
    except MALFORMED as error:
        log.warning("unreadable event skipped", kind=event, error=type(error).__name__)


async def run_session(
    settings: Settings, rest: RestClient, intake: Intake, handlers: Handlers
) -> None:
    """Connect, and return when a steady session ends.

    A short session raises `Transient` instead, so that the caller backs off.
    """
    gateway = await rest.call("GET", "/gateway/bot")
    if (limit := gateway.get("session_start_limit")) and limit["remaining"] <= SPARE_SESSIONS:
        raise RateLimited(limit["reset_after"] / 1000, whole_bot=True)
    # The library has no settings for its addresses, so these undocumented constants must serve.
    discord.http.Route.BASE = settings.base_url.rstrip("/")
    discord.gateway.DiscordWebSocket.DEFAULT_GATEWAY = URL(gateway["url"])
    began, reason = time.monotonic(), "the session ended"
    client = _Client(intake, handlers, _proxy(URL(settings.base_url)))
    try:
        async with asyncio.timeout(30):
            await client.login(settings.token)
        await client.connect(reconnect=False)
    except discord.LoginFailure:
        raise Misconfigured(BAD_TOKEN) from None
    except discord.ConnectionClosed as closed:
        if fix := FATAL_CLOSES.get(closed.code):
            raise Misconfigured(fix) from None
        reason = f"close code {closed.code}"
    except Exception as error:  # the library lets many kinds through when a socket breaks
        log.debug("discord.py gave up", exc_info=True)
        reason = type(error).__name__
    finally:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(1):  # a dead peer never answers the goodbye
                await client.close()
        await client.http.close()  # undocumented; a `close` that timed out never got this far
    raise_if_brief("Discord", began, reason)


def _proxy(url: URL) -> str | None:
    proxy = None if proxy_bypass(url.host_port_subcomponent or "") else getproxies().get(url.scheme)
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy
