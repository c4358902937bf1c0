"""A real adapter on its fake platform, with a list in place of the gateway."""

import asyncio
import contextlib
import importlib
import itertools

import aiohttp

from adapters.base import IntakeError
from adapters.types import Chunk, MenuItem, Place, SendRequest
from tests.fakes.chat import until
from tests.fakes.server import serving

USER = 1234
HOME = Place(str(USER))
_keys = itertools.count()


def send_request(text, **fields):
    chunk = Chunk(text) if isinstance(text, str) else text
    return SendRequest(chunk=chunk, **{"key": f"key{next(_keys)}"} | fields)


def on(kind, fault, times=1):
    """A `fault` function that fails the next requests of one kind."""
    faults = itertools.repeat(fault, times)
    return lambda request: next(faults, None) if request.kind == kind else None


class Inbox:
    def __init__(self):
        self.stored = {}
        self.named = {}  # the cursors
        self.broken = False
        self.failures = self.beats = 0
        self.troubles = []
        self.items = [MenuItem("status", "How things are"), MenuItem("goal", "Set one", "text")]

    async def accept(self, batch, cursor=None):
        await asyncio.sleep(0)
        if self.broken:
            self.failures += 1
            raise IntakeError("the disk is full")
        for inbound in batch:
            if self.stored.setdefault(inbound.id, inbound) is inbound and inbound.cursor:
                self.named.update([inbound.cursor])
        self.named.update([cursor] if cursor else [])

    async def cursors(self):
        return dict(self.named)

    async def role_of(self, user):
        return "owner" if user == str(USER) else None

    def report_connected(self):
        self.beats += 1

    def report_trouble(self, reason):
        self.troubles.append(reason)

    def menu(self):
        return self.items

    @property
    def texts(self):
        return [inbound.text for inbound in self.stored.values()]


class Bot:
    def __init__(self, fake, url, http):
        self.fake, self.url, self.http = fake, url, http
        self.inbox = Inbox()
        self.group = Place(str(fake.group), private=False)
        self._listening = None
        self.configure()

    def configure(self, **settings):
        """A new adapter, as after a restart or on another node."""
        package = importlib.import_module(f"adapters.{self.fake.name}")
        settings = package.Settings(**self.fake.settings(self.url) | settings)
        self.adapter = package.create(settings, self.http)

    async def start(self):
        self.fake.connected = False
        self._listening = asyncio.create_task(self.adapter.listen(self.inbox))
        await until(lambda: self.fake.connected or self._listening.done())

    async def stop(self):
        if self._listening:
            self._listening.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await self._listening
            self._listening = None

    async def hears(self, action):
        """The first `Inbound` that is stored after the fake's `action`."""
        before = len(self.inbox.stored)
        if not self._listening:
            await self.start()
        await action
        await until(lambda: len(self.inbox.stored) > before)
        return list(self.inbox.stored.values())[before]

    def requests(self, kind):
        return [request for request in self.fake.requests if request.kind == kind]


@contextlib.asynccontextmanager
async def bot_on(fake):
    fake.enforce_rates = False
    async with serving(fake) as url, aiohttp.ClientSession() as http:
        bot = Bot(fake, url, http)
        try:
            yield bot
        finally:
            await bot.stop()
