"""Posts to triggers, from a sender that tries again until it is answered, and then once more.

Each case has a trigger and a chat of its own. All its tries have one delivery id, and go to
whichever nodes are running.
"""

import asyncio
import contextlib
import random
import re
import secrets
from dataclasses import dataclass
from itertools import cycle

import aiohttp

from checks.chaos.report import NOTICE
from checks.chaos.scenario import Scenario
from checks.chaos.script import SECRET
from gateway.delivery.exit import RESENT
from tests.fakes.model import Reply

KINDS = ("plain", "prompt", "tool")
PROMPT = "Report this event."
TIMEOUT = aiohttp.ClientTimeout(total=5)  # a frozen node is given up, and may store the post later


@dataclass
class Case:
    platform: object
    number: int  # of its user and chat too
    kind: str
    confirmed: int = 0  # tries that were answered with success
    accepted: int = 0  # those among them that were taken for new


class Triggers(Scenario):
    NAME = "triggers"

    def __init__(self, world, count, first_id):
        super().__init__(world, count, first_id)
        self.owners = list(range(first_id, first_id + count))
        self.unsent = [*map(Case, cycle(world.platforms), self.owners, cycle(KINDS))]
        self._begun = []
        self._secret, self._dice = secrets.token_hex(16), random.Random(first_id)
        self.CONFIG = {"triggers": {f"t{it.number}": self._entry(it) for it in self.unsent}}

    def _entry(self, case):
        entry = {"secret": self._secret, "to": f"{case.platform.name}:{case.number}"}
        return entry if case.kind == "plain" else entry | {"prompt": PROMPT, "toolsets": ["chaos"]}

    async def greet(self, seconds):
        """Nobody writes in these chats, so the gateway has to open them."""

    async def say(self):
        self._begun.append(self.unsent.pop(0))

    def answer(self, ask):
        if PROMPT not in ask.last_user:
            return None
        number, kind = re.search(r"event (\d+) (\w+)", ask.last_user).groups()
        if kind == "tool" and not ask.after_tool:
            return Reply(calls=[("record", {"number": int(number)})])
        return Reply(f"It is posted{number}x, with {SECRET} in it.", gap=0.02)

    async def accompany(self):
        async with aiohttp.ClientSession(timeout=TIMEOUT) as http:
            while True:
                await asyncio.gather(
                    *(self._try(http, it) for it in self._begun if it.confirmed < 2)
                )
                await asyncio.sleep(0.2)

    async def _try(self, http, case):
        running = (it for it in self.world.processes if it.returncode is None)
        if not (ports := [it.port for it in running if hasattr(it, "port")]):
            return
        url = f"http://127.0.0.1:{self._dice.choice(ports)}/triggers/t{case.number}"
        headers = {"Authorization": f"Bearer {self._secret}", "X-GitHub-Delivery": str(case.number)}
        text = f"posted{case.number}x {SECRET}"
        text = text if case.kind == "plain" else f"event {case.number} {case.kind}"
        with contextlib.suppress(aiohttp.ClientError, TimeoutError):
            async with http.post(url, data=text, headers=headers) as response:
                case.confirmed += response.ok
                case.accepted += response.status == 202

    def judge(self, report):
        for case in self._begun:
            name = f"{case.platform.name} t{case.number} {case.kind}"
            texts = case.platform.chats[case.number].texts
            posts = [it for it in texts if f"posted{case.number}x" in it]
            if case.accepted > 1 or sum(RESENT not in it for it in posts) > 1:
                report.fail("unmarked repeat", name)
            if case.confirmed < 2 or not (posts or any(map(NOTICE.search, texts))):
                report.fail("lost", name)
            else:
                report.counts["posts arrived" if posts else "got a notice in place of a post"] += 1
