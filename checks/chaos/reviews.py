"""Chats in which something waits for an owner, the owner who decides, and what must then hold.

Each case has a chat of its own, with a greeting and one message. The owner follows every decision
with its opposite, which must change nothing.
"""

import asyncio
import math
import re
import time
from dataclasses import dataclass
from itertools import cycle
from typing import ClassVar

from checks.chaos.report import NOTICE
from checks.chaos.scenario import Scenario
from checks.chaos.script import tool_runs
from gateway.delivery.exit import RESENT
from gateway.store.opening import open_store
from tests.fakes.chat import until
from tests.fakes.model import Reply

GREETING = "hello from a case"
# A guest's answer, message and call go to review. An owner's call is asked about in its chat.
CHOICES = [
    *((kind, "Approve") for kind in ("draft", "doubt", "pay", "ask")),
    *((kind, "Reject") for kind in ("draft", "doubt", "pay", "ask")),
    ("draft", "Edit"),
    *((kind, "Approve") for kind in ("draft", "pay")),
]
GATE = """
from hooks import Hook, HookResult

class Doubts(Hook):
    def check(self, response, context):
        return HookResult("doubt" not in response, "review", "Please wait.")
"""
REFUSED = re.compile(r"An owner has rejected|\bdenied\b")
GIVEN_UP = re.compile(rf"{NOTICE.pattern}|was withdrawn|\bunknown\b")


@dataclass
class Case:
    platform: object
    number: int  # of its user and chat too
    kind: str
    choice: str
    decided: float = math.inf  # when the owner wrote the decision
    ran_before: bool = False
    read: float = math.inf  # when the model first got the message

    @property
    def released(self):
        """When what was held could first go on as it was."""
        return self.decided if self.choice == "Approve" else math.inf

    @property
    def expected(self):
        """What the chat must show exactly once."""
        word = {"draft": "doubtful", "doubt": "heard"}.get(self.kind, "paid")
        word = "edited" if self.choice == "Edit" else word
        return REFUSED if self.choice == "Reject" else re.compile(f"{word}{self.number}x")


class Reviews(Scenario):
    NAME = "reviews"
    CONFIG: ClassVar = {
        "agent": {
            "gates": [{"module": "doubts", "surfaces": ["message", "final"]}],
            "guest_toolsets": ["chaos"],
            "approval_timeout": 86_400,
        }
    }
    FILES: ClassVar = {"hooks/doubts.py": GATE}

    def __init__(self, world, count, first_id):
        super().__init__(world, count, first_id)
        self._reviewer = first_id  # the first of all owners, who therefore gets the reviews
        numbers = range(first_id + 1, first_id + 1 + count)
        self._cases = {
            number: Case(platform, number, *choice)
            for number, platform, choice in zip(numbers, cycle(world.platforms), cycle(CHOICES))
        }
        self.unsent = list(self._cases.values())
        self.owners = [self._reviewer, *(it.number for it in self.unsent if it.kind == "ask")]
        # The gate is for these chats only, since it would hold the others' previews.
        chats = {number: {"hooks": ["doubts"]} for number in numbers}
        self.platform_settings = {"hooks": [], "chats": chats}

    async def prepare(self):
        def admit(tx):
            for it in self._cases.values():
                tx.insert("paired", id=f"{it.platform.name}:{it.number}", name="", role="guest")

        async with open_store(self.world.home, self.world.storage) as db:
            await db.write(admit)

    async def greet(self, seconds):
        chats = [(it, self._reviewer) for it in self.world.platforms]
        chats += [(it.platform, it.number) for it in self._cases.values()]
        for platform, user in chats:
            await platform.say(user, GREETING)
        await until(lambda: all(it.chats[user].texts for it, user in chats), seconds)

    async def say(self):
        case = self.unsent.pop(0)
        await case.platform.say(case.number, f"r{case.number} {case.kind}")

    def answer(self, ask):
        if GREETING not in str(ask.messages):
            return None
        if not (case := self._case_in(str(ask.messages))):
            return Reply("Hello.")
        case.read = min(case.read, time.monotonic())
        if case.kind == "draft":
            return Reply(f"It is doubtful{case.number}x, as you see.", gap=0.02)
        if case.kind == "doubt":
            return Reply(f"I heard{case.number}x you.", gap=0.02)
        if not ask.after_tool:
            return Reply(calls=[("pay", {"number": case.number})])
        result = ask.messages[-1]["content"]
        endings = {
            "not run yet": "It waits.",
            "denied": "It was denied.",
            "{}": f"paid{case.number}x",
        }
        return Reply(next((it for sign, it in endings.items() if sign in result), "It is unknown."))

    async def accompany(self):
        """Answer each request by typing, since Discord drops a press in an outage."""
        while True:
            for platform in self.world.platforms:
                for chat in self.owners:
                    for message in [*platform.chats[chat].messages.values()]:
                        case = message.buttons and self._case_in(message.text)
                        if case and case.decided == math.inf:
                            await self._decide(case, chat, message.buttons)
            await asyncio.sleep(0.1)

    async def _decide(self, case, chat, buttons):
        approve = buttons.get("Approve") or buttons["Approve once"]
        reject = buttons.get("Reject") or buttons["Deny"]
        edit = f"{buttons.get('Edit')} It is edited{case.number}x."
        typed = {"Approve": (approve, reject), "Edit": (edit, approve), "Reject": (reject, approve)}
        case.ran_before = str(case.number) in tool_runs(self.world)
        case.decided = time.monotonic()
        for command in typed[case.choice]:
            await case.platform.say(chat, command)

    def _case_in(self, text):
        named = re.search(r'(?:\br|"number": )(\d{6,})\b', text)
        return named and self._cases.get(int(named[1]))

    def judge(self, report):
        runs = tool_runs(self.world)
        for case in (it for it in self._cases.values() if it not in self.unsent):
            name, ran = f"{case.platform.name} r{case.number} {case.kind}", str(case.number) in runs
            report.counts["reviews and approvals decided"] += case.decided < math.inf
            early = (it for it in case.platform.requests if it.at < case.released)
            if any(it.chat == case.number and f"doubtful{case.number}" in it.raw for it in early):
                report.fail("unapproved text shown", name)
            if case.kind == "doubt" and case.read < case.released:
                report.fail("unapproved text read", name)
            if case.ran_before or (ran and case.released == math.inf):
                report.fail("unapproved call ran", name)
            _count_deliveries(report, case, name, ran)


def _count_deliveries(report, case, name, ran):
    texts = case.platform.chats[case.number].texts
    delivered = [text for text in texts if case.expected.search(text)]
    if sum(RESENT not in text for text in delivered) > 1:
        report.fail("unmarked repeat", name)
    if any(f"paid{case.number}x" in text for text in texts) and not ran:
        report.fail("lost", f"{name}, whose call never ran")
    if delivered:
        report.counts["decisions carried out"] += 1
    elif any(map(GIVEN_UP.search, texts)):
        report.counts["got a notice in place of a decision"] += 1
    else:
        report.fail("lost", name)
