"""Stands in for the gateway: it runs the adapter, stores what arrives and makes the calls."""

import asyncio
import contextlib
import logging
import secrets
import time
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any, TypeVar

import aiohttp
from aiohttp import web
from structlog.testing import capture_logs

from adapters.base import Adapter, IntakeError
from adapters.conformance.driver import Driver, Screen, ShownMessage, Where
from adapters.errors import PlatformError, RateLimited
from adapters.settings import BotSettings
from adapters.types import Chunk, Inbound, MenuItem, Place, Role, SendRequest

T = TypeVar("T")


class BrokenPromise(AssertionError):
    """The adapter does not keep a promise. The message says what was seen."""


def expect(holds: object, complaint: str) -> None:
    if not holds:
        raise BrokenPromise(complaint)


def unique() -> str:
    """Return a word that no chat has held before, and that can serve as a key too."""
    return f"w{secrets.token_hex(6)}"


def request(chunk: Chunk | str, key: str = "", **fields: Any) -> SendRequest:
    chunk = Chunk(chunk) if isinstance(chunk, str) else chunk
    return SendRequest(chunk=chunk, key=key or unique(), **fields)


class MemoryIntake:
    """An `Intake` that drops repeats and keeps cursors as the store does, and can be broken."""

    def __init__(self, owner: str) -> None:
        self.stored: dict[str, Inbound] = {}
        self.offered: list[Inbound] = []  # whether it was stored or not
        self.troubles: list[str] = []
        self.connected = False
        self.hangs = self.refuses = False
        self._owner = owner
        self._cursors: dict[str, str] = {}

    async def accept(self, batch: Sequence[Inbound], cursor: tuple[str, str] | None = None) -> None:
        self.offered += batch
        if self.hangs and batch:
            await asyncio.Future()
        refuses = self.refuses
        await asyncio.sleep(0)
        if refuses:
            raise IntakeError("the disk is full")
        for inbound in batch:
            if self.stored.setdefault(inbound.id, inbound) is inbound and inbound.cursor:
                self._cursors.update([inbound.cursor])
        self._cursors.update([cursor] if cursor else [])

    async def cursors(self) -> dict[str, str]:
        return dict(self._cursors)

    async def role_of(self, user: str) -> Role | None:
        return "owner" if user == self._owner else None

    def report_connected(self) -> None:
        self.connected = True

    def report_trouble(self, reason: str) -> None:
        self.troubles.append(reason)

    def menu(self) -> Sequence[MenuItem]:
        return [MenuItem("goal", "Set a goal", "TEXT"), MenuItem("approve", "Let a call run")]

    def holding(self, word: str) -> list[Inbound]:
        return [inbound for inbound in self.stored.values() if word in inbound.text]


class Probe:
    """One adapter at a time, with the intake and the state folder that outlive its restarts."""

    adapter: Adapter

    def __init__(self, driver: Driver, http: aiohttp.ClientSession, state_folder: Path) -> None:
        self.driver, self._http, self._state_folder = driver, http, state_folder
        self.intake = MemoryIntake(driver.user)
        self.reported: list[str] = []  # errors and findings, which must hold no token
        self._listening: asyncio.Task[None] | None = None
        self._running = contextlib.AsyncExitStack()

    async def create(self, settings: BotSettings | None = None) -> None:
        """Replace the adapter with a new one, which does not listen yet."""
        await self.stop()
        self.adapter = self.driver.create(settings or self.driver.settings, self._http)
        self.adapter.keep_state_in(self._state_folder)
        self._running.push_async_callback(self.adapter.close)

    async def start(self) -> None:
        """Listen with a new adapter, as after a restart."""
        await self.create()
        self.intake.connected = False
        if routes := self.adapter.routes(self.intake):
            (app := web.Application()).add_routes(routes)
            await (runner := web.AppRunner(app, shutdown_timeout=0.01, access_log=None)).setup()
            self._running.push_async_callback(runner.cleanup)
            await web.TCPSite(runner, "127.0.0.1", self.driver.port).start()
        self._listening = asyncio.create_task(self.adapter.listen(self.intake))

    async def stop(self) -> None:
        listening, self._listening = self._listening, None
        if listening and listening.cancel():
            await asyncio.wait([listening], timeout=self.driver.patience)
        await self._running.aclose()
        expect(not listening or listening.done(), "listen went on after it was cancelled")

    async def greet(self, where: Where = "private") -> Inbound:
        """Return a first message from a chat. It starts the adapter if none is listening."""
        intake, word, mention = self.intake, unique(), where != "private"
        if not self._listening:
            await self.start()
            # Most platforms keep this for the bot, which saves waiting for a first long poll.
            await self.driver.say(word, where, mention=mention)
            await self.until(lambda: intake.holding(word) or intake.connected, "it never connected")
        return next(iter(intake.holding(word)), None) or await self.hear("", where, mention=mention)

    async def hear(self, text: str = "", where: Where = "private", **how: Any) -> Inbound:
        """Have the user say the text and then a unique word, and return what is stored."""
        word = unique()
        await self.driver.say(f"{text} {word}".lstrip(), where, **how)
        return await self.stored(word, f"a message ({where}) never arrived")

    async def stored(self, word: str, complaint: str) -> Inbound:
        return (await self.until(lambda: self.intake.holding(word), complaint))[0]

    async def attempt(self, call: Awaitable[T]) -> T:
        """Await one call of the adapter, and let only the errors of the contract through."""
        try:
            async with asyncio.timeout(self.driver.patience) as limit:
                return await call
        except Exception as error:
            self.reported += traceback.format_exception(error)
            expect(not limit.expired(), "a call did not end, though it may make only one attempt")
            if isinstance(error, PlatformError):
                raise
            raise BrokenPromise(f"a call raised {error!r}, and none of adapters.errors") from error

    async def call(self, method: Callable[..., Awaitable[T]], *arguments: object) -> T:
        """Make a call that must succeed, and wait whenever the platform asks for that."""
        for _ in range(10):
            try:
                return await self.attempt(method(*arguments))
            except RateLimited as limit:
                await asyncio.sleep(limit.seconds)
            except PlatformError as error:
                raise BrokenPromise(f"{method.__name__} failed with {error!r}") from error
        raise BrokenPromise(f"{method.__name__} stayed rate limited, though its waits were kept")

    async def fails(self, call: Awaitable[object], kind: type[T], when: str) -> T:
        """Return the error of a call that must fail with this kind of error."""
        try:
            await self.attempt(call)
        except PlatformError as error:
            if isinstance(error, kind):
                return error
            raise BrokenPromise(f"{when} raised {error!r}, and not {kind.__name__}") from error
        raise BrokenPromise(f"{when} succeeded, and should have raised {kind.__name__}")

    def rendered(self, markdown: str, **fields: Any) -> SendRequest:
        """Return the request for a text that fits one message."""
        chunks = self.adapter.render(markdown)
        expect(len(chunks) == 1, f"a short text was rendered as {len(chunks)} chunks")
        return request(chunks[0], **fields)

    async def send(self, place: Place, markdown: str, **fields: Any) -> str:
        return await self.call(self.adapter.send, place, self.rendered(markdown, **fields))

    async def sees(self, place: Place, holds: Callable[[Screen], object], complaint: str) -> Screen:
        """Wait until what the user sees satisfies `holds`."""
        for pause in self._pauses(complaint):
            if holds(screen := await self.driver.look(place)):
                break
            await asyncio.sleep(pause)
        return screen

    async def shown(self, place: Place, message: str, text: str = "") -> ShownMessage:
        """Wait until the user sees this message with `text` in it, and return it."""

        def find(screen: Screen) -> list[ShownMessage]:
            return [it for it in screen.messages if it.id == message and text in it.text]

        complaint = f"no message with the id {message!r} shows {text!r}"
        return find(await self.sees(place, find, complaint))[0]

    async def settled(self, place: Place) -> Sequence[ShownMessage]:
        """Return the messages once a last one has come through, so that none is on its way."""
        await self.shown(place, await self.send(place, word := unique()), word)
        return (await self.driver.look(place)).messages

    async def until(self, condition: Callable[[], T], complaint: str) -> T:
        for pause in self._pauses(complaint):
            if value := condition():
                break
            await asyncio.sleep(pause)
        return value

    def _pauses(self, complaint: str) -> Iterator[float]:
        """Yield growing pauses, and raise once the patience is spent or listening has failed."""
        began = time.monotonic()
        while (waited := time.monotonic() - began) < self.driver.patience:
            if (task := self._listening) and task.done() and (error := task.exception()):
                raise BrokenPromise(f"{complaint}, as listen raised {error!r}") from error
            yield min(0.005 + waited / 10, 0.25)
        raise BrokenPromise(complaint)


@contextlib.asynccontextmanager
async def probing(driver: Driver, state_folder: Path) -> AsyncIterator[Probe]:
    """Yield a probe, and afterwards search all that the adapter said for its credentials."""
    libraries = BufferingHandler(capacity=10**6)
    libraries.setLevel(logging.WARNING)  # the gateway shows no more than this of a library's log
    logging.root.addHandler(libraries)
    try:
        with capture_logs() as events:
            async with aiohttp.ClientSession() as http:
                probe = Probe(driver, http, state_folder)
                try:
                    yield probe
                finally:
                    await probe.stop()
    finally:
        logging.root.removeHandler(libraries)
    outlets = {
        "an error or a finding": [*probe.reported, *probe.intake.troubles],
        "the log": [*events, *map(libraries.format, libraries.buffer)],
        "an Inbound": probe.intake.offered,
    }
    for outlet, said in outlets.items():
        leaks = any(it and it in str(said) for it in driver.settings.credentials)
        expect(not leaks, f"{outlet} holds a token")
