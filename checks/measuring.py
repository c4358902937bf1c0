"""What the measures of `checks/bench.py` share. Each yields (what, figure, whether it holds)."""

import asyncio
import contextlib
import time
from statistics import median

import psutil

from checks.load import FIRST_USER, NO_LIMITS, SENTENCE, Callers, staged
from tests.fakes.model import Reply
from tests.gateway.world import merged

MARKS = {True: "ok  ", False: "MISS", None: "    "}  # the last is for a figure without a target
END = "The end."
SHORT = Reply(pieces=["A short answer. ", END])


def streamed(text):
    """Return an answer of 100 deltas over two seconds, made from the start of a long text."""
    return Reply(pieces=[text[at : at + 12] for at in range(0, 99 * 12, 12)] + [END], gap=0.02)


STREAMED = streamed(SENTENCE * 27)


class Subject:
    """A running gateway, and the people who may write to it."""

    def __init__(self, world, chats):
        self.world, self.callers = world, Callers(world, chats)
        self.users = self.callers.users

    @property
    def process(self):
        return psutil.Process(self.world.processes[-1].pid)

    @property
    def cpu_seconds(self):
        return sum(self.process.cpu_times()[:2])

    @property
    def megabytes(self):
        return self.process.memory_info().rss / 2**20

    async def ask(self, user, text="hello", seconds=120):
        await self.callers.ask(user, text, END, seconds)

    async def latency(self, user):
        """Return the seconds from a message to its answer, with a model that takes no time."""
        self.world.model.replies(SHORT)
        began = time.monotonic()
        await self.ask(user)
        seconds = time.monotonic() - began
        await asyncio.sleep(0.04)  # stays inside the bot's budget of 30 a second
        return seconds

    async def burst(self, users, text="hello", reply=STREAMED):
        """Return the CPU seconds for a turn, when all these users ask at once."""
        self.world.model.replies(reply)
        before, patience = self.cpu_seconds, 120 + len(users) / 10
        await asyncio.gather(*(self.ask(user, text, patience) for user in users))
        return (self.cpu_seconds - before) / len(users)

    async def steadily(self, turns, text="hello", reply=SHORT):
        """Return the CPU seconds for a turn, when each user writes again once they are answered."""
        self.world.model.replies(reply)
        before = self.cpu_seconds
        await self.callers.repeat(lambda user: self.ask(user, text), turns)
        return (self.cpu_seconds - before) / turns

    async def restart(self):
        """Return the seconds from the start of the process to its first poll."""
        await self.world.kill()
        began = time.monotonic()
        await self.world.spawn()
        return time.monotonic() - began

    async def idle_share(self, seconds):
        """Return the part of a core that it takes while nobody writes."""
        before = self.cpu_seconds
        await asyncio.sleep(seconds)
        return (self.cpu_seconds - before) / seconds


@contextlib.asynccontextmanager
async def gateway(config=None, files=None, *, chats=200, paced=True, storage=None):
    """Yield a `sluice run` on the fake Telegram that has answered once, to an owner of its own.

    Unless it is `paced`, neither the platform's rates nor Sluice's limits hold it back.
    """
    async with staged("telegram", paced=paced) as world:
        subject, world.storage = Subject(world, chats), storage
        config = merged({} if paced else {"limits": NO_LIMITS}, config or {})
        await world.spawn(config, files, {"allowed_users": [FIRST_USER - 1, *subject.users]})
        await subject.latency(FIRST_USER - 1)
        yield subject


async def in_turns(measure, *subjects, rounds):
    """Return each subject's median. They alternate, so that the machine's moods touch all alike."""
    figures = [[await measure(it, number) for it in subjects] for number in range(rounds)]
    return [median(each) for each in zip(*figures, strict=True)]


def at_most(limit, what, seconds, base):
    figure = f"{seconds / base:.2f}× ({seconds * 1000:,.1f} ms against {base * 1000:,.1f} ms)"
    return what, figure, seconds / base <= limit


async def print_figures(figures):
    """Print each figure as it comes, and return how many missed their target."""
    missed = 0
    async for what, figure, holds in figures:
        print(f"{MARKS[holds]}  {what}: {figure}", flush=True)
        missed += holds is False
    return missed
