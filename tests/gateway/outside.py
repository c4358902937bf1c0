"""What an operator sees of a gateway from outside it: its files, its port and its log."""

import asyncio
import contextlib
import json
import sqlite3

import aiohttp

from tests.fakes.chat import until


def sql(path, statement, *params):
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(statement, params).fetchall()


async def idle(world):
    """`world.settled`, for a gateway in a process of its own."""
    busy = "SELECT 1 FROM inbox UNION ALL SELECT 1 FROM outbox"
    await until(lambda: not sql(world.home / "sluice.db", busy))


def events(world):
    return [json.loads(line) for line in world.log.splitlines()]


async def get(world, path):
    port = (
        world.node.port if world.node else [it for it in events(world) if "port" in it][-1]["port"]
    )
    async with aiohttp.request("GET", f"http://127.0.0.1:{port}{path}") as response:
        return response.status, await response.text()


async def health(world, status, path="/healthz"):
    """Wait for this status, and return the checks that came with it."""
    async with asyncio.timeout(20):
        while (answer := await get(world, path))[0] != status:  # noqa: ASYNC110
            await asyncio.sleep(0.02)
    return json.loads(answer[1])["checks"]


def damage(path, table):
    """Overwrite a table's first page, and leave the rest of the file readable."""
    [(page,)] = sql(path, "SELECT rootpage FROM sqlite_master WHERE name = ?", table)
    [(size,)] = sql(path, "PRAGMA page_size")
    with path.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)
