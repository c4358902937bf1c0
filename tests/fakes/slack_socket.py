"""The fake Slack's Socket Mode: addresses that work once, envelopes, and their repeats."""

import contextlib
import uuid

from aiohttp import WSMsgType, web


class Socket:
    """An envelope is sent again only by `retry`, so by default an outage outlasts the retries."""

    def __init__(self, platform):
        self.unconfirmed = {}  # payloads, by their envelope's id
        self.connections = 0
        self._platform = platform
        self._tickets = set()
        self._peer = None

    def ticket(self):
        self._tickets.add(ticket := uuid.uuid4().hex)
        return ticket

    async def dispatch(self, kind, payload, attempt=0):
        envelope = {"envelope_id": str(uuid.uuid4()), "type": kind, "payload": payload}
        self.unconfirmed[envelope["envelope_id"]] = payload
        await self.send(envelope | {"accepts_response_payload": False, "retry_attempt": attempt})

    async def retry(self):
        """Send the unconfirmed events again, newest first. A press is never repeated."""
        payloads, self.unconfirmed = list(self.unconfirmed.values()), {}
        for payload in reversed(payloads):
            if "event" in payload:
                await self.dispatch("events_api", payload, attempt=1)

    async def send(self, frame):
        if self._peer is not None:
            with contextlib.suppress(ConnectionError):
                await self._peer.send_json(frame)

    async def disconnect(self, reason="refresh_requested"):
        """Ask for a new connection, and send nothing more on this one."""
        await self.send({"type": "disconnect", "reason": reason})
        self._peer, self._platform.connected = None, False

    async def serve(self, http):
        if http.query.get("ticket") not in self._tickets:
            self._platform.refused.append("a socket's address was used twice")
            return web.Response(status=403)
        self._tickets.remove(http.query["ticket"])
        peer = web.WebSocketResponse()
        await peer.prepare(http)
        self._peer, self._platform.connected = peer, True
        self.connections += 1
        try:
            await self.send({"type": "hello", "num_connections": 1})
            async for frame in peer:
                if frame.type is WSMsgType.TEXT:
                    self.unconfirmed.pop(frame.json()["envelope_id"], None)
        finally:
            if self._peer is peer:
                self._peer, self._platform.connected = None, False
        return peer
