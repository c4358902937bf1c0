"""How long each page of the console takes among a million messages, on both stores.

The messages are those of `checks.search`, from 1,000 people over two months. Each turn also gets a
gate's verdict and a place in the ledger. `python -m checks.console PEOPLE` runs it with fewer.
"""

import asyncio
import secrets
import socket
import sys
import time
from statistics import median

import aiohttp

from checks.load import FIRST_USER, staged
from checks.measuring import print_figures
from checks.search import WORDS, add_person
from gateway.store import ledger
from gateway.store.opening import open_store
from tests.postgres import Server

TARGET, TIMES = 0.2, 5
ONE = f"telegram:{FIRST_USER}"
# What a turn leaves beside its messages. One in 50 is objected to, and one in 200 fails.
RECORDS = [
    """INSERT INTO turns (id, session, conversation, kind, sender, inbound, outcome, model,
        input_tokens, output_tokens, at, seconds)
    SELECT turn, session, session, 'message', session,
        '{{"id":"1","at":0,"place":{{"chat":"1"}},"sender":"' || session || '","text":"' || text
        || '","sender_name":"Person ' || session || '"}}',
        CASE WHEN id % 400 < 2 THEN 'failed' ELSE 'answered' END, 'model', 900, 90, at, id % 7
    FROM messages WHERE role = 'user' ORDER BY at""",
    """INSERT INTO audit (conversation, turn, platform, hook, stage, surface, verdict, applied,
        seconds, detail, before_text, after_text, at)
    SELECT session, turn, 'telegram', CASE WHEN id % 9998 < 2 THEN 'rare' ELSE 'policy' END, 'gate',
        'final', CASE WHEN id % 100 < 2 THEN 'block' ELSE 'pass' END, CASE WHEN id % 300 < 2
        THEN 0 ELSE 1 END, 0.001, '', '', '', at
    FROM messages WHERE role = 'assistant' ORDER BY at""",
    """INSERT INTO transcript
    SELECT 'line' || id, session, turn, session, 'final', text, at, id, 'telegram:' || session, '',
        CASE WHEN id % 2000 < 2 THEN 'undelivered' ELSE '' END, ''
    FROM messages WHERE role = 'assistant' AND id % 10 < 2 ORDER BY at""",
    """INSERT INTO speakers
    SELECT id || ':' || id, id, id, 'telegram:' || id, 'Person ' || id, served FROM sessions""",
]


def add_spending(tx):
    """Record one entry for each sitting, since pages read only the sums, whose rows are the same.

    They go in by time, as a gateway writes them, which keeps a period's rows together on disk.
    """
    spent = ledger.Spent(10, 9000, 900, cost=10**7)
    sittings = "SELECT session, min(at) AS at FROM messages GROUP BY session, (id - 1) / 20"
    for number, it in enumerate(tx.rows(f"{sittings} ORDER BY 2")):
        person = f"telegram:{it['session']}"
        entry = ledger.LedgerEntry(str(number), it["at"], "model", spent)
        ledger.record(tx, ledger.Payer(person, person, True, it["session"]), [entry])


def pages():
    """Yield each page's name and the calls that it makes, which are timed one after the other."""
    long_ago = int(time.time() - 40 * 86_400)
    for period in ("hour", "day", "week"):
        yield "Overview", [f"overview?period={period}"]
    for search in (
        *("", f"before={long_ago}", f"since={long_ago}&until={long_ago + 86_400}", f"person={ONE}"),
        *(f"verdict={it}" for it in ("pass", "objected", "block", "would_block", "error")),
        *(f"outcome={it}" for it in ("answered", "unanswered", "undelivered", "failed", "empty")),
        *("hook=policy", "hook=rare", "hook=policy&verdict=block&outcome=failed"),
        *("platform=telegram", "platform=discord"),
        f"verdict=pass&since={long_ago}&before={long_ago - 200_000}",  # past the last match
    ):
        yield "Conversations", ["filters", f"turns?{search}"]
    for words in (WORDS[0], WORDS[-1], "nowhere", "person 1000"):
        yield "A search", ["filters", f"people?words={words}&limit=5", f"turns?words={words}"]
    for place in (f"person={ONE}", f"person={ONE}&after=1", f"turn={FIRST_USER}-250"):
        yield "A transcript", [f"transcript?{place}", f"turn?id={FIRST_USER}-250"]
    for by in ("person", "chat", "model", "day"):
        yield "Cost", [f"cost?by={by}&period=year"]
    for name in ("people", "reviews", "manage", "playground"):
        yield name.title(), [name]


async def timed(http, calls):
    began = time.monotonic()
    for call in ("status", *calls):
        async with http.get(f"/console/api/{call}", raise_for_status=True) as response:
            await response.read()
    return time.monotonic() - began


async def fill(db, people):
    for user in range(FIRST_USER, FIRST_USER + people):
        await db.write(add_person, user)
    await db.write(add_spending)
    for sql in RECORDS:
        await db.write(lambda tx, sql=sql: tx.execute(sql))


async def on_store(store, url, people):
    async with staged("telegram") as world:
        async with open_store(world.home, url) as db:
            await fill(db, people)
        if url:  # as autovacuum would have by now
            import psycopg

            async with await psycopg.AsyncConnection.connect(url, autocommit=True) as connection:
                await connection.execute("VACUUM ANALYZE")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port, token = probe.getsockname()[1], secrets.token_hex(16)
        world.storage = url
        settings = {"http": {"port": port, "console_token": token}, "storage": {"audit_days": 90}}
        await world.spawn(settings)
        jar, slowest = aiohttp.CookieJar(unsafe=True), {}
        async with aiohttp.ClientSession(f"http://127.0.0.1:{port}", cookie_jar=jar) as http:
            (await http.get(f"/console/?token={token}")).release()
            for name, calls in pages():
                seconds = median([await timed(http, calls) for _ in range(TIMES)])
                slowest[name] = max(slowest.get(name, ()), (seconds, calls[-1]))
    for name, (seconds, call) in slowest.items():
        yield (
            f"{store}: {name}, at its slowest",
            f"{seconds * 1000:.0f} ms ({call})",
            seconds < TARGET,
        )


async def console(people=1000):
    async for figure in on_store("SQLite", None, people):
        yield figure
    server = await asyncio.to_thread(Server)
    async for figure in on_store("PostgreSQL", server.new_database(), people):
        yield figure


if __name__ == "__main__":
    asyncio.run(print_figures(console(int(sys.argv[1]))))
