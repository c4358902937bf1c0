"""Puts a whole gateway together: its config, store, adapters, node, HTTP server and console."""

import contextlib
from collections.abc import AsyncIterator, Iterable
from functools import partial
from typing import TYPE_CHECKING

import aiohttp
import structlog

from adapters import create
from adapters.base import Adapter
from adapters.errors import Misconfigured
from gateway.clock import Clock
from gateway.config.active import ActiveConfig
from gateway.config.settings import Config, StartError
from gateway.inbound.intake import RouteIntake
from gateway.runtime import home
from gateway.runtime.http_client import client_session
from gateway.runtime.loading import activate
from gateway.runtime.node import Node
from gateway.runtime.waking import wake_gateway, wakeable
from gateway.services import PlatformStatus, Services
from gateway.store.database import Database
from gateway.store.opening import open_store
from gateway.store.sessions import new_id
from gateway.store.signals import Signal, WorkChanged

if TYPE_CHECKING:
    from aiohttp import web

log = structlog.get_logger()
TURN_GRACE, LOCAL_TURN_GRACE = 2.5, 0.2  # seconds that running turns get when the node stops


@contextlib.asynccontextmanager
async def gateway(config: Config, clock: Clock | None = None) -> AsyncIterator[Node]:
    """Run every configured platform, and the HTTP server."""
    async with _seated(config, config.settings.platforms, clock or Clock()) as node:
        is_shared = node.services.db.shared
        async with (
            _serving(node.services, _routes(node.services)) as node.port,
            node.running(TURN_GRACE),
            contextlib.nullcontext() if is_shared else wakeable(config.home, node.look_at_store),
        ):
            yield node


@contextlib.asynccontextmanager
async def relay(config: Config, platforms: Iterable[str]) -> AsyncIterator[Node]:
    """Stand in for a gateway on these platforms, and leave all work in the inbox for a real one."""
    async with _seated(config, platforms, Clock()) as node:
        routes = _routes(node.services)
        serving = _serving(node.services, routes) if routes else contextlib.nullcontext()
        async with serving, node.relaying():
            yield node


@contextlib.asynccontextmanager
async def attached(config: Config, route: str, adapter: Adapter) -> AsyncIterator[Node]:
    """Run a node for one local adapter alone. It can run beside a gateway, on the same store."""
    async with _parts(config) as (active, db, session):
        await active.toolbox.connected()  # the first message may be the only one
        node = Node(active, db, session, Clock(), route, {route: adapter})
        if not db.shared:  # so it has no signals, and only a gateway can be woken
            node.dispatcher.polls_for_decisions = True
            db.subscribe(partial(_pass_on_to_gateway, config))
        async with node.running(LOCAL_TURN_GRACE):
            yield node


def _pass_on_to_gateway(config: Config, signal: Signal) -> None:
    """Wake a running gateway for new work, such as a review that is decided in the terminal."""
    if isinstance(signal, WorkChanged):
        wake_gateway(config.home)


@contextlib.asynccontextmanager
async def _seated(config: Config, platforms: Iterable[str], clock: Clock) -> AsyncIterator[Node]:
    """Build a node in the gateway's seat, or raise `SeatTaken`. It does not run yet."""
    with contextlib.ExitStack() as locks:
        # Nodes on PostgreSQL may share a home, since their leases keep them apart.
        if not config.settings.storage.url:
            locks.enter_context(home.seated(config.home, "gateway"))
        async with _parts(config) as (active, db, session):
            adapters, failures = _adapters(config, platforms, session)
            node = Node(active, db, session, clock, "gateway", adapters)
            for name, why in failures.items():
                log.error("a platform has failed", platform=name, reason=why)
                node.leases.platforms[name] = PlatformStatus(trouble=why, failed=True)
            yield node


@contextlib.asynccontextmanager
async def _parts(
    config: Config,
) -> AsyncIterator[tuple[ActiveConfig, Database, aiohttp.ClientSession]]:
    with home.store_lock(config.home, alone=False):
        active, url = activate(config), config.settings.storage.url
        async with open_store(config.home, url, patient=True) as db, client_session() as http:
            yield active, db, http


def _adapters(
    config: Config, platforms: Iterable[str], http: aiohttp.ClientSession
) -> tuple[dict[str, Adapter], dict[str, str]]:
    """Return the adapters by route, and why each platform that has none could not be loaded.

    One of those stops the start only if no other is left. Its work waits in the store.
    """
    adapters, failures = {}, dict(config.broken_platforms)
    for name in platforms:
        if (settings := config.settings.platforms[name]).configured:
            try:
                adapter = create(name, settings, http, config.home)
            except Misconfigured as error:
                failures[name] = str(error)
                continue
            # A local reader is attached to this process, so no other may take its route.
            adapters[f"{name}@{new_id()}" if adapter.abilities.local else name] = adapter
    if failures and not adapters:
        raise StartError("; ".join(failures.values()))
    return adapters, failures


def _routes(services: Services) -> list["web.RouteDef"]:
    return [
        each
        for route, adapter in services.adapters.items()
        for each in adapter.routes(RouteIntake(services, route))
    ]


def _serving(
    services: Services, routes: list["web.RouteDef"]
) -> contextlib.AbstractAsyncContextManager[int | None]:
    from aiohttp import web  # which a terminal chat never needs

    from gateway.runtime import http

    console = web.route("*", "/console{path:(/.*)?}", partial(_console, services))
    return http.serving(services, routes, console)


async def _console(services: Services, request: "web.Request") -> "web.Response":
    """Serve the console, which is imported when first opened, and never if it has no token."""
    from aiohttp import web

    if not services.node.config.settings.http.console_token:
        raise web.HTTPNotFound
    from gateway import console

    return await console.serve(services, request)
