"""Shows that memory, tasks, threads and sockets level off over a long run of turns.

Each turn calls a tool that returns 50 KB, and is followed by /new. The background indexer runs
every 10 s, so that all of the run includes it, however quick the machine is.
"""

import argparse
import asyncio
import json
import statistics
import sys
import time

import psutil

from checks.load import NO_LIMITS, Callers, staged
from tests.fakes.model import Reply

SAMPLES = 20
# How far the last quarter's median may lie above the second's. The first is the warm-up.
SLACK = {"memory MB": 5, "tasks": 5, "threads": 4, "sockets": 20}
TOOLS = """
import asyncio
import json
import os

from agent.tools import registry
from gateway.search import background

background.EVERY_SECONDS = 10


async def census(args, **_):
    return json.dumps({"tasks": len(asyncio.all_tasks())})


registry.register(
    "document", "soak", {"description": "Read."},
    lambda args, **_: json.dumps({"text": os.urandom(25_000).hex(" ", 100)}),
)
registry.register("census", "soak", {"description": "Count."}, census, is_async=True)
"""


def respond(ask):
    if not ask.after_tool:
        return Reply(calls=[("census" if ask.last_user == "count" else "document", {})])
    return Reply(pieces=["That is ", "read."])


async def all_at_once(world, exchange, users):
    """Have the busiest moment first, since the memory and sockets that it takes are kept."""
    everyone = asyncio.Barrier(len(users))

    async def respond_together(ask):
        await everyone.wait()
        return respond(ask)

    world.model.script = respond_together
    await asyncio.gather(*map(exchange, users))
    world.model.script = respond


async def sample(world, callers, process):
    await asyncio.sleep(1)  # for the last deliveries to end
    await callers.ask(callers.users[0], "count", "That is read.")
    return {
        "memory MB": round(process.memory_info().rss / 2**20, 1),
        "tasks": json.loads(world.model.asks[-1].messages[-1]["content"])["tasks"],
        "threads": process.num_threads(),
        "sockets": len(process.net_connections("all")),
    }


async def soak(turns, chats):
    """Return the samples."""
    async with staged("telegram", "discord") as world:
        callers, samples, began = Callers(world, chats), [], time.monotonic()
        limits = NO_LIMITS | {"concurrent_turns": chats}
        running = await world.spawn(
            {"limits": limits}, {"tools/soak.py": TOOLS}, {"allowed_users": callers.users}
        )

        async def exchange(user):
            await callers.ask(user, "read it", "That is read.")
            await callers.ask(user, "/new", "new conversation")

        await all_at_once(world, exchange, callers.users)
        print(*(f"{name:>10}" for name in ("turns", "seconds", *SLACK)))
        for number in range(1, SAMPLES + 1):
            await callers.repeat(exchange, turns // SAMPLES)
            samples.append(await sample(world, callers, psutil.Process(running.pid)))
            row = number * (turns // SAMPLES), int(time.monotonic() - began), *samples[-1].values()
            print(*(f"{cell:>10}" for cell in row), flush=True)
        return samples


def growth(samples):
    quarter = len(samples) // 4

    def median(name, part):
        return statistics.median(it[name] for it in part)

    early, late = samples[quarter : 2 * quarter], samples[-quarter:]
    return {name: median(name, late) - median(name, early) for name in SLACK}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=20_000)
    parser.add_argument("--chats", type=int, default=200)
    grown = growth(asyncio.run(soak(**vars(parser.parse_args()))))
    for name, amount in grown.items():
        verdict = "level" if amount <= SLACK[name] else "GROWING"
        print(f"{name}: {amount:+.1f} from the second quarter to the last, {verdict}")
    return any(amount > SLACK[name] for name, amount in grown.items())


if __name__ == "__main__":
    sys.exit(main())
