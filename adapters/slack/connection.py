"""One Socket Mode connection.

slack-sdk's own socket client handles envelopes in no order, tries a spent address for ever without
telling anyone, and keeps a session of its own. This runs on the shared one.
"""

import asyncio
import contextlib
import functools
import time

import aiohttp
from slack_sdk.socket_mode.response import SocketModeResponse

from adapters import remote
from adapters.base import Intake
from adapters.errors import Misconfigured
from adapters.payloads import json_or_none
from adapters.slack.api import WebApi
from adapters.slack.feed import MessageFeed

HEARTBEAT_SECONDS = 15
SOCKET_MODE_OFF = "Socket Mode is off. Switch it on in the Slack app's settings, and restart."

Socket = aiohttp.ClientWebSocketResponse[bool]


async def run_session(
    http: aiohttp.ClientSession, api: WebApi, intake: Intake, feed: MessageFeed
) -> None:
    """Connect, and return when a steady connection ends, as Slack has it do every few hours.

    A short one raises `Transient` instead, so that the caller backs off.
    """
    url, began = await api.socket_url(), time.monotonic()
    with remote.translate_network_errors("Slack"):
        async with asyncio.timeout(remote.CALL_TIMEOUT.total):
            socket = await http.ws_connect(
                url,
                autoping=False,  # so that a quiet workspace still shows signs of life
                heartbeat=HEARTBEAT_SECONDS,
                timeout=aiohttp.ClientWSTimeout(ws_close=1),  # a dead peer never says goodbye
            )
        async with socket:
            feed.begin_session()
            reason = await _read(socket, intake, feed)
    if reason == "link_disabled":
        raise Misconfigured(SOCKET_MODE_OFF)
    remote.raise_if_brief("Slack", began, reason)


async def _read(socket: Socket, intake: Intake, feed: MessageFeed) -> str:
    """Pass on envelopes until the connection ends, and return why it did."""
    async for frame in socket:
        if frame.type is aiohttp.WSMsgType.ERROR:
            break
        intake.report_connected()
        if frame.type is aiohttp.WSMsgType.PING:
            await socket.pong(frame.data)
        elif frame.type is aiohttp.WSMsgType.TEXT:
            match json_or_none(frame.data):
                case {"type": "disconnect"} as notice:
                    return str(notice.get("reason"))
                case {"envelope_id": envelope_id} as envelope:
                    confirm = functools.partial(_confirm, socket, envelope_id)
                    if not feed.push(envelope.get("payload"), confirm):
                        await confirm()
    return "closed"


async def _confirm(socket: Socket, envelope_id: str) -> None:
    with contextlib.suppress(ConnectionError):  # Slack sends it again, and the repeat is dropped
        await socket.send_json(SocketModeResponse(envelope_id).to_dict())
