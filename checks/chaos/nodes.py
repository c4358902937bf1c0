"""Starts the gateway's nodes, and kills them, freezes them and takes their database away."""

import asyncio
import contextlib
import random
import re
import signal
from itertools import cycle

from checks.chaos.script import tool_runs
from gateway.runtime.leases import LEASE_SECONDS
from gateway.store.database import StoreError
from gateway.store.opening import open_store
from tests.fakes.chat import until

MOMENTS = ("tool", "send", "model", "any", "any", "any", "any", "start")
STARTED = re.compile(r"^(?=.*\bstarted\b).*\bnode\W+([\w.-]+)", re.M)
SERVING = re.compile(r"^(?=.*serving HTTP).*\bport\W+(\d+)", re.M)
PATIENCE = 120


class Nodes:
    def __init__(self, plan, world, server, report, happened):
        self.plan, self.world, self.server, self.report = plan, world, server, report
        self._happened = happened
        self._dice = random.Random(plan.seed)
        self._nodes = {}  # each running process, by its node's name

    def blows(self):
        moments = cycle(MOMENTS)
        blows = [lambda: self._kill(next(moments))] * self.plan.kills
        if self.server:
            rare = [self._freeze, self._restart_database]
            blows += rare * max(self.plan.kills // 25, 1)
            self._dice.shuffle(blows)
        return blows

    async def launch(self):
        before = len(self.world.log)
        process = await self.world.launch()
        while not (started := STARTED.search(self.world.log, before)):
            self.require_running(process)
            await asyncio.sleep(0.05)
        process.port = int(SERVING.search(self.world.log, before)[1])
        self._nodes[started[1]] = process

    async def _end(self, how):
        """Return the exit status of a random node."""
        self.require_running()
        return await self.world.kill(self._nodes.pop(self._dice.choice(list(self._nodes))), how)

    def require_running(self, *starting):
        processes = (*self._nodes.values(), *starting)
        if any(it.returncode is not None for it in processes):
            raise RuntimeError(f"a node ended by itself:\n{self.world.log[-3000:]}")

    async def _kill(self, moment):
        """Some kills wait for a narrow window, which a throw of the dice would seldom hit."""
        await asyncio.sleep(self._dice.uniform(0, self.plan.pause))
        if moment == "start":
            await self._terminate()
            starting = await self.world.launch()
            await asyncio.sleep(self._dice.uniform(0.3, 1.5))
            await self.world.kill(starting)
        else:
            await self._next(moment)
            await self._end(signal.SIGKILL)
        self.report.counts["SIGKILL"] += 1
        await self.launch()

    async def _next(self, moment):
        with contextlib.suppress(TimeoutError):
            if moment == "tool":
                runs = tool_runs(self.world)
                await until(lambda: tool_runs(self.world) != runs, 3)
            elif event := self._happened.get(moment):
                event.clear()
                await asyncio.wait_for(event.wait(), 3)

    async def _terminate(self):
        self.report.counts["SIGTERM"] += 1
        if status := await self._end(signal.SIGTERM):
            self.report.fail("unclean exit", status)

    async def _freeze(self):
        """A holder of a platform, since that has the most to get wrong when it wakes."""
        holding = "SELECT node FROM holders ORDER BY route"
        async with asyncio.timeout(PATIENCE):
            while (name := await self.ask_store(holding)) not in self._nodes:  # noqa: ASYNC110
                await asyncio.sleep(0.2)
        await self._next("send")
        self._nodes[name].send_signal(signal.SIGSTOP)
        await asyncio.sleep(LEASE_SECONDS + 5)
        self._nodes[name].send_signal(signal.SIGCONT)
        self.report.counts["SIGSTOP past the lease"] += 1
        await asyncio.sleep(self.plan.pause)

    async def _restart_database(self):
        """In turn a crash that outlasts every lease, and a quick and orderly restart."""
        crash = self.report.counts["database restart"] % 2 == 0
        await self._next("model")
        await asyncio.to_thread(self.server.stop, "immediate" if crash else "fast")
        await asyncio.sleep(crash * (LEASE_SECONDS + 1))
        await asyncio.to_thread(self.server.start)
        self.report.counts["database restart"] += 1
        await asyncio.sleep(self.plan.pause)

    async def ask_store(self, sql):
        with contextlib.suppress(StoreError):
            async with open_store(self.world.home, self.world.storage) as db:
                return await db.read(lambda tx: tx.value(sql))
