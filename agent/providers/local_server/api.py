"""Serves an engine's chat completions on a free loopback port, to whoever has the key."""

import contextlib
import itertools
import json
import secrets
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from agent.providers.base import Json
from agent.providers.local_server.engine import Engine


class Server(ThreadingHTTPServer):
    request_queue_size = 128  # the default of 5 is too few for chats that speak at once

    def __init__(self, engine: Engine) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.engine = engine
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.key = secrets.token_urlsafe()


class _Handler(BaseHTTPRequestHandler):
    server: Server

    def do_POST(self) -> None:
        given = self.headers.get("Authorization", "")
        if not secrets.compare_digest(given.encode(), f"Bearer {self.server.key}".encode()):
            self.send_error(401)
            return
        events = self._events(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        first = next(events)
        # When the client leaves, the dropped stream ends the generation.
        with contextlib.suppress(ConnectionError):
            if "error" in first:
                self._begin(400, "application/json")
                self.wfile.write(json.dumps(first).encode())
                return
            self._begin(200, "text/event-stream")
            for event in itertools.chain([first], events):
                self.wfile.write(f"data: {json.dumps(event)}\n\n".encode())

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _events(self, body: Json) -> Iterator[Json]:
        try:
            yield from self.server.engine.generate(body)
        except (ValueError, TypeError) as error:
            yield {"error": {"code": 400, "message": str(error)}}

    def _begin(self, status: int, content_type: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.end_headers()
