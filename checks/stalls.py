"""The longest stall of the event loop, and the peak memory, for the largest inputs.

Each case has a `sluice run` of its own, with every filter on and a gate that reads `visible_text`.
`python -m checks.bench stalls` runs them all. It reads the peak from /proc, so it needs Linux.
"""

import asyncio
import io
import json
import random
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple, get_args

from checks.load import NO_LIMITS, SECTION, staged
from hooks.settings import PiiKind
from tests import postgres
from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.gateway.chatting import blocking, calling, last_result
from tests.gateway.world import merged

MAX_STALL_SECONDS = 0.1
MAX_PEAK_BYTES = 150 * 2**20
PATIENCE_SECONDS = 600


def log_of(size):
    """A server's log of about `size` bytes, with an address to redact in every hundredth line."""
    line = "[2026-03-01 12:00:{:02}] [INFO] [worker_{}] request {:07} {}\n"
    lines = (
        line.format(n % 60, n % 8, n, "done" if n % 100 else "from ann@example.org")
        for n in range(size // len(line.format(0, 0, 0, "done")))
    )
    return "".join(lines)


def photo(seed):
    """Twelve megapixels of coarse noise, which take about as many bytes as a phone's photo."""
    from PIL import Image

    noise = Image.frombytes("RGB", (1000, 750), random.Random(seed).randbytes(1000 * 750 * 3))
    noise.resize((4000, 3000)).save(file := io.BytesIO(), "jpeg")
    return file.getvalue()


async def exchange(world, **how):
    """Send a message, and wait for the answer that ends in "Over."."""
    chat = world.chat()
    before = sum(text.endswith("Over.") for text in chat.texts)
    await world.say("please", **how)
    await until(lambda: sum(it.endswith("Over.") for it in chat.texts) > before, PATIENCE_SECONDS)


async def send_log(world, size=15 * 10**6):
    log = log_of(size)
    world.write({"workspace/app.log": log})
    calling(world, "send_file", path="app.log")
    await exchange(world)
    [(_, sent)] = [it.file for it in world.chat().messages.values() if it.file]
    if b"ann@" in sent or sent.count(b"\n") != log.count("\n"):
        raise AssertionError("the log did not arrive whole and redacted")


async def long_answer(world, delta=500):
    text = SECTION * (10**6 // len(SECTION))
    pieces = [text[start : start + delta] for start in range(0, len(text), delta)]
    world.model.replies(Reply(pieces=[*pieces, "Over."]))
    await exchange(world)
    if world.chat().text.count("Pear") != text.count("Pear"):
        raise AssertionError("the answer did not arrive whole")


async def attachment(world):
    world.model.replies("Over.")
    await exchange(world, file=("app.log", "text/plain", log_of(19 * 10**6).encode()))
    if "request 0000001" not in json.dumps(world.model.asks[-1].body):
        raise AssertionError("the model did not get the file")


async def read_and_search(world):
    world.write({"workspace/app.log": log_of(20 * 10**6)})
    calls = [("read_file", {"path": "app.log"}), ("search_files", {"text": "request 0300000"})]
    world.model.replies(Reply(calls=calls), "Over.")
    await exchange(world)
    if "app.log:300001" not in last_result(world):
        raise AssertionError("the search did not find the line")


async def photos(world):
    world.model.replies("Over.")
    for seed in range(30):
        await exchange(world, file=("photo.jpg", "image/jpeg", photo(seed)))
        if "data:image/" not in json.dumps(world.model.asks.pop().body):
            raise AssertionError("the model did not get the photo")


class Case(NamedTuple):
    what: str
    run: Callable
    platform: str = "telegram"
    on_postgres: bool = False
    paced: bool = True  # lifting the rates imports both platforms' libraries, which takes memory


CASES = [
    Case("a 15 MB log sent", send_log),
    Case("a 15 MB log sent, on PostgreSQL", send_log, on_postgres=True),
    Case("a 10 MB log sent on Discord", partial(send_log, size=10 * 10**6), "discord"),
    Case("a 1 MB answer", long_answer, paced=False),
    Case("a 1 MB answer on Discord", long_answer, "discord", paced=False),
    Case("a 1 MB answer in one delta", partial(long_answer, delta=10**6), paced=False),
    Case("a 19 MB log received", attachment),
    Case("a 20 MB log read and searched", read_and_search),
    Case("30 photos of 12 megapixels received", photos),
]


async def read_probe(world):
    calling(world, "measure")
    await exchange(world)
    return json.loads(last_result(world))


async def measure(case):
    config, files = blocking("bluebird")
    filters = {"pii": list(get_args(PiiKind)), "patterns": [r"(?i)password: \S{1,40}"]}
    files["tools/probe.py"] = Path(__file__).with_name("stall_probe.py").read_text()
    async with staged(case.platform, paced=case.paced) as world:
        if case.on_postgres:
            world.storage = (await asyncio.to_thread(postgres.fresh)).url
        await world.spawn(merged(config, {"filters": filters, "limits": NO_LIMITS}), files)
        await read_probe(world)
        await case.run(world)
        return await read_probe(world)


async def stalls():
    for case in CASES:
        what = case.what
        if case.on_postgres and not postgres.programs():
            print(f"skip  {what}: PostgreSQL is not installed", flush=True)
            continue
        found = await measure(case)
        holds = found["seconds"] <= MAX_STALL_SECONDS
        stall = f"{found['seconds'] * 1000:.0f} ms"
        if not holds:
            stall += f" ({found['cpu_seconds'] * 1000:.0f} ms of CPU, at {found['where']})"
        yield f"Longest stall, {what}", stall, holds
        peak = found["peak_bytes"]
        yield f"Peak memory, {what}", f"{peak / 2**20:.0f} MB", peak <= MAX_PEAK_BYTES
