"""Several nodes on one PostgreSQL, all in this process."""

import asyncio
import contextlib

import aiohttp

from gateway import app
from gateway.config import load_config
from gateway.runtime import leases
from gateway.store import claims
from tests import postgres
from tests.fakes.chat import until

TOOLS = """
import pathlib
from agent.tools import registry

def mark(args, **_):
    with pathlib.Path(__file__).with_name("runs").open("a") as runs:
        runs.write("x")
    return "{}"

registry.register("mark", "mine", {"description": "Mark."}, mark)
registry.register("risky", "mine", {"description": "Mark."}, mark, needs_approval=True)
"""
GATE = """
from hooks import Hook, HookResult

class Veto(Hook):
    def check(self, response, context):
        return HookResult(passed=False, action="block", message="Vetoed.")
"""
WITH_GATE = {"agent": {"post_response_hooks": [{"module": "veto"}]}}


class Cluster:
    def __init__(self, world, monkeypatch):
        self.world, self._monkeypatch = world, monkeypatch
        made = postgres.migrated()
        self.server, world.storage = made.server, made.url
        self._running = {}
        self._pinned = {}
        claim_head = claims.claim_head

        def if_pinned(tx, name, session, urgent, *more):
            if self._pinned.get(bool(urgent), name) == name:
                return claim_head(tx, name, session, urgent, *more)

        monkeypatch.setattr(claims, "claim_head", if_pinned)
        monkeypatch.setattr(leases, "RENEWAL_SECONDS", 0.1)

    async def start(self, config=None, platform=None):
        """Return two nodes, of which the first holds the platforms."""
        files = {"tools/mine.py": TOOLS, "hooks/veto.py": GATE, "tools/runs": ""}
        self.world.configure(config, files, {"progress": "off", **(platform or {})})
        holder = await self.add()
        await until(lambda: all(it.connected for it in self.world.platforms))
        return holder, await self.add()

    async def add(self):
        stack, world = contextlib.AsyncExitStack(), self.world
        gateway = app.gateway(load_config(world.home), world.clock)
        world.node = await stack.enter_async_context(gateway)
        self._running[world.node] = stack
        return world.node

    async def stop(self, *nodes):
        await asyncio.gather(*(self._running.pop(it).aclose() for it in nodes or [*self._running]))

    def pin(self, turns, commands=None):
        self._pinned = {
            False: turns.services.node.name,
            True: (commands or turns).services.node.name,
        }

    def freeze(self, frozen):
        """Nothing passes between it and the database until the returned event is set."""
        db, thawed = frozen.services.db, asyncio.Event()
        write, dispatch = db.write, db.dispatch

        async def held_write(*query, **more):
            await thawed.wait()
            return await write(*query, **more)

        self._monkeypatch.setattr(db, "write", held_write)
        self._monkeypatch.setattr(db, "dispatch", lambda it: thawed.is_set() and dispatch(it))
        return thawed

    @property
    def runs(self):
        return len((self.world.home / "tools/runs").read_text())


async def status_of(running, path, **post):
    url = f"http://127.0.0.1:{running.port}{path}"
    async with aiohttp.request("POST" if post else "GET", url, **post) as response:
        return response.status
