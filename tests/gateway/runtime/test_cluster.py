"""Several nodes on one PostgreSQL. They run in this process unless one has to die."""

import asyncio
import contextlib
import itertools
import threading
from functools import partial
from unittest import mock

import aiohttp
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
from tests.gateway.world import OTHER_OWNER, OWNER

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
        fresh = postgres.fresh()
        self.server, world.storage = fresh.server, fresh.url
        self._running = {}
        self._pinned = {}
        claim_head = claims.claim_head

        def if_pinned(tx, name, session, urgent, now):
            if self._pinned.get(bool(urgent), name) == name:
                return claim_head(tx, name, session, urgent, now)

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


@pytest.fixture
async def cluster(request, make_world, monkeypatch):
    cluster = Cluster(await make_world(getattr(request, "param", "telegram")), monkeypatch)
    yield cluster
    await cluster.stop()


on_each_platform = pytest.mark.parametrize("cluster", ["telegram", "discord"], indirect=True)


def spying(owner, name):
    return mock.patch.object(owner, name, autospec=True, side_effect=getattr(owner, name))


async def status_of(running, path, **post):
    url = f"http://127.0.0.1:{running.port}{path}"
    async with aiohttp.request("POST" if post else "GET", url, **post) as response:
        return response.status


async def test_a_killed_nodes_platforms_and_sessions_move_within_15_seconds(make_world):
    world = await make_world("telegram", "discord")
    world.storage = postgres.fresh().url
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


@on_each_platform
async def test_a_turn_on_another_node_streams_and_stops(cluster):
    world = cluster.world
    holder, other = await cluster.start()
    cluster.pin(other, commands=holder)
    world.model.replies(Reply(pieces=["First words, ", asyncio.Event()]))
    await world.say("hello")
    await until(lambda: any("First words" in shown for shown in world.chat().shown))
    await world.ask("/stop")
    assert [text.strip() for text in world.chat().texts] == ["First words,", "Stopped."]


@on_each_platform
async def test_an_approval_reaches_the_node_that_runs_the_turn(cluster):
    world = cluster.world
    holder, other = await cluster.start()
    cluster.pin(other, commands=holder)
    world.model.replies(Reply(calls=[("risky", {})]), "Done.")
    await world.say("do it")
    await world.sees("/approve")
    assert cluster.runs == 0
    await world.platform.press(OWNER, OWNER, "Approve once")
    await world.sees("Done.")
    assert cluster.runs == 1


async def test_a_node_with_other_hooks_says_so_until_a_reload_reaches_all(cluster):
    world = cluster.world
    holder, other = await cluster.start()
    world.configure(WITH_GATE)
    newest = await cluster.add()
    await until(lambda: holder.leases.unlike_nodes == [newest.services.node.name])
    cluster.pin(other, commands=holder)
    assert f"differ from those of: {newest.services.node.name}" in (await world.ask("/status"))[0]
    await world.ask("/reload")
    await until(lambda: not newest.leases.unlike_nodes)
    assert await world.ask("hello") == ["Vetoed."]


async def test_any_node_accepts_a_webhook_and_a_redelivery_is_answered_once(cluster):
    world = cluster.world
    world.model.script = echo
    hook = {"webhook_url": "https://bot.example/hook", "webhook_secret": "word"}
    nodes = await cluster.start(platform=hook)
    world.platform.webhook = {}  # the test is the load balancer
    for text in "ab":
        await world.say(text)
    headers = {"X-Telegram-Bot-Api-Secret-Token": "word"}
    for update, order in zip(world.platform.pending, (nodes, nodes[::-1]), strict=True):
        for running in order:
            assert await status_of(running, "/hook", json=update, headers=headers) == 200
    await world.settled()
    assert world.chat().texts == ["re a", "re b"]


async def test_a_schedule_fires_once_in_the_cluster(cluster):
    world = cluster.world
    await cluster.start()
    await cluster.add()
    add = {"action": "add", "when": "every 1h", "text": "Stretch"}
    world.model.replies(Reply(calls=[("schedule", add)]), "Set.")
    await world.ask("remind me")
    for times in (1, 2):
        world.clock.skip(3601)
        await world.sees("Stretch", times=times)
        await world.settled()
    assert world.chat().text.count("Stretch") == 2
    await world.ask("/cron remove 1")
    assert await world.query("SELECT 1 FROM jobs") == []


async def test_a_goal_and_the_commands_on_history_work_across_nodes(cluster):
    world = cluster.world
    holder, other = await cluster.start()
    cluster.pin(other, commands=holder)
    verdicts = ('{"done": false, "reason": "No."}', '{"done": true, "reason": "Yes."}')
    world.model.replies("Step 1.", verdicts[0], "Step 2.", verdicts[1])
    *_, first, second, done = await world.ask("/goal write it")
    assert (first, second, done[:11]) == ("Step 1.", "Step 2.", "✓ Goal done")
    world.model.replies("One.", "Two.", "Three.")
    assert await world.ask("a") + await world.ask("/retry") == ["One.", "Two."]
    await world.ask("/undo")
    await world.ask("b")
    assert [it["content"] for it in world.model.asks[-1].messages[-2:]] == ["Step 2.", "b"]
    await world.ask("/new")
    await world.ask("c")
    assert len(world.model.asks[-1].messages) == 1
    assert "110" in (await world.ask("/usage"))[0]


@pytest.mark.paced
async def test_the_nodes_together_keep_to_a_chats_rate(cluster):
    """The fake refuses a call over the rate, and a refusal fails the test."""
    world = cluster.world
    holder, other = await cluster.start()
    world.model.script = echo
    for number in range(5):
        cluster.pin((holder, other)[number % 2])
        await world.ask(str(number))
    assert world.chat().texts == [f"re {number}" for number in range(5)]
    assert other.services.node.platforms == {}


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


@on_each_platform
async def test_a_rolling_restart_under_load_loses_nothing(cluster):
    world, users, sent = cluster.world, (OWNER, OTHER_OWNER), []
    old = await cluster.start({"limits": {"messages_per_minute": 10_000}})
    world.model.script = lambda ask: Reply(f"re {ask.last_user}", gap=0.005)
    for user in users:
        await world.ask("first", user)

    async def talk():
        while True:
            sent.append(f"re {len(sent)}")
            for user in users:
                await world.say(str(len(sent) - 1), user)
            await world.sees("re ", times=len(sent) - 2)  # which keeps a few waiting

    talking = asyncio.create_task(talk())
    for leaving in old:
        await world.sees("re ", times=len(sent) + 2)
        await cluster.stop(leaving)
        await cluster.add()
    await world.sees("re ", times=len(sent) + 2)
    talking.cancel()
    await until(lambda: all(sent[-1] in world.chat(user).texts for user in users))
    assert [world.chat(user).texts[1:] for user in users] == [sent, sent]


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
