"""`db` runs a test once on either database, and `shared` on PostgreSQL alone."""

import asyncio
import contextlib
import threading
import time

import pytest

from adapters.types import Inbound, Place
from gateway.store import claims, inbox, leases, sessions
from gateway.store.opening import open_store
from gateway.store.work import UserMessage
from tests import postgres
from tests.fakes.chat import until
from tests.new_stores import put_store_in

NOW = time.time() // 60 * 60  # near the database's own clock, which leases go by
ROUTE = "telegram"


@pytest.fixture(params=["sqlite", "postgres"])
def url(request):
    return postgres.migrated().url if request.param == "postgres" else None


@pytest.fixture
async def db(tmp_path, url):
    if not url:
        put_store_in(tmp_path)
    async with opened(tmp_path, url) as database:
        yield database


@pytest.fixture
async def shared(tmp_path):
    made = postgres.migrated()
    async with opened(tmp_path, made.url) as database:
        database.server, database.url = made.server, made.url
        yield database


@contextlib.asynccontextmanager
async def opened(home, url):
    """With `heard`, the signals that have reached it."""
    async with open_store(home, url) as database:
        database.heard = []
        database.subscribe(database.heard.append)
        listening = asyncio.create_task(database.listen())
        await until(lambda: database.heard or not database.shared)
        database.heard.clear()
        yield database
        listening.cancel()
        await asyncio.wait([listening])


@contextlib.asynccontextmanager
async def midway(db, query):
    """Run `query`, and keep its transaction open for the length of the block. Yield the write."""
    reached, release = threading.Event(), threading.Event()

    def and_wait(tx):
        query(tx)
        reached.set()
        release.wait()

    write = asyncio.create_task(db.write(and_wait))
    try:
        await until(lambda: reached.is_set() or write.done())
        yield write
    finally:
        release.set()
        await asyncio.wait([write])


async def blocked(db, count=1):
    """Wait until this many transactions are waiting for a lock."""
    waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted"
    async with asyncio.timeout(20):
        while await db.read(lambda tx: tx.value(waiting)) < count:  # noqa: ASYNC110
            await asyncio.sleep(0.005)


def message(text="hello", chat="1", **more):
    place = Place(chat, "", True)
    return Inbound(**{"id": text, "place": place, "sender": chat, "text": text, "at": NOW} | more)


def enter(tx, chat="1", now=NOW):
    return sessions.lock(tx, sessions.enter(tx, ROUTE, Place(chat, "", True), chat, now))


def queue(tx, text="hello", chat="1", kind=UserMessage, now=NOW, **how):
    session = enter(tx, chat, now)
    inbox.add(tx, session.id, ROUTE, kind(message(text, chat)), now, **how)
    return session


def claim(tx, node="a", running=(), room=10, now=NOW):
    leases.renew(tx, node, node, "", 600)
    return [work for _, work in claims.claim(tx, node, [ROUTE], running, room, now).work]


def expire(tx, node):
    leases.renew(tx, node, node, "", -1)


def texts(claimed):
    return [work.item.author.text for work in claimed]


def count(tx, table):
    return tx.value(f"SELECT count(*) FROM {table}")
