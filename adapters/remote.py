"""What the adapters of remote platforms share: outages, downloads and commands."""

import asyncio
import contextlib
import io
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from typing import TypeVar

import aiohttp
import structlog

from adapters.base import Intake, IntakeError
from adapters.errors import Misconfigured, PlatformError, RateLimited, Transient
from adapters.types import Finding, MenuItem

T = TypeVar("T")

CALL_TIMEOUT = aiohttp.ClientTimeout(total=30, connect=10)
FILE_TIMEOUT = aiohttp.ClientTimeout(total=180, connect=10, sock_read=60)
FIRST_PAUSE, LONGEST_PAUSE = 0.25, 8.0
MENU_SECONDS = 15
STEADY_SECONDS = 60

log = structlog.get_logger()


class LinkExpired(PlatformError):
    """The file is no longer at this address."""


@contextlib.contextmanager
def translate_network_errors(platform: str) -> Iterator[None]:
    """Turn network errors into `Transient`, without their text: a URL can hold a token."""
    try:
        yield
    except (aiohttp.ClientError, OSError) as error:
        unsent = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.InvalidURL)
        reason = f"no answer from {platform} ({type(error).__name__})"
        raise Transient(reason, maybe_sent=not isinstance(error, unsent)) from None


def raise_for_outage(platform: str, status: int) -> None:
    """Raise `Transient` if the HTTP status means that the platform is down."""
    if status >= 500 or status == 408:
        # These come from a proxy that gave up waiting, while the work may have gone on.
        raise Transient(f"{platform} answered {status}", maybe_sent=status in (504, 524))


def failed_check(platform: str, error: PlatformError) -> Finding:
    """Describe for `sluice doctor` why the platform could not be asked about the bot."""
    if isinstance(error, Misconfigured):
        return Finding("error", f"{platform} refuses the token", str(error))
    return Finding("error", str(error), "Check the network, HTTPS_PROXY and base_url.")


async def fetch(
    http: aiohttp.ClientSession,
    platform: str,
    url: str,
    limit: int,
    headers: Mapping[str, str] | None = None,
) -> bytes:
    """Download a file, and stop with `PlatformError` as soon as it passes `limit` bytes."""
    data = io.BytesIO()  # which hands over its content without copying it
    with translate_network_errors(platform):
        async with http.get(url, headers=headers, timeout=FILE_TIMEOUT) as response:
            raise_for_outage(platform, response.status)
            if response.status != 200:
                raise LinkExpired(f"{platform} no longer has the file ({response.status})")
            check_size(response.content_length or 0, limit)
            async for piece in response.content.iter_any():
                data.write(piece)
                check_size(data.tell(), limit)
    return data.getvalue()


def check_size(size: int, limit: int) -> None:
    if size > limit:
        raise PlatformError(f"the file is larger than {limit:,} bytes")


async def retry_forever(attempt: Callable[[], Awaitable[T]], intake: Intake) -> T:
    """Repeat `attempt` with growing pauses until it works, and report each failure to `intake`.

    Only `Misconfigured` ends it, since no retry can mend that.
    """
    pause = FIRST_PAUSE
    while True:
        try:
            return await attempt()
        except Misconfigured:
            raise
        except (PlatformError, IntakeError) as error:
            intake.report_trouble(str(error))
            await asyncio.sleep(error.seconds if isinstance(error, RateLimited) else pause)
            pause = min(pause * 2, LONGEST_PAUSE)


def raise_if_brief(platform: str, began: float, reason: str) -> None:
    """Raise `Transient` for a connection that ended soon, so that `retry_forever` backs off."""
    if time.monotonic() - began < STEADY_SECONDS:
        raise Transient(f"lost the connection to {platform} ({reason})")


@contextlib.asynccontextmanager
async def listening_tasks() -> AsyncIterator[asyncio.TaskGroup]:
    """Yield a task group for `listen`, which raises a task's `Misconfigured` as it is."""
    try:
        async with asyncio.TaskGroup() as tasks:
            yield tasks
    except* Misconfigured as group:
        raise group.exceptions[0] from None


def as_command(text: str, prefix: str, intake: Intake) -> str:
    """Return `!name arguments` as the `/name arguments` of an `Inbound`, and other text unchanged.

    Sentences begin with such a sign too, as in "!important: call me". So a name that is not in the
    menu counts as a mistyped command only if it stands alone.
    """
    typed = re.fullmatch(
        rf"\s*{re.escape(prefix)}(([A-Za-z][\w-]{{0,63}})(\s.*)?)", text, re.DOTALL
    )
    if not typed:
        return text
    name, stands_alone = typed[2].lower().replace("-", "_"), not (typed[3] or "").strip()
    is_command = stands_alone or any(item.name == name for item in intake.menu())
    return f"/{typed[1]}" if is_command else text


@contextlib.contextmanager
def publishing_menu(
    intake: Intake, publish: Callable[[Sequence[MenuItem]], Awaitable[None]]
) -> Iterator[None]:
    """Keep the platform's menu current in the background, since a reload can change it."""

    async def keep_current() -> None:
        published = None
        while True:
            pause: float = MENU_SECONDS
            if (menu := list(intake.menu())) != published:
                try:
                    await publish(menu)
                    published = menu
                except RateLimited as limit:
                    pause = limit.seconds
                except Transient as error:
                    log.info("command menu postponed", reason=str(error))
                except PlatformError as error:
                    log.warning("command menu refused", reason=str(error))
                    published = menu
            await asyncio.sleep(pause)

    task = asyncio.create_task(keep_current())
    try:
        yield
    finally:
        task.cancel()
