"""`world` is on Telegram, and `each` runs a test once on either platform.

Both lift the rate budgets, in the adapter and in the fake, so that no test waits for tokens.
A test marked `paced` keeps them, and a gateway in a process of its own always does.
"""

import asyncio
import contextlib
import dataclasses
import gc
import os
import signal
import time

import pytest
import structlog
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

from adapters.discord.adapter import Discord
from adapters.telegram.adapter import Telegram
from gateway.runtime import node
from gateway.schedule import DAY
from gateway.store import sqlite
from gateway.work.dispatcher import Dispatcher
from tests import postgres
from tests.fakes import pigeon
from tests.fakes.server import serving
from tests.gateway.world import PLATFORMS, World

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")
# Hypothesis also draws the literals of whichever modules are loaded. The examples would then depend
# on the tests that ran earlier in the process, and a seed would not repeat them.
assert providers.is_local_module_file
providers.is_local_module_file = lambda path: False
# A shell starts a background job with SIGINT ignored, and children that are sent Ctrl-C inherit it.
signal.signal(signal.SIGINT, signal.default_int_handler)
# By default structlog prints to stdout, where a test may be reading a command's output.
structlog.configure(
    processors=[structlog.processors.format_exc_info, structlog.processors.KeyValueRenderer()],
    logger_factory=structlog.stdlib.LoggerFactory(),
)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Imports make many objects and little garbage, so the collector rests meanwhile."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(autouse=True, scope="module")
def short_collections():
    """Keeps the collector off what is imported, since each pass over that stalls a test."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True, scope="session")
def no_authorities(tmp_path_factory):
    """Spares each new client the reading of the system's certificates, which no test needs."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("SSL_CERT_FILE", raising=False)
        patch.setenv("SSL_CERT_DIR", str(tmp_path_factory.mktemp("authorities")))
        yield


@pytest.fixture
async def make_world(request, tmp_path, monkeypatch):
    await clear_of_midnight()
    paced = request.node.get_closest_marker("paced")
    for adapter in () if paced else (Telegram, Discord):
        unpaced = dict.fromkeys(("chat_rate", "group_rate", "bot_rate", "typing_rate"))
        monkeypatch.setattr(adapter, "abilities", dataclasses.replace(adapter.abilities, **unpaced))
    monkeypatch.setattr(os, "environ", dict(os.environ))  # a home's .env is exported
    without_syncing(monkeypatch)

    async with contextlib.AsyncExitStack() as stack:

        async def make(*platforms):
            world = World(tmp_path / "home", platforms or ["telegram"])
            world.home.mkdir(exist_ok=True)
            world.forks = True
            world.url = await stack.enter_async_context(serving(*world.platforms, world.model))
            for platform in world.platforms:
                platform.enforce_rates = bool(paced)
            stack.callback(nothing_was_refused, world)
            stack.push_async_callback(world.close)
            return world

        yield make
        cut_graces(monkeypatch)


def without_syncing(monkeypatch):
    """A commit need not wait for the disk, since no test cuts the power."""
    monkeypatch.setattr(sqlite, "SYNCED", "OFF")
    monkeypatch.setattr(sqlite, "UNSYNCED", "OFF")


def cut_graces(monkeypatch):
    """Once a test is over, its gateway need not wait for a turn or a send that it left hanging."""
    stop = Dispatcher.stop
    monkeypatch.setattr(Dispatcher, "stop", lambda dispatcher, _: stop(dispatcher, 0.05))
    monkeypatch.setattr(node, "DELIVERY_GRACE", 0.05)


async def clear_of_midnight():
    """Wait for the new day if it is about to begin, or daily totals would restart in mid-test."""
    if (left := DAY - time.time() % DAY) < 10:
        await asyncio.sleep(left)


def nothing_was_refused(world):
    assert [it for platform in world.platforms for it in platform.refused] == []
    assert world.model.refusals == []


@pytest.fixture
async def world(make_world):
    return await make_world("telegram")


@pytest.fixture(params=PLATFORMS)
async def each(request, make_world):
    return await make_world(request.param)


@pytest.fixture(params=["telegram-sqlite", "discord-postgres"])
async def either(request, make_world):
    """Both platforms and both stores in two runs, since neither part knows of the other."""
    platform, _, store = request.param.partition("-")
    world = await make_world(platform)
    world.storage = postgres.migrated().url if store == "postgres" else None
    return world


@pytest.fixture
async def pigeon_world(make_world, monkeypatch):
    """A world on a third platform, whose ids are text and which can only send."""
    monkeypatch.setitem(PLATFORMS, "pigeon", pigeon.FakePigeon)
    with pigeon.installed():
        yield await make_world("pigeon")
