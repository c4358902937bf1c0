"""One running gateway process: starts the parts in order, and stops them in order."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Callable, Mapping
from functools import partial

import aiohttp
import structlog

from adapters.base import Adapter
from gateway.clock import Clock
from gateway.config.active import ActiveConfig
from gateway.config.platforms import bots_of
from gateway.config.settings import Config
from gateway.handlers.table import handler_for
from gateway.runtime import health
from gateway.runtime.audit import AuditWriter
from gateway.runtime.erasures import Eraser
from gateway.runtime.leases import Leases
from gateway.runtime.reloading import Reloader
from gateway.search.background import BackgroundIndexer
from gateway.services import PlatformStatus, Services
from gateway.store import leases, retention, signals
from gateway.store.database import Database, StoreError
from gateway.store.free_space import Room
from gateway.store.sessions import new_id, platform_of
from gateway.tasks import Tasks, cancel
from gateway.work import blocking
from gateway.work.asking import ask_for_bot
from gateway.work.dispatcher import Dispatcher

log = structlog.get_logger()
# With the turns' own grace, a second to cancel them and one to close the store, under 8 seconds.
DELIVERY_GRACE, TIDY_GRACE = 1.8, 1.0
FIRST_PRUNE_SECONDS, PRUNE_SECONDS = 5, 3600


class Node:
    """Owns a process's config, leases and background tasks. Lower layers see a `NodeView`."""

    def __init__(
        self,
        config: ActiveConfig,
        db: Database,
        http: aiohttp.ClientSession,
        clock: Clock,
        seat: str,
        adapters: Mapping[str, Adapter],
    ) -> None:
        """`seat` is what one process at a time can hold in a store that is not shared."""
        self.name = f"{socket.gethostname()}-{new_id()[:6]}"
        self.config = config
        self.leaving = asyncio.Event()
        self.broken = False  # it is leaving because a vital task failed
        self.port: int | None = None
        self.on_config: Callable[[Config], None] = lambda _: None
        self.services = services = Services(
            node=self, db=db, room=Room(db), http=http, clock=clock, adapters=dict(adapters)
        )
        self.dispatcher = Dispatcher(services, handler_for)
        self.leases = Leases(services, self.name if db.shared else seat, self.leaving)
        self._reloader = Reloader(self._adopt, self.dispatcher.uses, config.settings)
        self.audit = AuditWriter(services)
        self.indexer = BackgroundIndexer(services)
        self._eraser = Eraser(services)
        self._chores = Tasks()

    @property
    def leased(self) -> bool:
        return self.leases.valid

    @property
    def platforms(self) -> Mapping[str, PlatformStatus]:
        return self.leases.platforms

    async def describe_health(self) -> list[str]:
        lines = [f"{it.part}: {it.state}" for it in (await health.report(self.services)).checks]
        if unlike := self.leases.unlike_nodes:
            lines.append(f"⚠ Hooks differ from those of: {', '.join(unlike)}")
        return lines

    async def reload(self) -> str:
        report = await self._reloader.reload(self.services)
        await self._enforce_blocks()
        return report

    def reload_soon(self) -> None:
        self._chores.start(self.reload())

    @contextlib.asynccontextmanager
    async def running(self, turn_grace: float) -> AsyncIterator[None]:
        """Listen, work and deliver. On leaving, running turns get `turn_grace` seconds to end."""
        services = self.services
        self._adopt(self.config)
        services.db.subscribe(self._route)
        await self._enforce_blocks()
        await self.leases.renew()
        dispatching = self._chores.start(self.dispatcher.run())
        keeping = self._chores.start(self.leases.keep(self.dispatcher.wake))
        model = self.config.model(None, services.http)
        upkeep = (self.audit.run(), self._prune(), self.indexer.run(), self._eraser.run())
        for chore in (services.db.listen(), *upkeep, model.prepare()):
            self._chores.start(chore)
        for vital in (dispatching, keeping):
            vital.add_done_callback(self._leave_if_broken)
        try:
            yield
        finally:
            await asyncio.gather(
                self.leases.stop_listening(), cancel(dispatching), self.dispatcher.stop(turn_grace)
            )
            await self._finish()

    @contextlib.asynccontextmanager
    async def relaying(self) -> AsyncIterator[None]:
        """Listen and deliver, but handle no work and start no model or tool."""
        services, pipeline = self.services, self.config.pipeline
        self.audit.follow(pipeline)
        pipeline.use_model(partial(ask_for_bot, services))
        services.db.subscribe(self._route)
        await self.leases.renew()
        for chore in (services.db.listen(), self.leases.keep(asyncio.Event())):
            self._chores.start(chore)
        try:
            yield
        finally:
            await self.leases.stop_listening()
            await self._finish()

    def look_at_store(self) -> None:
        """Look for what another process may have written, where the store has no signals."""
        self.dispatcher.note_change(signals.EVERY_SESSION)
        self._eraser.wake.set()
        self._chores.start(self._sweep())
        for route in self.platforms:
            self.leases.notify(signals.LiveCheckAsked(route))

    async def _sweep(self) -> None:
        with contextlib.suppress(StoreError):
            await self.leases.sweep()

    async def _enforce_blocks(self) -> None:
        """End the work of `blocked_users`. If the store is away, it ends when next claimed."""
        settings, services = self.config.settings, self.services
        if any(bot.blocked_users for bot in bots_of(settings.platforms).values()):
            with contextlib.suppress(StoreError):
                await services.db.write(blocking.enforce_config, settings, services.clock.now())

    async def _finish(self) -> None:
        """Deliver what is left, and then close everything. Each step has a time limit."""
        services = self.services
        await self.leases.stop_delivering(DELIVERY_GRACE)
        await self._chores.finish(0)

        async def hooks_and_tools() -> None:
            await asyncio.gather(self._reloader.close(), self.config.close())
            await self.audit.flush()

        leaving = services.db.write(leases.leave, self.name)
        adapters = (adapter.close() for adapter in services.adapters.values())
        tidying = asyncio.gather(leaving, hooks_and_tools(), *adapters, return_exceptions=True)
        tidying.add_done_callback(lambda it: it.exception())  # or asyncio logs the cancelling
        await asyncio.wait([tidying], timeout=TIDY_GRACE)
        tidying.cancel()  # and not awaited, as it may be stuck in the operator's code

    def _adopt(self, active: ActiveConfig) -> None:
        self.config = active
        self.on_config(active.config)
        for route, adapter in self.services.adapters.items():
            adapter.reconfigure(active.platform(platform_of(route)))
        self.audit.follow(active.pipeline)
        active.pipeline.use_model(partial(ask_for_bot, self.services))
        active.toolbox.start()
        for problem in active.problems_beside_hooks():  # loading has logged those
            log.warning("something is not ready", reason=problem)

    def _route(self, signal: signals.Signal) -> None:
        match signal:
            case signals.WorkChanged(session):
                self.dispatcher.note_change(session)
                if session == signals.EVERY_SESSION:
                    self.leases.wake.set()
                    self._eraser.wake.set()
            case signals.ErasureChanged():
                self._eraser.wake.set()
            case signals.Reloaded(node):
                if node != self.name:
                    self.reload_soon()
            case _:
                self.leases.notify(signal)

    def _leave_if_broken(self, task: asyncio.Task[None]) -> None:
        """Stop the node if a vital task failed, so that whatever supervises it starts it anew."""
        if not task.cancelled() and task.exception():
            self.broken = True
            self.leaving.set()

    async def _prune(self) -> None:
        services = self.services
        await asyncio.sleep(FIRST_PRUNE_SECONDS)
        while True:
            prune = partial(retention.prune, settings=self.config.settings.storage)
            with contextlib.suppress(StoreError):
                while await services.db.write(prune, now=services.clock.now()):  # noqa: ASYNC110
                    await asyncio.sleep(0.1)
            try:
                await retention.prune_attachments(
                    services.db, self.config.config, services.clock.now()
                )
            except (StoreError, OSError) as error:
                log.warning("could not delete old attachments", reason=str(error))
            self.indexer.wake.set()  # for the text of those files, and at first for an old store
            await asyncio.sleep(PRUNE_SECONDS)
