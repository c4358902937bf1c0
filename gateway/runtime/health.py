"""Whether this node is doing its job, and if not, which part is failing."""

import asyncio
import time
from dataclasses import dataclass

from msgspec import Struct

from gateway.services import PlatformStatus, Services
from gateway.store import counters, inbox, outbox, parking
from gateway.store.database import StoreError, Tx
from gateway.store.sessions import platform_of

STORE_SECONDS = 2
# Silence with a known cause needs less proof, but must outlast a socket's heartbeat.
TROUBLE_SECONDS = 45
Queues = dict[str, tuple[int, float]]  # each one's depth, and the age of its oldest row


@dataclass(frozen=True, slots=True)
class Check:
    part: str
    state: str
    healthy: bool = True
    ready: bool = True


class HealthReport(Struct, frozen=True):
    checks: list[Check]
    queues: Queues


async def report(services: Services) -> HealthReport:
    limit = services.node.config.settings.http.unhealthy_after
    statuses = services.node.platforms  # which has those too that could not be loaded
    local = {route for route, adapter in services.adapters.items() if adapter.abilities.local}
    checks = [
        _platform(platform_of(route), statuses.get(route), limit)
        for route in {**services.adapters, **statuses}
        if route not in local
    ]
    try:
        async with asyncio.timeout(STORE_SECONDS):
            queues, model_waits = await services.db.read(_figures, services)
            await _require_writes(services)
            shortage = await services.room.shortage()
    except (StoreError, TimeoutError) as error:
        failing = Check("store", f"failed: {str(error) or 'no answer'}", False, False)
        return HealthReport([*checks, failing], {})
    store = Check("store", "ok" if services.node.leased else "no lease", ready=services.node.leased)
    if shortage:
        store = Check("store", f"nearly full: no room for {shortage / 2**20:.1f} MB", healthy=False)
    return HealthReport(
        [*checks, store, _outbox(*queues["outbox"], limit), _model(*model_waits, limit)], queues
    )


def _outbox(depth: int, age: float, limit: float) -> Check:
    stuck = age > limit
    return Check("outbox", f"stuck: {depth} waiting, for {age:.0f} s" if stuck else "ok", not stuck)


def _model(sessions: int, seconds: float, limit: float) -> Check:
    if not sessions:
        return Check("model", "ok")
    state = f"unavailable for {seconds:.0f} s, with work waiting in {sessions} of the sessions"
    return Check("model", state, healthy=seconds <= min(limit, TROUBLE_SECONDS))


def _platform(name: str, status: PlatformStatus | None, limit: float) -> Check:
    if status is None:
        return Check(name, "not held by this node")
    silence = time.monotonic() - status.heard
    if status.failed:
        return Check(name, f"failed: {status.trouble}", healthy=False)
    if silence > (min(limit, TROUBLE_SECONDS) if status.trouble else limit):
        why = f"not heard from for {silence:.0f} s: {status.trouble}".removesuffix(": ")
        return Check(name, why, healthy=False)
    if not status.connected:
        return Check(name, f"connecting: {status.trouble}".removesuffix(": "))
    return Check(name, "connected")


def _figures(tx: Tx, services: Services) -> tuple[Queues, tuple[int, float]]:
    routes, now = services.adapters.keys(), services.clock.now()
    queues = {"inbox": inbox.backlog(tx, routes, now), "outbox": outbox.backlog(tx, routes, now)}
    return queues, parking.model_waits(tx, routes, now)


async def _require_writes(services: Services) -> None:
    """Raise `StoreError` if the store has failed, and has taken no write since.

    While a platform's intake is retrying its own write, that is the test, since a damaged store or
    a nearly full disk may still take a small one from here.
    """
    db, now = services.db, services.clock.now()
    if db.trouble in {status.trouble for status in services.node.platforms.values()}:
        raise StoreError(db.trouble)
    if db.trouble:
        await db.write(counters.count_message, services.node.name, now, now)
