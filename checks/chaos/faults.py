"""Makes the platforms and the model fail now and then."""

import asyncio
import random

from tests.fakes.chat import Fault
from tests.fakes.model import Reply


class Faults:
    def __init__(self, plan, report, answer):
        self._plan, self._report, self._answer = plan, report, answer
        self.dice = random.Random(plan.seed)  # of its own, since timing decides its throws
        self.happened = {moment: asyncio.Event() for moment in ("send", "model")}

    async def perhaps_hang_up(self, platforms):
        discord = next((it for it in platforms if it.name == "discord"), None)
        if discord and self.dice.random() < self._plan.fault_rate / 2:
            self._report.counts["injected: Discord hangs up"] += 1
            discord.socket.resumable = self.dice.random() < 0.5
            await discord.socket.close()

    def unsteady_platform(self, request):
        dice = self.dice
        if request.kind == "send":
            self.happened["send"].set()
        if dice.random() >= self._plan.fault_rate:
            return None
        status = dice.choice((500, 502, 503, 504))
        faults = {
            "429": Fault(retry_after=1),
            "5xx": Fault(status, after=status == 504 and dice.random() < 0.5),
            "dropped socket": Fault(drop=True, after=dice.random() < 0.5),
            "timeout": Fault(drop=True, hang=self._plan.hang, after=dice.random() < 0.5),
        }
        [name] = dice.choices(list(faults), (3, 3, 3, 1))
        self._report.counts[f"injected: {name}"] += 1
        return faults[name]

    def unsteady_model(self, ask):
        dice, reply = self.dice, self._answer(ask)
        self.happened["model"].set()
        if dice.random() >= self._plan.fault_rate:
            return reply
        self._report.counts["injected: model failure"] += 1
        broken = Reply(reply.text[:70], broken="reset", gap=0.02)
        return dice.choice([broken, Reply("busy", status=429), Reply("boom", status=500)])
