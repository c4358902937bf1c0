"""What the users of ordinary chats say, and what the model and its tool answer."""

import re
from dataclasses import dataclass, field

from tests.fakes.model import Reply

MARK = "Zq7" + "Xw9Kp"  # begins the secret, so a preview of a part of it is caught too
SECRET = "sk-" + MARK + "m4Tb8Rc2Vd6Yf0Hg3Jn5Ls1Pw7Ua9Ek2"
PARAGRAPHS = {"plain": 1, "long": 8, "tool": 2, "goal": 2}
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
registry.register("pay", "chaos", schema, record, needs_approval=True)
"""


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


def tool_runs(world):
    """Return the number that each run of a tool was given."""
    return (world.home / "runs").read_text().split()
