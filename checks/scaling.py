"""Measures turns a second and transactions per turn, and prints a table of docs/performance.md.

The model answers at once and the platform's rates are lifted, so only the gateway and its
database set the pace. They share this machine with each other and with the fakes.
"""

import argparse
import asyncio
import os
import platform
import statistics
import sys
import time

import psutil

from checks.load import NO_LIMITS, Callers, staged
from tests import postgres
from tests.fakes.chat import until
from tests.fakes.model import Reply

HEADINGS = (
    "Store", "Nodes", "Turns a second", "Busiest node's CPU share", "Transactions per turn",
    "Node CPU per turn", "Database CPU per turn",
)  # fmt: skip
ROUNDS = 3
# A byte for each transaction, counted the same way on both databases.
COUNTER = """
import os

from gateway.store.database import Tx

tally = os.open(os.path.join(os.environ["SLUICE_HOME"], "tally"), os.O_WRONLY | os.O_APPEND)
begin = Tx.__init__
Tx.__init__ = lambda tx: os.write(tally, b".") and begin(tx)
"""


def cpu_seconds(*pids):
    """With those of their children, running or ended."""
    roots = [psutil.Process(pid) for pid in pids]
    family = [it for root in roots for it in (root, *root.children())]
    return sum(sum(it.cpu_times()[:4]) for it in family)


async def measure(server, nodes, turns, chats):
    """Return a row of the table. Without a server, the store is SQLite."""
    async with staged("telegram") as world:
        callers = Callers(world, chats)
        world.storage = server and server.new_database()
        world.model.replies(Reply(pieces=["A short ", "answer."]))
        files = {"tools/counter.py": COUNTER, "tally": ""}
        world.configure({"limits": NO_LIMITS}, files, {"allowed_users": callers.users})
        pids = [(await world.launch()).pid for _ in range(nodes)]
        await until(lambda: world.log.count('"started"') == nodes and world.platform.connected, 60)

        async def speed():
            began = time.monotonic()
            await callers.repeat(lambda user: callers.ask(user, "hello", "answer."), turns)
            return turns / (time.monotonic() - began)

        def meters():
            database = cpu_seconds(server.pid) if server else 0
            return [(world.home / "tally").stat().st_size, database, *map(cpu_seconds, pids)]

        await speed()  # to warm up
        before = meters()
        speeds = [await speed() for _ in range(ROUNDS)]
        per_turn = [(b - a) / turns / ROUNDS for a, b in zip(before, meters(), strict=True)]
    transactions, database, *each = per_turn
    return (
        "PostgreSQL" if server else "SQLite",
        nodes,
        f"{statistics.median(speeds):.0f} ({min(speeds):.0f} to {max(speeds):.0f})",
        f"{max(each) / sum(each):.0%}",
        f"{transactions:.1f}",
        f"{sum(each) * 1000:.1f} ms",
        f"{database * 1000:.1f} ms" if server else "in the node's",
    )


def print_row(cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=1000, help="in each round")
    parser.add_argument("--chats", type=int, default=100)
    options = vars(parser.parse_args())
    if not postgres.programs():
        sys.exit(postgres.ABSENT)
    server, load = postgres.Server(durable=True), os.getloadavg()[0]
    print_row(HEADINGS)
    print("|---" * len(HEADINGS) + "|")
    for store, nodes in [(None, 1), (server, 1), (server, 2)]:
        print_row(asyncio.run(measure(store, nodes, **options)))
    print(
        f"\nMeasured on {os.cpu_count()} {platform.machine()} cores with Python "
        f"{platform.python_version()}. The load average beforehand was {load:.1f}."
    )


if __name__ == "__main__":
    main()
