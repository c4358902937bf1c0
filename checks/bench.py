"""How cost grows with load, history, length and hooks: `python -m checks.bench [NAME...]`.

Each gateway is a real `sluice run` on the fake Telegram, with default settings unless its measure
says otherwise. The exit status is 1 if a figure misses its target.
"""

import asyncio
import contextlib
import sqlite3
import sys
import time

from adapters.discord import render as discord
from adapters.telegram import render as telegram
from checks.console import console
from checks.crowds import chats, parked
from checks.everything_on import everything
from checks.load import SECTION, SENTENCE
from checks.long_conversation import conversation
from checks.measuring import at_most, gateway, in_turns, print_figures
from checks.on_postgres import stores
from checks.own_column import column
from checks.search import search
from checks.stalls import stalls
from gateway.cli.running import tune_collector
from hooks.outcome import Origin
from hooks.pipeline import Pipeline

GATE = "class Gate:\n    def check(self, response, context):\n        return True\n"


async def median_latencies(*subjects):
    return await in_turns(lambda it, number: it.latency(it.users[number]), *subjects, rounds=150)


def fill(path, sessions=10_000, turns=50):
    """Two messages a turn, so a million in all, none old enough to be pruned."""
    now, text = time.time(), SENTENCE * 4
    with contextlib.closing(sqlite3.connect(path)) as db, db:
        db.executemany(
            "INSERT INTO sessions VALUES (?, 'telegram', ?, '', ?, 1, ?, NULL, NULL, ?)",
            ((f"s{n}", f"u{n}", f"u{n}", f"c{n}", now) for n in range(sessions)),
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


async def history():
    async with gateway() as empty, gateway() as full:
        await full.world.kill()
        await asyncio.to_thread(fill, full.world.home / "sluice.db")
        bare, laden = await in_turns(lambda it, _: it.restart(), empty, full, rounds=9)
        yield at_most(1.2, "Start-up, a million messages against none", laden, bare)
        bare, laden = await median_latencies(empty, full)
        yield at_most(1.2, "A turn, a million messages against none", laden, bare)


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
    yield at_most(1.1, "CPU for a kilobyte, a 200 KB answer against 20 KB", long, short)


async def gates():
    """It compares wall times, so it needs a quiet machine.

    On a busy one a turn mostly waits for a core, and two like gateways can differ by 2 ms.
    """
    names = [f"gate{number}" for number in range(10)]
    config = {"agent": {"post_response_hooks": [{"module": name} for name in names]}}
    async with (
        gateway() as bare,
        gateway(config, {f"hooks/{it}.py": GATE for it in names}) as gated,
    ):
        without, with_gates = await median_latencies(bare, gated)
    added = (with_gates - without) * 1000
    figure = f"{added:.2f} ms ({with_gates * 1000:.1f} ms against {without * 1000:.1f} ms)"
    yield "Time that ten trivial gates add to a turn", figure, added < 2


async def idle():
    async with gateway() as subject:
        share = await subject.idle_share(30)
    yield "CPU while idle", f"{share:.2%} of a core", share < 0.005


MEASURES = (
    column, everything, conversation, stores, chats, parked, history, length, gates, idle, stalls,
    search, console,
)  # fmt: skip


async def main(names):
    measures = {it.__name__: it for it in MEASURES}
    if unknown := set(names) - set(measures):
        sys.exit(f"no measure named {unknown.pop()}; there are {', '.join(measures)}")
    missed = 0
    for name in names or measures:
        missed += await print_figures(measures[name]())
    return bool(missed)


if __name__ == "__main__":
    sys.exit(asyncio.run(main(sys.argv[1:])))
