"""One run: ordinary chats and every scenario, through the blows, and then the verdict."""

import asyncio
import math
import random
import re
import time
from collections import Counter
from dataclasses import dataclass
from itertools import cycle

from checks.chaos.faults import Faults
from checks.chaos.nodes import PATIENCE, Nodes
from checks.chaos.report import Report, read_chat
from checks.chaos.reviews import Reviews
from checks.chaos.scenario import IDS_FOR_EACH
from checks.chaos.script import MARK, TOOL, Conversation, answer, tool_runs
from checks.chaos.tasks import Tasks
from checks.chaos.triggers import Triggers
from checks.load import FIRST_USER, NO_LIMITS
from gateway.tasks import cancel
from tests import postgres
from tests.fakes.chat import until
from tests.gateway.world import merged

SCENARIOS = (
    Reviews,
    Tasks,
    Triggers,
)


@dataclass
class Plan:
    messages: int = 1000
    chats: int = 50
    cases: dict[str, int] | None = None  # of each scenario; None is all, in proportion
    kills: int = 100
    nodes: int = 1
    seed: int = 1
    fault_rate: float = 0.04
    pause: float = 3  # the longest that a node is left alone
    hang: float = 35  # which is past the timeout of a call to a platform
    silence: float = 90  # from an idle gateway, after which a missing answer is lost

    def count_of(self, scenario):
        if self.cases is None:
            return self.messages // scenario.MESSAGES_TO_A_CASE
        return self.cases.get(scenario.NAME, 0)


class Chaos:
    def __init__(self, plan, world, server):
        self.plan, self.world = plan, world
        self.report = Report()
        self._dice = random.Random(plan.seed)
        self._faults = Faults(plan, self.report, self._answer)
        self._nodes = Nodes(plan, world, server, self.report, self._faults.happened)
        self._conversations = []
        self._unsent = self._write_messages()
        self._scenarios = [
            scenario(world, count, FIRST_USER + place * IDS_FOR_EACH)
            for place, scenario in enumerate(SCENARIOS, 1)
            if (count := plan.count_of(scenario))
        ]

    async def run(self):
        world = self.world
        await self._start()
        world.model.script = self._faults.unsteady_model
        for platform in world.platforms:
            platform.fault = self._faults.unsteady_platform
        company = [asyncio.create_task(it.accompany()) for it in self._scenarios]
        blows = self._nodes.blows()
        try:
            for left, blow in zip(range(len(blows), 0, -1), blows, strict=True):
                talks = (
                    self._talk(say, math.ceil(len(unsent) / left)) for say, unsent in self._talkers
                )
                await asyncio.gather(*talks, blow())
            await self._drain()
        finally:
            await cancel(*company)
        self._judge()
        return self.report

    async def _start(self):
        world, scenarios = self.world, self._scenarios
        config, files, section = {"limits": NO_LIMITS}, {"tools/record.py": TOOL, "runs": ""}, {}
        for it in scenarios:
            config, files = merged(config, it.CONFIG), files | it.FILES
            section = merged(section, it.platform_settings)
        owners = [user for it in scenarios for user in it.owners]
        owners += [it.user for it in self._conversations]
        world.configure(config, files, section | {"allowed_users": owners})
        for it in scenarios:
            await it.prepare()
        world.model.script = self._answer
        for _ in range(self.plan.nodes):
            await self._nodes.launch()
        await until(lambda: all(it.connected for it in world.platforms), PATIENCE)
        for _ in self._conversations:  # Discord cannot backfill a chat that it never heard from
            await self._say()
        for it in scenarios:
            await it.greet(PATIENCE)
        await self._drain()

    @property
    def _talkers(self):
        return [(self._say, self._unsent), *((it.say, it.unsent) for it in self._scenarios)]

    def _answer(self, ask):
        replies = (it.answer(ask) for it in self._scenarios)
        return next(filter(None, replies), None) or answer(ask)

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

    async def _say(self):
        number, conversation = self._unsent.pop(0)
        await conversation.say(number)

    async def _talk(self, say, count):
        for _ in range(count):
            await asyncio.sleep(self._faults.dice.uniform(0, 2 * self.plan.pause / count))
            await self._faults.perhaps_hang_up(self.world.platforms)
            await say()

    async def _drain(self):
        """Wait until all that was sent is accounted for and no work is left, or nothing moves."""
        work = "SELECT (SELECT count(*) FROM inbox) + (SELECT count(*) FROM outbox)"
        last, since = None, time.monotonic()
        while True:
            self._nodes.require_running()
            left = await self._nodes.ask_store(work)
            lost = self._read(Report()).failures.get("lost")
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
        for it in self._scenarios:
            it.judge(report)
        return report

    def _judge(self):
        report, world = self._read(self.report), self.world
        report.counts["tool runs"] = len(runs := tool_runs(world))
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


async def chaos(plan, world, kind=Chaos):
    """Return the `Report`."""
    if plan.nodes == 1:
        return await kind(plan, world, None).run()
    server = await asyncio.to_thread(postgres.Server, durable=True)
    world.storage = server.new_database()
    try:
        return await kind(plan, world, server).run()
    finally:
        await world.close()
        server.remove()
