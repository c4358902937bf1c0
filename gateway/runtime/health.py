"""Whether this node is doing its job, and if not, which part is failing."""

import asyncio
import time
from dataclasses import dataclass

from gateway.services import Link, Services
from gateway.store import counters, inbox, outbox
from gateway.store.database import StoreError, Tx
from gateway.store.sessions import platform_of

STORE_SECONDS = 2
# Silence with a known cause needs less proof, but must outlast one of Discord's heartbeats.
TROUBLE_SECONDS = 45
Queues = dict[str, tuple[int, float]]  # each one's depth, and the age of its oldest row


@dataclass(frozen=True, slots=True)
class Check:
    part: str
    state: str
    healthy: bool = True
    ready: bool = True


@dataclass(frozen=True, slots=True)
class Report:
    checks: list[Check]
    queues: Queues


async def report(services: Services) -> Report:
    limit = services.loadout.settings.http.unhealthy_after
    checks = [
        _platform(platform_of(route), services.links.get(route), limit)
        for route, adapter in services.adapters.items()
        if not adapter.abilities.local
    ]
    try:
        async with asyncio.timeout(STORE_SECONDS):
            queues = await services.db.read(_queues, services)
            await _require_writes(services)
    except (StoreError, TimeoutError) as error:
        failing = Check("store", f"failed: {str(error) or 'no answer'}", False, False)
        return Report([*checks, failing], {})
    depth, age = queues["outbox"]
    stuck = age > limit
    return Report(
        [
            *checks,
            Check("store", "ok" if services.leased else "no lease", ready=services.leased),
            Check(
                "outbox", f"stuck: {depth} waiting, for {age:.0f} s" if stuck else "ok", not stuck
            ),
        ],
        queues,
    )


def _platform(name: str, link: Link | None, limit: float) -> Check:
    if link is None:
        return Check(name, "not held by this node")
    silence = time.monotonic() - link.heard
    if link.failed:
        return Check(name, f"failed: {link.trouble}", healthy=False)
    if silence > (min(limit, TROUBLE_SECONDS) if link.trouble else limit):
        why = f"not heard from for {silence:.0f} s: {link.trouble}".removesuffix(": ")
        return Check(name, why, healthy=False)
    if not link.connected:
        return Check(name, f"connecting: {link.trouble}".removesuffix(": "))
    return Check(name, "connected")


def _queues(tx: Tx, services: Services) -> Queues:
    routes, now = services.adapters.keys(), services.clock.now()
    return {"inbox": inbox.waiting(tx, routes, now), "outbox": outbox.waiting(tx, routes, now)}


async def _require_writes(services: Services) -> None:
    """Only a write shows that trouble is over. Intake retries its own, which proves more than a
    small one here would: a damaged store, or a nearly full disk, may still take that."""
    db, now = services.db, services.clock.now()
    if db.trouble in {link.trouble for link in services.links.values()}:
        raise StoreError(db.trouble)
    if db.trouble:
        await db.write(counters.count_message, services.node, now, now)
