"""Keeps this node's lease, and runs the listener and the sender of each route that it holds.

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
from gateway.services import PlatformStatus, Services
from gateway.store import claims, leases, outbox
from gateway.store.database import StoreError, Tx
from gateway.store.sessions import platform_of
from gateway.store.signals import ForDelivery, OutboxChanged, TurnIdle, TurnRunning
from gateway.tasks import Tasks

log = structlog.get_logger()
LEASE_SECONDS, RENEWAL_SECONDS = 8.0, 1.5
FOREVER = 1e12


@dataclass(frozen=True, slots=True)
class _ServedRoute:
    fence: int
    sender: RouteSender
    listener: asyncio.Task[None]


class Leases:
    def __init__(self, services: Services, seat: str, leave: asyncio.Event) -> None:
        self._services, self._seat, self._leave = services, seat, leave
        self._held: dict[str, _ServedRoute] = {}
        self._running_turns: dict[str, TurnIdle] = {}  # with the signal that ends each
        self._listeners = Tasks()
        self._taking = True
        self._ends = 0.0  # on the monotonic clock, which runs on while a process is frozen
        self.platforms: dict[str, PlatformStatus] = {}  # by route
        self.unlike_nodes: list[str] = []  # whose hooks differ from ours
        self.wake = asyncio.Event()

    @property
    def valid(self) -> bool:
        """Whether the other nodes still count this one as alive."""
        return time.monotonic() < self._ends

    def notify(self, signal: ForDelivery) -> None:
        if not (held := self._held.get(signal.route)):
            return
        if isinstance(signal, TurnIdle):
            self._running_turns.pop(signal.turn, None)
        elif isinstance(signal, TurnRunning) and self._services.db.shared:
            self._running_turns[signal.turn] = TurnIdle(
                signal.route, signal.place.chat, signal.turn
            )
            if not signal.text:  # no preview may overtake a message whose signal is late or lost
                held.sender.notify(OutboxChanged(signal.route, outbox.queue_of(signal.place)))
        held.sender.notify(signal)

    async def renew(self) -> None:
        services, asked = self._services, time.monotonic()
        seconds = LEASE_SECONDS if services.db.shared else FOREVER
        fences, unlike = await services.db.write(self._renew, seconds)
        self._ends = asked + seconds
        if unlike and unlike != self.unlike_nodes:
            log.warning("this node's hooks differ from those of other nodes", others=unlike)
        self.unlike_nodes = unlike
        await self._release([r for r, held in self._held.items() if fences.get(r) != held.fence])
        for route in fences.keys() - self._held.keys() if self._taking else ():
            self._take(route, fences[route])
        await self.sweep()
        if self._running_turns:  # a lost signal must not leave a chat typing
            for turn in await services.db.write(claims.not_running, set(self._running_turns)):
                if idle := self._running_turns.pop(turn, None):
                    self.notify(idle)

    async def sweep(self) -> None:
        """Have delivery read the outbox again."""
        for held in list(self._held.values()):
            await held.sender.sweep()

    async def keep(self, renewed: asyncio.Event) -> None:
        """Keep renewing the lease on a shared store, and set `renewed` each time."""
        while self._services.db.shared:
            await clock.wait(self.wake, RENEWAL_SECONDS)
            self.wake.clear()
            # A database that never answers must not keep us listening beside the next holder.
            patience = self._ends - time.monotonic() if self._held else None
            with contextlib.suppress(StoreError, TimeoutError):  # the store has logged its error
                async with asyncio.timeout(patience):
                    await self.renew()
                renewed.set()
            if not self.valid:
                await self._release(list(self._held))

    async def stop_listening(self) -> None:
        self._taking = False
        await self._listeners.finish(0)

    async def stop_delivering(self, seconds: float) -> None:
        await asyncio.gather(*(held.sender.stop(seconds) for held in self._held.values()))
        self._held.clear()

    def _renew(self, tx: Tx, seconds: float) -> tuple[dict[str, int], list[str]]:
        services = self._services
        hooks = services.node.config.pipeline.digest
        leases.renew(tx, services.node.name, self._seat, hooks, seconds)
        unlike = leases.with_other_hooks(tx, hooks) if services.db.shared else []
        # Another node may have what this one lacks, such as a token that was just replaced.
        statuses = self.platforms.copy() if services.db.shared else {}
        failed = {route for route, status in statuses.items() if status.failed}
        for route in failed:
            leases.resign(tx, services.node.name, route)
        return leases.hold(tx, services.node.name, services.adapters.keys() - failed), unlike

    def _take(self, route: str, fence: int) -> None:
        log.debug("holding a platform", platform=platform_of(route))
        status = self.platforms[route] = PlatformStatus()
        listener = self._listeners.start(self._listen(route, status))
        self._held[route] = _ServedRoute(fence, RouteSender(self._services, route, fence), listener)

    async def _release(self, routes: list[str]) -> None:
        for route in routes:
            if not (held := self._held.pop(route, None)):
                return  # the node has stopped meanwhile
            log.warning("lost the hold on a platform", platform=platform_of(route))
            if not self.platforms[route].failed:  # which health goes on reporting
                del self.platforms[route]
            held.listener.cancel()  # now, as this may be cancelled while the sender stops
            await held.sender.stop(0)
            await asyncio.wait([held.listener], timeout=1)

    async def _listen(self, route: str, status: PlatformStatus) -> None:
        """Run a route's listener. Its failure leaves the other platforms up."""
        adapter, name = self._services.adapters[route], platform_of(route)
        while True:
            try:
                await adapter.listen(RouteIntake(self._services, route))
            except Misconfigured as error:
                log.error("a platform has failed", platform=name, reason=str(error))
                status.connected, status.failed, status.trouble = False, True, str(error)
                return
            except Exception:
                log.exception("a platform's listener broke, and starts again", platform=name)
                status.connected, status.trouble = False, "its listener broke"
                await asyncio.sleep(5)
            else:
                self._leave.set()  # the reader at the terminal has left
                return
