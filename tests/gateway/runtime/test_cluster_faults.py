"""Several nodes, when one of them or the database fails."""

import asyncio
import itertools
import threading
from functools import partial
from unittest import mock

import pytest

from gateway import app
from gateway.config import load_config
from gateway.delivery.chat_queue import ChatQueue
from gateway.runtime import leases
from gateway.store import claims
from gateway.store.database import StoreError, Tx
from gateway.store.signals import TurnRunning
from gateway.work.claim import Claim
from tests import postgres
from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.gateway.chatting import echo
from tests.gateway.runtime.cluster import status_of
from tests.gateway.world import OTHER_OWNER, OWNER


def spying(owner, name):
    return mock.patch.object(owner, name, autospec=True, side_effect=getattr(owner, name))


async def test_a_killed_nodes_platforms_and_sessions_move_within_15_seconds(make_world):
    world = await make_world("telegram", "discord")
    world.storage = postgres.migrated().url
    world.model.replies(Reply(pieces=["Half ", asyncio.Event()]))
    doomed = await world.spawn()
    for platform, user in zip(world.platforms, (OWNER, OTHER_OWNER), strict=True):
        await platform.say(user, "before")
    await until(lambda: len(world.model.asks) == 2)
    world.model.script = echo
    async with app.gateway(load_config(world.home)) as world.node:
        await world.kill(doomed)
        for platform, user in zip(world.platforms, (OWNER, OTHER_OWNER), strict=True):
            await platform.say(user, "after")
        chats = [world.platforms[0].chats[OWNER], world.platforms[1].chats[OTHER_OWNER]]
        await until(lambda: all("re after" in chat.texts for chat in chats), 15)
        assert [chat.texts for chat in chats] == [["re before", "re after"]] * 2


async def test_a_node_that_was_frozen_past_its_lease_commits_and_sends_nothing(
    cluster, monkeypatch
):
    monkeypatch.setattr(leases, "LEASE_SECONDS", 1.5)
    world, go = cluster.world, asyncio.Event()
    frozen, other = await cluster.start()
    world.model.replies(Reply(pieces=[go, "Stale."], calls=[("mark", {})]), "Fresh.")
    cluster.pin(frozen)
    await world.say("hello")
    await until(lambda: world.model.asks)
    thawed = cluster.freeze(frozen)
    cluster.pin(other)
    await world.sees("Fresh.")
    with spying(Claim, "commit") as stale_commit:
        go.set()
        await until(lambda: stale_commit.called)
    thawed.set()
    await until(lambda: not frozen.dispatcher.running and not frozen.services.node.platforms)
    await world.settled()
    assert (world.chat().shown, cluster.runs) == (["Fresh."], 0)
    said = await world.query("SELECT text FROM messages ORDER BY id")
    assert [row["text"] for row in said] == ["hello", "Fresh."]
    cluster.pin(frozen)
    assert await world.ask("and now?") == ["Fresh."]


async def test_a_node_whose_database_never_answers_lets_go_of_its_platform(cluster, monkeypatch):
    monkeypatch.setattr(leases, "LEASE_SECONDS", 1)
    holder, _ = await cluster.start()
    thawed = cluster.freeze(holder)
    await until(lambda: not holder.services.node.platforms)
    assert await cluster.world.ask("hello") == ["ready"]
    thawed.set()


async def test_without_its_database_a_node_confirms_nothing_and_then_recovers(cluster):
    world, go = cluster.world, asyncio.Event()
    nodes = await cluster.start()
    world.model.replies(Reply(pieces=[go, "First."]), "Second.")
    await world.say("before")
    await until(lambda: world.model.asks)
    await asyncio.to_thread(cluster.server.stop, "immediate")
    go.set()
    polls = len(world.platform.requests)
    await world.say("during")
    await until(lambda: [it.kind for it in world.platform.requests[polls:]].count("getUpdates") > 1)
    assert [await status_of(it, "/readyz") for it in nodes] == [503, 503]
    assert [it["message"]["text"] for it in world.platform.pending] == ["during"]
    await asyncio.to_thread(cluster.server.start)
    await world.sees("Second.")
    assert world.chat().texts == ["First.", "Second."]
    assert [await status_of(it, "/readyz") for it in nodes] == [200, 200]


async def test_a_commit_whose_answer_was_lost_is_not_made_twice(cluster, monkeypatch):
    world, commits = cluster.world, itertools.count(1)
    _, other = await cluster.start()
    write, advance, fenced = other.services.db.write, claims.advance, []

    async def losing_answers(query, *args, **more):
        tx, result = await write(lambda tx: (tx, query(tx, *args, **more)))
        if tx in fenced and next(commits) % 3 == 1:
            raise StoreError("the connection broke before the answer")
        return result

    monkeypatch.setattr(claims, "advance", lambda tx, *at: fenced.append(tx) or advance(tx, *at))
    monkeypatch.setattr(other.services.db, "write", losing_answers)
    monkeypatch.setattr("gateway.work.claim.RETRY_SECONDS", 0)
    cluster.pin(other)
    world.model.replies(Reply("Working.", calls=[("mark", {})]), "Done.")
    assert await world.ask("hello") == ["Working.", "Done."]
    assert "unknown" in world.model.asks[-1].messages[-1]["content"]
    assert (len(world.model.asks), cluster.runs) == (2, 0)


@pytest.mark.parametrize("cluster", ["discord"], indirect=True)
async def test_lost_signals_cost_neither_the_order_nor_an_end_to_typing(cluster, monkeypatch):
    world, go, busy_chats, run = cluster.world, asyncio.Event(), set(), ChatQueue.run

    async def noting_its_run(queue):
        busy_chats.add(queue)
        await run(queue)
        busy_chats.remove(queue)

    monkeypatch.setattr(ChatQueue, "run", noting_its_run)
    holder, _ = await cluster.start()
    cluster.pin(holder)
    world.model.replies(
        Reply(pieces=[go, "One."], calls=[("mark", {})]), Reply("Two. " * 9, gap=0.1)
    )
    await world.say("hello")
    await until(lambda: world.model.asks)
    await until(lambda: busy_chats)
    monkeypatch.setattr(Tx, "signal", lambda *_: None)
    monkeypatch.setattr(leases, "RENEWAL_SECONDS", 1)
    await asyncio.sleep(0.15)  # for the last renewal at the quick pace
    go.set()
    await world.sees("Two.", times=9)
    assert world.chat().texts[0] == "One."
    await until(lambda: not busy_chats)


async def test_a_slow_preview_cannot_follow_the_end_of_its_turn(cluster, monkeypatch):
    world, go, slow = cluster.world, asyncio.Event(), threading.Event()
    holder, other = await cluster.start()
    cluster.pin(other)
    heard, write = [], other.services.db.write
    holder.services.db.subscribe(heard.append)

    def dawdling(tx, query, *args, **more):
        result = query(tx, *args, **more)
        if any(isinstance(it, TurnRunning) and it.text for it in tx.signals):
            slow.set()
            threading.Event().wait(0.5)
        return result

    monkeypatch.setattr(other.services.db, "write", partial(write, dawdling))
    world.model.replies(Reply(pieces=["First words, ", go, "and the rest."]))
    await world.say("hello")
    await until(slow.is_set)
    go.set()
    await world.sees("the rest.")
    await until(lambda: any(getattr(it, "text", "") for it in heard))
    assert not isinstance(heard[-1], TurnRunning)


async def test_a_node_waits_for_a_database_that_is_still_starting(world):
    fresh = postgres.fresh()
    world.storage = fresh.url
    await asyncio.to_thread(fresh.server.stop)
    world.configure()
    await world.launch()
    await until(lambda: "the store is failing" in world.log)
    await asyncio.to_thread(fresh.server.start)
    await world.say("hello")
    await world.sees("ready")


async def test_a_holder_whose_token_is_refused_leaves_the_platform_to_another(cluster):
    world = cluster.world
    world.configure(platform={"token": "7000001:" + "stale" * 7})
    stale = await cluster.add()
    await until(lambda: stale.services.node.platforms["telegram"].failed)
    world.configure()
    await cluster.add()
    assert await world.ask("hello") == ["ready"]
    assert stale.services.node.platforms["telegram"].failed
    world.platform.refused.clear()  # the stale token's calls
