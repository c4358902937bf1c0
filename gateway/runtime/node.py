"""One running gateway process: starts the parts in order, and stops them in order."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Callable, Mapping
from functools import partial

import aiohttp
import structlog

from adapters import create
from adapters.base import Adapter
from gateway.clock import Clock
from gateway.config.active import ActiveConfig
from gateway.config.settings import Config
from gateway.inbound.intake import RouteIntake
from gateway.runtime import home
from gateway.runtime.audit import AuditWriter
from gateway.runtime.http_client import client_session
from gateway.runtime.leases import Leases
from gateway.runtime.reloading import Reloader
from gateway.services import Services
from gateway.store import leases, retention, signals
from gateway.store.database import Database, StoreError
from gateway.store.opening import open_store
from gateway.store.sessions import new_id, platform_of
from gateway.tasks import Tasks, cancel
from gateway.work.dispatcher import Dispatcher

log = structlog.get_logger()
# With a second for stuck turns to be cancelled and one for the store to close, under 8 seconds.
TURN_GRACE, DELIVERY_GRACE, TIDY_GRACE = 2.5, 1.8, 1.0
FIRST_PRUNE_SECONDS, PRUNE_SECONDS = 5, 3600


class Node:
    def __init__(
        self,
        loadout: ActiveConfig,
        db: Database,
        http: aiohttp.ClientSession,
        clock: Clock,
        seat: str,
        adapters: Mapping[str, Adapter],
    ) -> None:
        name = f"{socket.gethostname()}-{new_id()[:6]}"
        self.leaving = asyncio.Event()
        self.broken = False  # it is leaving because a vital task failed
        self.port: int | None = None
        self.on_config: Callable[[Config], None] = lambda _: None
        self.services = services = Services(
            node=name,
            db=db,
            http=http,
            clock=clock,
            adapters=dict(adapters),
            loadout=loadout,
            reload=self.reload,
        )
        self._dispatcher = Dispatcher(services)
        self._holdings = Leases(services, name if db.shared else seat, self.leaving)
        self._reloader = Reloader(self._adopt, self._dispatcher.uses, loadout.settings)
        self._trail = AuditWriter(services)
        self._chores = Tasks()

    async def reload(self) -> str:
        return await self._reloader.reload(self.services)

    def reload_soon(self) -> None:
        self._chores.start(self.reload())

    @contextlib.asynccontextmanager
    async def running(self, turn_grace: float) -> AsyncIterator[None]:
        services, holdings = self.services, self._holdings
        self._adopt(services.loadout)
        services.db.subscribe(self._route)
        await holdings.renew()
        dispatching = self._chores.start(self._dispatcher.run())
        keeping = self._chores.start(holdings.keep(self._dispatcher.wake))
        model = services.loadout.model(None, services.http)
        for chore in (services.db.listen(), self._trail.run(), self._prune(), model.prepare()):
            self._chores.start(chore)
        for vital in (dispatching, keeping):
            vital.add_done_callback(self._leave_if_broken)
        try:
            yield
        finally:
            await asyncio.gather(
                holdings.stop_listening(), cancel(dispatching), self._dispatcher.stop(turn_grace)
            )
            await holdings.stop_delivering(DELIVERY_GRACE)
            await self._chores.finish(0)
            await self._tidy_up()

    async def _tidy_up(self) -> None:
        services = self.services

        async def hooks_and_tools() -> None:
            await asyncio.gather(self._reloader.close(), services.loadout.close())
            await self._trail.flush()

        leaving = services.db.write(leases.leave, services.node)
        adapters = (adapter.close() for adapter in services.adapters.values())
        tidying = asyncio.gather(leaving, hooks_and_tools(), *adapters, return_exceptions=True)
        tidying.add_done_callback(lambda it: it.exception())  # or asyncio logs the cancelling
        await asyncio.wait([tidying], timeout=TIDY_GRACE)
        tidying.cancel()  # and not awaited, as it may be stuck in the operator's code

    def _adopt(self, loadout: ActiveConfig) -> None:
        self.services.loadout = loadout
        self.on_config(loadout.config)
        for route, adapter in self.services.adapters.items():
            adapter.reconfigure(loadout.platform(platform_of(route)))
        self._trail.follow(loadout.pipeline)
        loadout.toolbox.start()
        for problem in loadout.problems():
            log.warning("something is not ready", reason=problem)

    def _route(self, signal: signals.Signal) -> None:
        match signal:
            case signals.WorkChanged(session):
                self._dispatcher.poke(session)
                if session == signals.EVERY_SESSION:
                    self._holdings.wake.set()
            case signals.Reloaded(node):
                if node != self.services.node:
                    self.reload_soon()
            case _:
                self._holdings.notify(signal)

    def _leave_if_broken(self, task: asyncio.Task[None]) -> None:
        """A restart mends what a process that only looks alive never would."""
        if not task.cancelled() and task.exception():
            self.broken = True
            self.leaving.set()

    async def _prune(self) -> None:
        services = self.services
        await asyncio.sleep(FIRST_PRUNE_SECONDS)
        while True:
            prune = partial(retention.prune, settings=services.loadout.settings.storage)
            with contextlib.suppress(StoreError):
                while await services.db.write(prune, now=services.clock.now()):  # noqa: ASYNC110
                    await asyncio.sleep(0.1)
            await asyncio.sleep(PRUNE_SECONDS)


@contextlib.asynccontextmanager
async def gateway(config: Config, clock: Clock | None = None) -> AsyncIterator[Node]:
    """Every configured platform, and the HTTP server."""
    from gateway.runtime import http  # which a terminal chat never needs

    with contextlib.ExitStack() as locks:
        # Nodes on PostgreSQL may share a home, since their leases keep them apart.
        if not config.settings.storage.url:
            locks.enter_context(home.seated(config.home, "gateway"))
        async with _parts(config) as (loadout, db, session):
            node = Node(
                loadout, db, session, clock or Clock(), "gateway", _adapters(config, session)
            )
            services = node.services
            routes = [
                each
                for route, adapter in services.adapters.items()
                for each in adapter.routes(RouteIntake(services, route))
            ]
            async with (
                http.serving(services, routes) as node.port,
                node.running(TURN_GRACE),
            ):
                yield node


@contextlib.asynccontextmanager
async def attached(config: Config, route: str, adapter: Adapter) -> AsyncIterator[Node]:
    """A node for one local adapter alone. It can run beside a gateway, on the same store."""
    async with _parts(config) as (loadout, db, session):
        await loadout.toolbox.connected()  # the first message may be the only one
        node = Node(loadout, db, session, Clock(), route, {route: adapter})
        async with node.running(turn_grace=0.2):
            yield node


@contextlib.asynccontextmanager
async def _parts(
    config: Config,
) -> AsyncIterator[tuple[ActiveConfig, Database, aiohttp.ClientSession]]:
    with home.store_lock(config.home, alone=False):
        loadout, url = ActiveConfig.load(config), config.settings.storage.url
        async with open_store(config.home, url, patient=True) as db, client_session() as http:
            yield loadout, db, http


def _adapters(config: Config, http: aiohttp.ClientSession) -> dict[str, Adapter]:
    adapters = {}
    for name, settings in config.settings.platforms.items():
        if settings.configured:
            adapter = create(name, settings, http)
            # A local reader is attached to this process, so no other may take its route.
            adapters[f"{name}@{new_id()}" if adapter.abilities.local else name] = adapter
    return adapters
