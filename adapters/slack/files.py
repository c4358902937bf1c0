"""Fetches files from Slack and shares files there."""

import asyncio
import contextlib

import aiohttp
from yarl import URL

from adapters import remote
from adapters.errors import PlatformError, Transient
from adapters.payloads import MALFORMED
from adapters.slack import Settings
from adapters.slack.api import SCOPE_FIX, WebApi
from adapters.types import Attachment, Place
from adapters.upload import Upload

SHARING_PAUSES = (0, 0.25, 0.5, 1, 2, 4)


async def download(
    http: aiohttp.ClientSession, settings: Settings, file: Attachment, limit: int
) -> bytes:
    """Fetch a file with the bot token, which aiohttp leaves behind on a redirect elsewhere."""
    remote.check_size(file.size, limit)
    if not is_slacks(file.ref, settings.base_url):
        raise PlatformError("the file is not on Slack's own servers")
    headers = {"Authorization": f"Bearer {settings.token.strip()}"}
    data = await remote.fetch(http, "Slack", file.ref, limit, headers)
    if len(data) != file.size and data[:14].lower() == b"<!doctype html":
        raise PlatformError(
            f"Slack sent its sign-in page, as it does without the scope files:read. {SCOPE_FIX}"
        )
    return data


def is_slacks(address: str, base_url: str) -> bool:
    """Tell whether an address may be given the token. An app can name any as a file's."""
    try:
        url, base = URL(address), URL(base_url)
        is_own_host = (url.host or "").endswith(".slack.com") or url.host == f"files.{base.host}"
        return url.origin() == base.origin() or (url.scheme == "https" and is_own_host)
    except ValueError:
        return False


async def upload(
    http: aiohttp.ClientSession, api: WebApi, place: Place, name: str, data: bytes
) -> str:
    """Share a file, and return its message's `ts`, or its own id if that is slow to appear."""
    try:
        slot = await api.call("files.getUploadURLExternal", filename=name, length=len(data))
        with remote.translate_network_errors("Slack"):
            sending = http.post(
                slot["upload_url"], data=Upload(data, name), timeout=remote.FILE_TIMEOUT
            )
            async with sending as response:
                remote.raise_for_outage("Slack", response.status)
    except Transient as error:  # nobody sees a file until it is completed
        raise Transient(str(error)) from None
    if not response.ok:
        raise PlatformError(f"Slack refused the file ({response.status})")
    await api.call(
        "files.completeUploadExternal",
        files=[{"id": slot["file_id"], "title": name}],
        channel_id=place.chat,
        thread_ts=place.thread or None,
    )
    return await _wait_for_message(api, slot["file_id"], place.chat) or str(slot["file_id"])


async def _wait_for_message(api: WebApi, file: str, channel: str) -> str | None:
    """Slack posts a file only after scanning it, so the next message could overtake it."""
    with contextlib.suppress(PlatformError, *MALFORMED):  # it is on its way in any case
        for pause in SHARING_PAUSES:
            await asyncio.sleep(pause)
            shares = (await api.call("files.info", file=file))["file"].get("shares") or {}
            for by_channel in shares.values():
                for share in by_channel.get(channel, ()):
                    return str(share["ts"])
    return None
