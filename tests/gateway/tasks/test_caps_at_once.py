"""On PostgreSQL commits run side by side, and a person's caps still hold across their chats."""

import time

import pytest

from gateway.config.limits import MAX_TASKS
from gateway.store import jobs, tasks
from tests.fakes.chat import until
from tests.gateway.chatting import calling, in_group
from tests.gateway.tasks.working import start
from tests.gateway.world import OWNER
from tests.postgres import migrated

WAITING = (
    "SELECT 1 FROM pg_locks JOIN pg_database d ON d.oid = database"
    " WHERE NOT granted AND datname = current_database()"
)


@pytest.fixture
def world(world):
    world.storage = migrated().url
    return world


def overlapping(monkeypatch, module, name):
    """Hold a transaction after this query, until a second has made it too or waits for a lock."""
    query, made = getattr(module, name), []

    def held(tx, *args):
        made.append(result := query(tx, *args))
        give_up = time.monotonic() + 30
        while len(made) < 2 and not tx.value(WAITING) and time.monotonic() < give_up:
            time.sleep(0.01)
        return result

    monkeypatch.setattr(module, name, held)


async def test_two_chats_cannot_both_start_a_persons_last_task(world, monkeypatch):
    model, names = await start(world), [*map(str, range(MAX_TASKS - 1))]
    for name in names:
        await world.say(f"/background hold {name}")
    await model.holds(*names)
    overlapping(monkeypatch, tasks, "count_for")
    await world.say("/background hold here")
    await world.say("/background hold there", **in_group(world))

    def count(words):
        return sum(world.chat(it).text.count(words) for it in (OWNER, world.platform.group))

    await until(lambda: count("has started") + count("which is the limit") == MAX_TASKS + 1)
    assert count("has started") == MAX_TASKS


async def test_two_chats_cannot_both_add_a_persons_last_job(world, monkeypatch):
    await world.start({"schedules": {"max_jobs": 1}})
    calling(world, "schedule", action="add", when="in 1h", text="stretch")
    overlapping(monkeypatch, jobs, "of_person")
    await world.say("please")
    await world.say("please", **in_group(world))
    await until(lambda: len(world.model.asks) == 4)
    assert len(await world.query("SELECT id FROM jobs")) == 1
