"""What a search and its index cost among a million messages of 1,000 people, on both stores.

`python -m checks.search PEOPLE` runs it with fewer people, who each still have 1,000 messages.
"""

import asyncio
import itertools
import random
import sys
import time
from statistics import median, quantiles

from checks.load import FIRST_USER, NO_LIMITS, Callers, staged
from checks.measuring import print_figures
from gateway.store.database import marks
from gateway.store.opening import open_store
from tests.fakes.model import Reply
from tests.postgres import Server

MESSAGES_EACH, SITTING = 1000, 20
TURNS, SEARCHES = 200, 200
SYLLABLES = [first + second for first in "bdfgklmnprstvz" for second in "aeiou"]
WORDS = ["".join(it) for it in itertools.product(SYLLABLES, repeat=3)][::11]
ZIPF = [*itertools.accumulate(1 / rank for rank in range(10, len(WORDS) + 10))]


def sentence(chance, words):
    """Made-up words with the frequencies of real ones, each after a stop word."""
    return "the " + " and ".join(chance.choices(WORDS, cum_weights=ZIPF, k=words))


def add_person(tx, user):
    """Store two months of talk, none of it indexed, as in a store of the first release."""
    chance, now, name = random.Random(user), time.time(), str(user)
    place = {"route": "telegram", "chat": name, "thread": "", "member": name, "private": 1}
    tx.insert("sessions", id=name, conversation=name, served=now, **place)
    rows = [
        (
            *(name, f"{user}-{n // 2}", ("user", "assistant")[n % 2]),
            sentence(chance, chance.randint(4, 20)) + chance.choice("..?"),
            now - (MESSAGES_EACH - n) // SITTING * 100_000 - user * 97 % 90_000 + n % SITTING,
        )
        for n in range(MESSAGES_EACH)
    ]
    values = ", ".join([f"({marks(rows[0])}, '{{{{}}}}', 0, 1)"] * len(rows))
    columns = "session, turn, role, text, at, rest, live, original"
    tx.execute(f"INSERT INTO messages ({columns}) VALUES {values}", *itertools.chain(*rows))


def script(ask):
    if ask.after_tool or ask.last_user == "hello":
        return Reply("Done.")
    return Reply(calls=[("memory", {"action": "search", "text": ask.last_user})])


async def turns(callers, users):
    """Return the seconds of plain turns, with pauses in which indexing starts again."""
    taken = []
    for number, user in zip(range(TURNS), itertools.cycle(users)):
        if number % 4 == 0:
            await asyncio.sleep(1.2)
        began = time.monotonic()
        await callers.ask(user, "hello", "Done")
        taken.append(time.monotonic() - began)
    return taken


async def searches(world, callers, db, users):
    """Return the seconds of one call of the tool for each user, as the gateway recorded them."""
    chance, taken = random.Random(0), []
    for user in users:
        await callers.ask(user, f"When did I see {sentence(chance, 5)}?", "Done")
        result = world.model.asks[-1].messages[-1]["content"]
        if not result.startswith('{"found":[{'):
            raise AssertionError(f"a search found nothing: {result}")
        sql = "SELECT seconds FROM messages WHERE session = ? AND live = 1 AND role = 'tool'"
        taken.append(
            await db.read(lambda tx, it=user, sql=sql: tx.rows(sql, str(it))[-1]["seconds"])
        )
    return taken


def count_passages(tx):
    return tx.value("SELECT coalesce(sum(passages), 0) FROM search_sources")


async def on_store(store, url, people):
    async with staged("telegram") as world, open_store(world.home, url) as db:
        users = range(FIRST_USER, FIRST_USER + people)
        for user in users:
            await db.write(add_person, user)
        await db.write(lambda tx: url and tx.execute("ANALYZE messages, sessions"))
        world.storage, world.model.script = url, script
        callers = Callers(world, people + TURNS)
        newcomers = callers.users[people:]
        await world.spawn({"limits": NO_LIMITS}, platform={"allowed_users": callers.users})
        began = time.monotonic()
        cold = median((await searches(world, callers, db, users[-6:]))[1:])
        while await db.read(count_passages) < 7 * MESSAGES_EACH:  # noqa: ASYNC110
            await asyncio.sleep(0.1)
        busy = await turns(callers, newcomers)
        overlapped = await db.read(count_passages) < people * MESSAGES_EACH
        while await db.read(count_passages) < people * MESSAGES_EACH:  # noqa: ASYNC110
            await asyncio.sleep(1)
        seconds = time.monotonic() - began
        idle = await turns(callers, newcomers)
        asking = itertools.islice(itertools.cycle(users), SEARCHES)
        warm = await searches(world, callers, db, asking)
    yield f"{store}: a search, 95th percentile", spread(warm), slowest(warm) < 0.05
    yield f"{store}: a first search, before indexing", f"{cold * 1000:.0f} ms", cold < 1
    yield (
        f"{store}: a turn during the {seconds:.0f} s of indexing, 95th percentile",
        f"{spread(busy)} against {spread(idle)}",
        overlapped and slowest(busy) - slowest(idle) < 0.02,
    )


def slowest(times):
    return quantiles(times, n=20)[-1]


def spread(times):
    return f"{slowest(times) * 1000:.0f} ms (median {median(times) * 1000:.0f} ms)"


async def search(people=1000):
    async for figure in on_store("SQLite", None, people):
        yield figure
    server = await asyncio.to_thread(Server, durable=True)
    async for figure in on_store("PostgreSQL", server.new_database(), people):
        yield figure


if __name__ == "__main__":
    asyncio.run(print_figures(search(int(sys.argv[1]))))
