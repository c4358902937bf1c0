"""A third platform, which lives in the test's process. Its adapter is `platforms/pigeon`."""

import asyncio
import contextlib
import itertools
import sys
from pathlib import Path
from unittest import mock

import adapters
from tests.fakes.chat import ChatMessage, FakePlatform

ANN, BOB, ROOM = "@ann:example.org", "U012AB3CD", "!Loft:example.org"


class FakePigeon(FakePlatform):
    name = "pigeon"
    group = ROOM
    current = None  # the one that the adapter talks to

    def __init__(self):
        super().__init__()
        self.said = asyncio.Queue()
        self._ids = itertools.count()
        FakePigeon.current = self

    def settings(self, url):
        return {"base_url": url, "token": "pigeon-post", "app_token": "pigeon-app"}

    def routes(self):
        return []

    async def say(self, user, text, *, chat=None):
        self.said.put_nowait((user, chat, text))

    def post(self, chat, request):
        message = ChatMessage(f"$out{next(self._ids)}", request.chunk.text)
        self.chats[chat].messages[message.id] = message
        self.chats[chat].shown.append(message.text)
        return message.id


@contextlib.contextmanager
def installed():
    """Make `adapters.pigeon` one of the platforms that Sluice finds."""
    path = [*adapters.__path__, str(Path(__file__).with_name("platforms"))]
    with mock.patch.object(adapters, "__path__", path):
        try:
            yield
        finally:
            sys.modules.pop("adapters.pigeon", None)
