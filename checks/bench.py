"""How cost grows with load, history, length and hooks: `python -m checks.bench [NAME...]`.

Each gateway is a real `sluice run` on the fake Telegram, with default settings, except those of
`checks/stalls.py`. The exit status is 1 if a figure misses its target.
"""

import asyncio
import contextlib
import sqlite3
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import psutil

from adapters.render import discord, telegram
from checks.console import console
from checks.load import SECTION, SENTENCE
from checks.search import search
from checks.stalls import stalls
from gateway.cli.running import tune_collector
from hooks.outcome import Origin
from hooks.pipeline import Pipeline
from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.fakes.server import serving
from tests.gateway.world import World

USERS = range(10_000, 13_000)
GATE = "class Gate:\n    def check(self, response, context):\n        return True\n"


@contextlib.asynccontextmanager
async def gateway(config=None, files=None):
    with tempfile.TemporaryDirectory() as home:
        world = World(Path(home), ["telegram"])
        async with serving(world.platform, world.model) as world.url:
            try:
                await world.spawn(config, files, {"allowed_users": list(USERS)})
                await turn(world, USERS[-1])
                yield world
            finally:
                await world.close()


def cpu_seconds(world):
    return sum(psutil.Process(world.processes[-1].pid).cpu_times()[:2])


async def turn(world, user):
    """Seconds from a message to its answer, with a model that takes no time."""
    known, began = len(world.platform.requests), time.monotonic()
    await world.say("hello", user)
    sent = await until(lambda: [it for it in world.platform.requests[known:] if it.kind == "send"])
    await asyncio.sleep(0.04)  # stays inside the bot's budget of 30 a second
    return sent[0].at - began


async def median_turns(*worlds, count=150):
    """Taken in alternation, so that the machine's moods touch all alike."""
    rounds = [[await turn(world, user) for world in worlds] for user in USERS[:count]]
    return [median(times) for times in zip(*rounds, strict=True)]


async def burst(chats):
    """CPU seconds for a turn, when every chat asks at once for a 2 s answer of 100 deltas."""
    async with gateway() as world:
        pieces = [SENTENCE[:12]] * 99 + ["The end."]
        world.model.replies(Reply(pieces=pieces, gap=0.02))
        before, waiting = cpu_seconds(world), list(USERS[:chats])
        for user in waiting:
            await world.say("hello", user)
        for user in waiting:
            await until(lambda user=user: "The end." in world.chat(user).text, 120)
        return (cpu_seconds(world) - before) / chats


async def chats():
    few, many = await burst(100), await burst(1000)
    yield "CPU for a turn, 1,000 chats against 100", ratio(many, few), many / few <= 1.5


def fill(path, sessions=10_000, turns=50):
    """Two messages a turn, so a million in all, none old enough to be pruned."""
    now, text = time.time(), SENTENCE * 4
    with contextlib.closing(sqlite3.connect(path)) as db, db:
        db.executemany(
            "INSERT INTO sessions VALUES (?, 'telegram', ?, '', ?, 1, ?, NULL, NULL, ?)",
            ((f"s{n}", str(n), str(n), f"c{n}", now) for n in range(sessions)),
        )
        past = [(f"t{t}-{n}", f"s{n}") for t in range(turns) for n in range(sessions)]
        db.executemany(
            "INSERT INTO turns (id, session, conversation, kind, sender, inbound, outcome, model,"
            " input_tokens, output_tokens, at, seconds)"
            " VALUES (?, ?, '', 'message', '', '{}', 'answered', '', 9, 9, ?, 1)",
            ((*ids, now) for ids in past),
        )
        db.executemany(
            "INSERT INTO messages (turn, session, role, text, rest, live, original, at)"
            " VALUES (?, ?, ?, ?, '{}', 1, 1, ?)",
            ((*ids, role, text, now) for ids in past for role in ("user", "assistant")),
        )


async def restart(world):
    await world.kill()
    began = time.monotonic()
    await world.spawn()
    return time.monotonic() - began


async def history():
    async with gateway() as empty, gateway() as full:
        await full.kill()
        await asyncio.to_thread(fill, full.home / "sluice.db")
        starts = [(await restart(empty), await restart(full)) for _ in range(9)]
        bare, laden = map(median, zip(*starts, strict=True))
        yield "Start-up, a million messages against none", ratio(laden, bare), laden / bare <= 1.2
        bare, laden = await median_turns(empty, full)
        yield "A turn, a million messages against none", ratio(laden, bare), laden / bare <= 1.2


async def per_kilobyte(size):
    text = (SECTION * (size // len(SECTION) + 1))[:size]
    pipeline, origin, began = Pipeline(), Origin(live="edit"), time.process_time()
    stream = pipeline.stream(origin)
    for start in range(0, size, 12):
        await stream.feed(text[start : start + 12])
    shown = (await pipeline.clear(text, "final", origin)).shown.text
    if not (telegram.render(shown) and discord.render(shown)):
        raise AssertionError("nothing was rendered")
    return (time.process_time() - began) / size * 1000


async def length():
    tune_collector()  # as `sluice run` does
    runs = [(await per_kilobyte(20_000), await per_kilobyte(200_000)) for _ in range(5)]
    short, long = map(min, zip(*runs, strict=True))
    # A tenth is this method's noise, and quadratic work would show as ten times.
    yield (
        "CPU for a kilobyte, a 200 KB answer against 20 KB",
        ratio(long, short),
        long / short <= 1.1,
    )


async def gates():
    names = [f"gate{number}" for number in range(10)]
    config = {"agent": {"post_response_hooks": [{"module": name} for name in names]}}
    async with (
        gateway() as bare,
        gateway(config, {f"hooks/{it}.py": GATE for it in names}) as gated,
    ):
        without, with_gates = await median_turns(bare, gated)
    added = (with_gates - without) * 1000
    yield "Time that ten trivial gates add to a turn", f"{added:.2f} ms", added < 2


async def idle(seconds=30):
    async with gateway() as world:
        before = cpu_seconds(world)
        await asyncio.sleep(seconds)
        share = (cpu_seconds(world) - before) / seconds * 100
    yield "CPU while idle", f"{share:.2f}% of a core", share < 0.5


def ratio(figure, base):
    return f"{figure / base:.2f}× ({figure * 1000:.3g} ms against {base * 1000:.3g} ms)"


async def main(names):
    every = chats, history, length, gates, idle, stalls, search, console
    measures = {it.__name__: it for it in every}
    if unknown := set(names) - set(measures):
        sys.exit(f"no measure named {unknown.pop()}; there are {', '.join(measures)}")
    missed = 0
    for name in names or measures:
        async for what, figure, holds in measures[name]():
            print(f"{'ok  ' if holds else 'MISS'}  {what}: {figure}", flush=True)
            missed += not holds
    return bool(missed)


if __name__ == "__main__":
    sys.exit(asyncio.run(main(sys.argv[1:])))
