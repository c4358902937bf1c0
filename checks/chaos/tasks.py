"""Chats that start background tasks, each of which runs a tool and must report exactly once.

Each case has a chat of its own. A turn that waits for its tasks repeats their results, so a result
stands in the chat once whichever way it came.
"""

import re
from dataclasses import dataclass
from itertools import cycle

from agent.messages import OUTCOME_UNKNOWN
from checks.chaos.report import NOTICE
from checks.chaos.scenario import IDS_FOR_EACH, Scenario
from checks.chaos.script import SECRET, tool_runs
from gateway.delivery.exit import RESENT
from tests.fakes.chat import until
from tests.fakes.model import Reply

GREETING = "hello from a chat with tasks"
# The user starts one; the model starts two; its task starts one; the user writes while it waits.
KINDS = ("background", "pair", "nested", "impatient")


@dataclass
class Case:
    platform: object
    number: int  # of its user and chat too
    kind: str
    was_unknown: bool = False  # the model was told that `delegate` may or may not have run

    @property
    def parts(self):
        """The number that each of its tasks gives the tool, and reports."""
        return [self.number, *[self.number + IDS_FOR_EACH // 2] * (self.kind == "pair")]


class Tasks(Scenario):
    NAME = "tasks"

    def __init__(self, world, count, first_id):
        super().__init__(world, count, first_id)
        kinds = cycle(kind for kind in KINDS for _ in world.platforms)
        numbers = range(first_id, first_id + count)
        self._cases = {it[1]: Case(*it) for it in zip(cycle(world.platforms), numbers, kinds)}
        self.unsent = list(self._cases.values())
        self.owners = list(numbers)

    async def greet(self, seconds):
        cases = self._cases.values()
        for it in cases:
            await it.platform.say(it.number, GREETING)
        await until(lambda: all(it.platform.chats[it.number].texts for it in cases), seconds)

    async def say(self):
        case = self.unsent.pop(0)
        texts = {
            "background": [f"/background task{case.number} work{case.number}"],
            "impatient": [f"task{case.number} begin", "still there?"],
        }
        for text in texts.get(case.kind, [f"task{case.number} begin"]):
            await case.platform.say(case.number, text)

    def answer(self, ask):
        if not (named := re.fullmatch(r"task(\d+) (\w+)", ask.last_user)):
            return Reply("Hello.") if GREETING in str(ask.messages) else None
        case, step = self._cases[int(named[1])], named[2]
        if part := step.partition("work")[2]:
            if ask.after_tool:
                return Reply(f"It is result{part}x, and {SECRET} too.", gap=0.02)
            return Reply(calls=[("record", {"number": int(part)})])
        if ask.after_tool:
            results = [it["content"] for it in ask.messages if it["role"] == "tool"]
            case.was_unknown |= OUTCOME_UNKNOWN in results
            return Reply(" ".join(results), gap=0.02)
        steps = [f"work{it}" for it in case.parts]
        steps = ["relay"] if (case.kind, step) == ("nested", "begin") else steps
        return Reply(calls=[("delegate", {"task": f"task{case.number} {it}"}) for it in steps])

    def judge(self, report):
        runs = tool_runs(self.world)
        for case in (it for it in self._cases.values() if it not in self.unsent):
            name = f"{case.platform.name} task{case.number} {case.kind}"
            texts = case.platform.chats[case.number].texts
            if case.was_unknown:
                report.fail("task reported as unknown", name)
            for part in case.parts:
                result = f"result{part}x"
                if sum(text.count(result) for text in texts if RESENT not in text) > 1:
                    report.fail("unmarked repeat", name)
                if any(result in text for text in texts):
                    cut_off = str(part) not in runs  # between the commit and the tool's start
                    report.counts["tasks finished" + " without their call" * cut_off] += 1
                elif any(map(NOTICE.search, texts)):
                    report.counts["got a notice in place of a task's result"] += 1
                else:
                    report.fail("lost", name)
