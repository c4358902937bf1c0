"""The fake Discord's socket: sessions, heartbeats and resuming."""

import contextlib
import json
import uuid

from aiohttp import WSMsgType, web

CONTENT_INTENT = 1 << 15


class Socket:
    def __init__(self, platform):
        self.heartbeat_ms = 41250
        self.resumable = True
        self.identified = self.resumed = 0
        self._platform = platform
        self._session = None
        self._events = []  # of this session, for a client that resumes
        self._peer = None

    async def dispatch(self, event, data):
        if self._session:
            self._events.append(self._frame(event, data))
            if self._peer is not None:
                with contextlib.suppress(ConnectionError):
                    await self._peer.send_str(self._events[-1])

    async def close(self, code=4000):
        """Hang up. The client may resume, unless `resumable` is false or the code is fatal."""
        peer, self._peer = self._peer, None
        self._platform.connected = False
        if peer is not None:
            await peer.close(code=code)

    async def serve(self, http):
        peer = web.WebSocketResponse()
        await peer.prepare(http)
        try:
            with contextlib.suppress(ConnectionError):
                await peer.send_json({"op": 10, "d": {"heartbeat_interval": self.heartbeat_ms}})
                async for frame in peer:
                    if frame.type is WSMsgType.TEXT:
                        await self._receive(peer, frame.json(), f"ws://{http.host}/socket")
        finally:
            if self._peer is peer:
                self._peer, self._platform.connected = None, False
        return peer

    def _frame(self, event, data):
        return json.dumps({"op": 0, "t": event, "s": len(self._events) + 1, "d": data})

    async def _receive(self, peer, frame, url):
        match frame:
            case {"op": 1}:
                await peer.send_json({"op": 11})
            case {"d": {"token": token}} if token != self._platform.token:
                await peer.close(code=4004)
            case {"op": 2, "d": {"intents": intents}}:
                if intents & CONTENT_INTENT and not self._platform.content_intent:
                    await peer.close(code=4014)
                else:
                    await self._identify(peer, url)
            case {"op": 6, "d": {"session_id": session, "seq": seen}}:
                if self.resumable and session == self._session:
                    self.resumed += 1
                    self._events.append(self._frame("RESUMED", {}))
                    await self._attach(peer, seen)
                else:
                    await peer.send_json({"op": 9, "d": False})

    async def _identify(self, peer, url):
        self.identified += 1
        self._session, self._events, self._peer = uuid.uuid4().hex, [], None
        self._platform.connected = False
        session = {"session_id": self._session, "resume_gateway_url": url}
        for event, data in self._platform.greeting():
            self._events.append(self._frame(event, data | session if event == "READY" else data))
        await self._attach(peer, 0)

    async def _attach(self, peer, seen):
        while seen < len(self._events):
            await peer.send_str(self._events[seen])
            seen += 1
        self._peer, self._platform.connected = peer, True
