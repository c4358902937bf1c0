"""`sluice doctor --live`, which has each bot show its owner all that it can do.

A running gateway is asked to do that. Without one, this process listens and delivers in its place
and handles no work, so a user's message waits in the inbox as it would after a crash.
"""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable

from adapters.types import Finding
from gateway import app
from gateway.cli.doctor.examining import error, ok
from gateway.config.platforms import connected_bots
from gateway.config.settings import Config
from gateway.runtime import home
from gateway.runtime.waking import wake_gateway
from gateway.store import inbox, leases, live_checks
from gateway.store.database import Database, Tx
from gateway.store.opening import open_store
from gateway.store.sessions import parse_address
from gateway.work import access

SECONDS = 50.0  # until the press is given up, which leaves time to start and stop within a minute
LAST_WORD_SECONDS, POLL_SECONDS = 4, 0.1
RESTART = "Restart the gateway, and look for this platform in its log."


async def check_live(config: Config, until: float, show: Callable[[Finding], None]) -> bool:
    """Check every connected bot at once, show each finding as it comes, and tell if all is well."""
    bots = connected_bots(config.settings.platforms)
    if not bots:
        show(error("No bot is connected", "Run `sluice setup`."))
        return False
    well = True
    home.prepare(config.home)

    async def check(db: Database, name: str) -> None:
        nonlocal well
        async for found in _findings(config, db, name, until):
            show(Finding(found.level, f"{name.title()}: {found.what}", found.fix))
            well &= found.level != "error"

    async with contextlib.AsyncExitStack() as stack:
        db = await stack.enter_async_context(open_store(config.home, config.settings.storage.url))
        # On SQLite a gateway that was killed leaves its lease, and only the seat tells.
        free = [it for it in bots if not (db.shared and await db.write(leases.is_held, it))]
        stands_in = False
        with contextlib.suppress(home.SeatTaken):
            if free:
                db = (await stack.enter_async_context(app.relay(config, free))).services.db
                stands_in = True
        await asyncio.gather(*(check(db, name) for name in bots))
        if stands_in and (waiting := (await db.write(inbox.backlog, free, time.time()))[0]):
            what = f"Messages that wait in the store for `sluice run` to answer them: {waiting:,}"
            show(ok(what))
    return well


async def _findings(
    config: Config, db: Database, name: str, until: float
) -> AsyncIterator[Finding]:
    if not (owner := await db.write(_first_owner, name, config)):
        yield error("The bot has no owner to write to", f"Run `sluice setup {name}`.")
        return
    if not await db.write(leases.is_held, name):
        yield error("The gateway does not serve this platform", RESTART)
        return
    check_id, told = await db.write(live_checks.ask, name, owner, until), 0
    try:
        wake_gateway(config.home)
        while time.time() < until + LAST_WORD_SECONDS:
            if check := await db.write(live_checks.get, check_id):
                for finding in check.findings[told:]:
                    yield finding
                if check.state == "done":
                    return
                told = len(check.findings)
            await asyncio.sleep(POLL_SECONDS)
        what = "The check did not finish in time" if told else "The gateway did not begin the check"
        yield error(what, RESTART)
    finally:
        await db.write(live_checks.remove, check_id)


def _first_owner(tx: Tx, name: str, config: Config) -> str:
    owners = map(parse_address, access.owners(tx, config.settings))
    return next((it.id for it in owners if it.platform == name), "")
