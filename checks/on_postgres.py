"""What PostgreSQL costs a node, directly and through PgBouncer, and whether commits queue up."""

import asyncio

from checks.measuring import at_most, gateway, in_turns
from tests import postgres

CHATS, TURNS, ROUNDS = 100, 500, 5
MAX_LOCK_WAITS = 0.01  # a turn


async def stores():
    if not (postgres.programs() and postgres.pgbouncer()):
        print("skip  PostgreSQL: it or PgBouncer is not installed", flush=True)
        return
    server = await asyncio.to_thread(postgres.Server, durable=True)
    with postgres.pooled(server.new_database()) as through_pooler:
        async with (
            gateway(chats=CHATS, paced=False) as sqlite,
            gateway(chats=CHATS, paced=False, storage=server.new_database()) as direct,
            gateway(chats=CHATS, paced=False, storage=through_pooler) as pooled,
        ):
            base, *figures = await in_turns(
                lambda it, _: it.steadily(TURNS), sqlite, direct, pooled, rounds=ROUNDS
            )
    for name, seconds in zip(("PostgreSQL", "PgBouncer"), figures, strict=True):
        yield at_most(2, f"A node's CPU for a turn, {name} against SQLite", seconds, base)

    logging = "?options=-clog_lock_waits%3Don%20-cdeadlock_timeout%3D1"  # each wait of over 1 ms
    async with gateway(chats=CHATS, paced=False, storage=server.new_database() + logging) as it:
        await it.steadily(TURNS * 2)
    waits = server.log.count('in relation "ledger_sums"')
    holds = waits <= TURNS * 2 * MAX_LOCK_WAITS
    yield "Commits that waited for a token counter", f"{waits} in {TURNS * 2:,} turns", holds
    server.remove()
