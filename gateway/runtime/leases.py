"""Keeps this node's lease, and runs the listener and the courier of each route that it holds.

With SQLite there is one node for a route, so the lease is taken once and never runs out.
"""

import asyncio
import contextlib
import time
from dataclasses import dataclass

import structlog

from adapters.errors import Misconfigured
from gateway import clock
from gateway.delivery.route_sender import RouteSender
from gateway.inbound.intake import RouteIntake
from gateway.services import Link, Services
from gateway.store import inbox, leases, outbox
from gateway.store.database import StoreError, Tx
from gateway.store.sessions import platform_of
from gateway.store.signals import OutboxChanged, TurnIdle, TurnRunning
from gateway.tasks import Tasks

log = structlog.get_logger()
LEASE_SECONDS, RENEWAL_SECONDS = 8.0, 1.5
FOR_EVER = 1e12


@dataclass(frozen=True, slots=True)
class _Held:
    fence: int
    courier: RouteSender
    listener: asyncio.Task[None]


class Leases:
    def __init__(self, services: Services, seat: str, leave: asyncio.Event) -> None:
        self._services, self._seat, self._leave = services, seat, leave
        self._held: dict[str, _Held] = {}
        self._working: dict[str, TurnIdle] = {}  # each turn on show, and the signal that ends it
        self._listeners = Tasks()
        self._taking = True
        self.wake = asyncio.Event()

    def notify(self, signal: OutboxChanged | TurnRunning | TurnIdle) -> None:
        if not (held := self._held.get(signal.route)):
            return
        if isinstance(signal, TurnIdle):
            self._working.pop(signal.turn, None)
        elif isinstance(signal, TurnRunning) and self._services.db.shared:
            self._working[signal.turn] = TurnIdle(signal.route, signal.place.chat, signal.turn)
            if not signal.text:  # no preview may overtake a letter whose signal is late or lost
                held.courier.notify(OutboxChanged(signal.route, outbox.line_of(signal.place)))
        held.courier.notify(signal)

    async def renew(self) -> None:
        services, asked = self._services, time.monotonic()
        seconds = LEASE_SECONDS if services.db.shared else FOR_EVER
        fences, unlike = await services.db.write(self._renew, seconds)
        services.lease_ends = asked + seconds
        if unlike and unlike != services.unlike_nodes:
            log.warning("this node's hooks differ from those of other nodes", others=unlike)
        services.unlike_nodes = unlike
        await self._release([r for r, held in self._held.items() if fences.get(r) != held.fence])
        for route in fences.keys() - self._held.keys() if self._taking else ():
            self._take(route, fences[route])
        for held in list(self._held.values()):
            await held.courier.sweep()
        if self._working:  # a lost signal must not leave a chat typing
            for turn in await services.db.write(inbox.ended, set(self._working)):
                if rested := self._working.pop(turn, None):
                    self.notify(rested)

    async def keep(self, renewed: asyncio.Event) -> None:
        services = self._services
        while services.db.shared:
            await clock.wait(self.wake, RENEWAL_SECONDS)
            self.wake.clear()
            # A database that never answers must not keep us listening beside the next holder.
            patience = services.lease_ends - time.monotonic() if self._held else None
            with contextlib.suppress(StoreError, TimeoutError):  # the store has logged its error
                async with asyncio.timeout(patience):
                    await self.renew()
                renewed.set()
            if not services.leased:
                await self._release(list(self._held))

    async def stop_listening(self) -> None:
        self._taking = False
        await self._listeners.finish(0)

    async def stop_delivering(self, seconds: float) -> None:
        await asyncio.gather(*(held.courier.stop(seconds) for held in self._held.values()))
        self._held.clear()

    def _renew(self, tx: Tx, seconds: float) -> tuple[dict[str, int], list[str]]:
        services = self._services
        hooks = services.loadout.pipeline.digest
        leases.renew(tx, services.node, self._seat, hooks, seconds)
        unlike = leases.with_other_hooks(tx, hooks) if services.db.shared else []
        # Another node may have what this one lacks, such as a token that was just replaced.
        links = services.links.copy() if services.db.shared else {}
        failed = {route for route, link in links.items() if link.failed}
        for route in failed:
            leases.resign(tx, services.node, route)
        return leases.hold(tx, services.node, services.adapters.keys() - failed), unlike

    def _take(self, route: str, fence: int) -> None:
        log.debug("holding a platform", platform=platform_of(route))
        link = self._services.links[route] = Link()
        listener = self._listeners.start(self._listen(route, link))
        self._held[route] = _Held(fence, RouteSender(self._services, route, fence), listener)

    async def _release(self, routes: list[str]) -> None:
        for route in routes:
            if not (held := self._held.pop(route, None)):
                return  # the node has stopped meanwhile
            log.warning("lost the hold on a platform", platform=platform_of(route))
            if not self._services.links[route].failed:  # which health goes on reporting
                del self._services.links[route]
            held.listener.cancel()  # now, as this may be cancelled while the courier stops
            await held.courier.stop(0)
            await asyncio.wait([held.listener], timeout=1)

    async def _listen(self, route: str, link: Link) -> None:
        """One platform's failure leaves the others up."""
        adapter, name = self._services.adapters[route], platform_of(route)
        while True:
            try:
                await adapter.listen(RouteIntake(self._services, route))
            except Misconfigured as error:
                log.error("a platform has failed", platform=name, reason=str(error))
                link.connected, link.failed, link.trouble = False, True, str(error)
                return
            except Exception:
                log.exception("a platform's listener broke, and starts again", platform=name)
                link.connected, link.trouble = False, "its listener broke"
                await asyncio.sleep(5)
            else:
                self._leave.set()  # the reader at the terminal has left
                return
