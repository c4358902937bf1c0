"""What PostgreSQL costs a node, directly and through PgBouncer, and whether commits queue up."""

import asyncio

from checks.measuring import at_most, gateway, in_turns
from tests import postgres
from tests.fakes.chat import until

CHATS, TURNS, ROUNDS = 100, 500, 5
MAX_LOCK_WAITS = 0.01  # a turn
COUNTER_WAIT = 'in relation "ledger_sums"'  # in the server's log


async def make_a_commit_wait(subject, server, url):
    """Lock the counters during a turn, to prove that the log would have shown a wait."""
    import psycopg

    before = server.log.count(COUNTER_WAIT)
    with psycopg.connect(url) as connection:
        connection.execute("UPDATE ledger_sums SET calls = calls")
        turns = asyncio.create_task(subject.steadily(CHATS))
        await until(lambda: server.log.count(COUNTER_WAIT) > before)
    await turns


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
    url = server.new_database() + logging
    async with gateway(chats=CHATS, paced=False, storage=url) as it:
        await it.steadily(TURNS * 2)
        waits = server.log.count(COUNTER_WAIT)
        await make_a_commit_wait(it, server, url)
    holds = waits <= TURNS * 2 * MAX_LOCK_WAITS
    yield "Commits that waited for a token counter", f"{waits} in {TURNS * 2:,} turns", holds
    server.remove()
