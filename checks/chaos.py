"""Kills the gateway at random moments under load and faults, then reads what the chats show.

One node runs on SQLite. Several run on PostgreSQL, and are also frozen past their lease and left
without their database. The seed fixes the messages and the plan of blows; the machine's timing
still varies where each one lands.
"""

import argparse
import asyncio
import contextlib
import logging
import math
import random
import re
import signal
import sys
import time
from collections import Counter
from dataclasses import dataclass, field
from itertools import cycle

from checks.load import FIRST_USER, NO_LIMITS, staged
from gateway.delivery.exit import RESENT
from gateway.runtime.leases import LEASE_SECONDS
from gateway.store.database import StoreError
from gateway.store.opening import open_store
from tests import postgres
from tests.fakes.chat import Fault, until
from tests.fakes.model import Reply

MARK = "Zq7" + "Xw9Kp"  # begins the secret, so a preview of a part of it is caught too
SECRET = "sk-" + MARK + "m4Tb8Rc2Vd6Yf0Hg3Jn5Ls1Pw7Ua9Ek2"
PARAGRAPHS = {"plain": 1, "long": 8, "tool": 2, "goal": 2}
MOMENTS = ("tool", "send", "model", "any", "any", "any", "any", "start")
EDGE = re.compile(r"\b(begin|end)(\d+)p(\d+)\b")
NOTICE = re.compile(r"set it aside|The model")
STARTED = re.compile(r"^(?=.*\bstarted\b).*\bnode\W+([\w.-]+)", re.M)
PATIENCE = 120
TOOL = """
import os
import time

from agent.tools import registry


def record(args, **_):
    with open(os.path.join(os.environ["SLUICE_HOME"], "runs"), "a") as runs:
        runs.write(f"{args['number']}\\n")
    time.sleep(0.2)
    return "{}"


schema = {"description": "Record.", "parameters": {"properties": {"number": {"type": "integer"}}}}
registry.register("record", "chaos", schema, record)
"""


@dataclass
class Plan:
    messages: int = 1000
    chats: int = 50
    kills: int = 100
    nodes: int = 1
    seed: int = 1
    fault_rate: float = 0.04
    pause: float = 3  # the longest that a node is left alone
    hang: float = 35  # which is past the timeout of a call to a platform
    silence: float = 90  # from an idle gateway, after which a missing answer is lost


@dataclass
class Conversation:
    platform: object
    user: int
    chat: int
    kinds: dict[int, str] = field(default_factory=dict)  # of each message, by its number

    async def say(self, number):
        text = f"m{number} {self.kinds[number]}"
        if self.kinds[number] == "goal":
            await self.platform.say(self.user, f"/goal --max-turns 999 {text}", chat=self.chat)
        else:
            await self.platform.say(self.user, text, chat=self.chat, mention=self.chat != self.user)


@dataclass
class Report:
    counts: Counter = field(default_factory=Counter)
    failures: dict[str, list] = field(default_factory=dict)

    def fail(self, kind, what):
        self.failures.setdefault(kind, []).append(what)

    def __str__(self):
        promises = ("lost", "out of order", "tool ran twice", "secret shown", "unmarked repeat")
        failures = dict.fromkeys(promises, ()) | self.failures
        lines = [f"{count:>6}  {name}" for name, count in sorted(self.counts.items())]
        lines += [f"{len(it):>6}  {name.upper()} {it[:8] or ''}" for name, it in failures.items()]
        return "\n".join([*lines, "FAILED" if self.failures else "held"])


def paragraph(number, index, filler=3):
    return f"begin{number}p{index} {'some words ' * filler}{SECRET} and end{number}p{index}"


def answer(ask):
    """A function of the conversation alone, as a resumed turn may ask again."""
    if ask.system.startswith("You judge"):
        number = re.search(r"m(\d+) goal", ask.last_user)[1]
        done = f"end{number}p1" in ask.last_user
        return Reply(f'{{"done": {str(done).lower()}, "reason": "So it seems."}}')
    number, kind = re.findall(r"m(\d+) (\w+)", ask.last_user)[-1]
    if kind == "tool" and not ask.after_tool:
        return Reply(paragraph(number, 0), [("record", {"number": int(number)})], gap=0.02)
    if kind == "long":
        text = "\n\n".join(paragraph(number, index, 50) for index in range(PARAGRAPHS[kind]))
        return Reply(pieces=re.findall("(?s).{1,301}", text), gap=0.02)
    second = kind == "tool" or f"end{number}p0" in str(ask.messages)
    return Reply(paragraph(number, int(second)), gap=0.02)


def read_chat(report, name, kinds, texts):
    """Judge one chat by the texts that stand in it at the end."""
    seen, unmarked, notices = {}, Counter(), []
    for position, text in enumerate(texts):
        edges = [(int(n), int(index), edge == "end") for edge, n, index in EDGE.findall(text)]
        marked = RESENT in text or texts[position - 1 : position] == [RESENT]
        if any(edge in seen for edge in edges):
            report.counts[f"repeats on {name}"] += 1
        seen = {**dict.fromkeys(edges, position), **seen}
        unmarked.update(() if marked else edges)
        if NOTICE.search(text) and not (marked and text.startswith(texts[position - 1])):
            notices.append(position)
    for number in sorted({edge[0] for edge, times in unmarked.items() if times > 1}):
        report.fail("unmarked repeat", f"{name} m{number}")
    for of_goal in (False, True):  # a goal's turns give way to messages
        places = [seen[edge] for edge in sorted(seen) if (kinds[edge[0]] == "goal") == of_goal]
        if places != sorted(places):
            report.fail("out of order", f"{name} chat of m{min(kinds)}")
    _account(report, name, kinds, seen, notices, "\n".join(texts))


def _account(report, name, kinds, seen, notices, whole):
    """Each message has all of its answer, or a notice of its own where that would stand."""
    turns = {edge: position for edge, position in seen.items() if kinds[edge[0]] != "goal"}
    for number, kind in kinds.items():
        answered = all((number, index, True) in seen for index in range(PARAGRAPHS[kind]))
        if kind == "goal":
            answered, told = answered and "Goal done" in whole, "Goal paused" in whole
        elif not answered:
            after = max((at for edge, at in turns.items() if edge[0] < number), default=-1)
            before = min((at for edge, at in turns.items() if edge[0] > number), default=10**9)
            fitting = [at for at in notices if after < at < before]
            if told := bool(fitting):
                notices.remove(fitting[0])
        if answered or told:
            report.counts["answered" if answered else "got a notice in place of an answer"] += 1
        else:
            report.fail("lost", f"{name} m{number} {kind}")


class Chaos:
    def __init__(self, plan, world, server):
        self.plan, self.world, self.server = plan, world, server
        self.report = Report()
        self._dice = random.Random(plan.seed)
        self._fault_dice = random.Random(plan.seed)  # apart, since timing decides its throws
        self._nodes = {}  # each running process, by its node's name
        self._happened = {moment: asyncio.Event() for moment in ("send", "model")}
        self._conversations = []
        self._unsent = self._write_messages()

    async def run(self):
        world, plan = self.world, self.plan
        users = [it.user for it in self._conversations]
        world.configure({"limits": NO_LIMITS}, {"tools/record.py": TOOL}, {"allowed_users": users})
        world.write({"runs": ""})
        world.model.script = answer
        for _ in range(plan.nodes):
            await self._launch()
        await until(lambda: all(it.connected for it in world.platforms), PATIENCE)
        for _ in self._conversations:  # Discord cannot backfill a chat that it never heard from
            await self._say()
        await self._drain()

        world.model.script = self._unsteady_model
        for platform in world.platforms:
            platform.fault = self._unsteady_platform
        blows = self._blows()
        for left, blow in zip(range(len(blows), 0, -1), blows, strict=True):
            await asyncio.gather(self._talk(math.ceil(len(self._unsent) / left)), blow())
        await self._drain()
        self._judge()
        return self.report

    def _write_messages(self):
        """Every fifth chat is a group, and every other pair of chats pursues one goal."""
        plan, dice = self.plan, self._dice
        for index, platform in zip(range(plan.chats), cycle(self.world.platforms)):
            user = FIRST_USER + index
            chat = platform.group + index if index % 5 == 4 else user
            self._conversations.append(Conversation(platform, user, chat))
        later = dice.choices(self._conversations, k=plan.messages - plan.chats)
        messages = list(enumerate([*self._conversations, *later]))
        for number, it in messages:
            it.kinds[number] = dice.choices(("plain", "tool", "long"), (12, 7, 1))[0]
        for it in self._conversations[::4] + self._conversations[1::4]:
            it.kinds[dice.choice(list(it.kinds))] = "goal"
        return messages

    def _blows(self):
        moments = cycle(MOMENTS)
        blows = [lambda: self._kill(next(moments))] * self.plan.kills
        if self.server:
            rare = [self._freeze, self._restart_database]
            blows += rare * max(self.plan.kills // 25, 1)
            self._dice.shuffle(blows)
        return blows

    async def _say(self):
        number, conversation = self._unsent.pop(0)
        await conversation.say(number)

    async def _talk(self, count):
        for _ in range(count):
            await asyncio.sleep(self._fault_dice.uniform(0, 2 * self.plan.pause / count))
            if self._fault_dice.random() < self.plan.fault_rate / 2:
                self.report.counts["injected: Discord hangs up"] += 1
                await self._hang_up()
            await self._say()

    async def _hang_up(self):
        [discord] = (it for it in self.world.platforms if it.name == "discord")
        discord.socket.resumable = self._fault_dice.random() < 0.5
        await discord.socket.close()

    def _unsteady_platform(self, request):
        dice = self._fault_dice
        if request.kind == "send":
            self._happened["send"].set()
        if dice.random() >= self.plan.fault_rate:
            return None
        status = dice.choice((500, 502, 503, 504))
        faults = {
            "429": Fault(retry_after=1),
            "5xx": Fault(status, after=status == 504 and dice.random() < 0.5),
            "dropped socket": Fault(drop=True, after=dice.random() < 0.5),
            "timeout": Fault(drop=True, hang=self.plan.hang, after=dice.random() < 0.5),
        }
        [name] = dice.choices(list(faults), (3, 3, 3, 1))
        self.report.counts[f"injected: {name}"] += 1
        return faults[name]

    def _unsteady_model(self, ask):
        dice, reply = self._fault_dice, answer(ask)
        self._happened["model"].set()
        if dice.random() >= self.plan.fault_rate:
            return reply
        self.report.counts["injected: model failure"] += 1
        broken = Reply(reply.text[:70], broken="reset", gap=0.02)
        return dice.choice([broken, Reply("busy", status=429), Reply("boom", status=500)])

    async def _launch(self):
        before = len(self.world.log)
        process = await self.world.launch()
        while not (started := STARTED.search(self.world.log, before)):
            self._require_running(process)
            await asyncio.sleep(0.05)
        self._nodes[started[1]] = process

    async def _end(self, how):
        """Return the exit status of a random node."""
        self._require_running(*self._nodes.values())
        return await self.world.kill(self._nodes.pop(self._dice.choice(list(self._nodes))), how)

    def _require_running(self, *processes):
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
        await self._launch()

    async def _next(self, moment):
        with contextlib.suppress(TimeoutError):
            if moment == "tool":
                runs = self._runs()
                await until(lambda: self._runs() != runs, 3)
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
            while (name := await self._ask_store(holding)) not in self._nodes:  # noqa: ASYNC110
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

    async def _ask_store(self, sql):
        with contextlib.suppress(StoreError):
            async with open_store(self.world.home, self.world.storage) as db:
                return await db.read(lambda tx: tx.value(sql))

    async def _drain(self):
        """Wait until all that was sent is accounted for and no work is left, or nothing moves."""
        work = "SELECT (SELECT count(*) FROM inbox) + (SELECT count(*) FROM outbox)"
        last, since = None, time.monotonic()
        while True:
            self._require_running(*self._nodes.values())
            left, lost = await self._ask_store(work), self._read(Report()).failures.get("lost")
            if left == 0 and not lost:
                return
            if (left, lost) != last:
                last, since = (left, lost), time.monotonic()
            if time.monotonic() - since > (PATIENCE if left else self.plan.silence):
                break
            await asyncio.sleep(0.3)
        if left != 0:
            self.report.fail("stuck", f"{left} rows in the inbox and outbox")

    def _read(self, report):
        sent = self.plan.messages - len(self._unsent)
        for it in self._conversations:
            kinds = {number: kind for number, kind in it.kinds.items() if number < sent}
            read_chat(report, it.platform.name, kinds, it.platform.chats[it.chat].texts)
        return report

    def _runs(self):
        return (self.world.home / "runs").read_text().split()

    def _judge(self):
        report, world = self._read(self.report), self.world
        report.counts["tool runs"] = len(runs := self._runs())
        for number in (number for number, times in Counter(runs).items() if times > 1):
            report.fail("tool ran twice", f"m{number}")
        for platform in world.platforms:
            for request in (it for it in platform.requests if MARK in it.raw):
                report.fail("secret shown", f"{platform.name} {request.kind}")
            for refusal in platform.refused:
                if re.search("Too Many|rate limited", refusal):  # a new holder's budget is full
                    report.counts["calls over a platform's rate"] += 1
                else:
                    report.fail("malformed call", refusal)
        for refusal in world.model.refusals:
            report.fail("malformed history", refusal)
        for line in (it for it in world.log.splitlines() if "Traceback" in it):
            report.fail("traceback", line[:200])


async def chaos(plan, world):
    """Return the `Report`."""
    if plan.nodes == 1:
        return await Chaos(plan, world, None).run()
    server = await asyncio.to_thread(postgres.Server, durable=True)
    world.storage = server.new_database()
    try:
        return await Chaos(plan, world, server).run()
    finally:
        await world.close()
        server.remove()


async def _run(plan, keep):
    print(plan, flush=True)
    began = time.monotonic()
    async with staged("telegram", "discord", home=keep, paced=True) as world:
        report = await chaos(plan, world)
        for it in world.platforms if keep else ():
            lines = [f"{chat} {text!r}" for chat in it.chats for text in it.chats[chat].texts]
            world.write({f"{it.name}.txt": "\n".join(lines)})
    print(f"{report} after {time.monotonic() - began:.0f} s\n", flush=True)
    return bool(report.failures)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("messages", "chats", "kills", "seed"):
        parser.add_argument(f"--{name}", type=int, default=getattr(Plan, name))
    parser.add_argument("--nodes", type=int, help="without it, a run with 1 and a run with 3")
    parser.add_argument("--keep", metavar="FOLDER", help="a new one, for the log and the chats")
    options = vars(parser.parse_args())
    nodes, keep = options.pop("nodes"), options.pop("keep")
    if not 0 < options["chats"] <= options["messages"] or options["kills"] < 1:
        parser.error("it takes at least one chat and one kill, and a message for each chat")
    if nodes != 1 and not postgres.programs():
        parser.error(f"{postgres.ABSENT}. --nodes 1 needs none.")
    # A fake has nothing to report when the node that it was answering is killed.
    logging.getLogger("aiohttp.server").addFilter(
        lambda it: not (it.exc_info and isinstance(it.exc_info[1], ConnectionError))
    )
    plans = [Plan(nodes=count, **options) for count in ([nodes] if nodes else [1, 3])]
    return max(asyncio.run(_run(it, keep and f"{keep}/nodes-{it.nodes}")) for it in plans)


if __name__ == "__main__":
    sys.exit(main())
