"""Scripts for the fake model that tests of goals, jobs, commands and tools share."""

import itertools
import json

from tests.fakes.model import Reply
from tests.gateway.world import OWNER

CAT_TO_DOG = {
    "plugins/dog/plugin.yaml": "name: dog",
    "plugins/dog/__init__.py": """
def register(ctx):
    def swap(text, **_):
        return text.replace("cat", "dog") + "!"
    ctx.register_hook("transform_llm_output", lambda response_text, **_: swap(response_text))
    ctx.register_hook("transform_interim_output", swap)
""",
}
WITH_DOG = {"plugins": {"enabled": ["dog"]}}


def verdict(done=False, reason="more to do", **more):
    return json.dumps({"done": done, "reason": reason, **more})


class Cast:
    """Plays the agent and the judge, whose requests have no tools.

    Each part is a list, of which the last entry repeats, or a function of the request.
    """

    def __init__(self, world, agent=None, judge=None):
        steps = itertools.count(1)
        self.agent = agent or (lambda _: f"step {next(steps)}")
        self.judge = judge or [verdict()]
        self.turns, self.judged = [], []
        world.model.script = self._answer

    def _answer(self, ask):
        part, asks = (self.agent, self.turns) if ask.tools else (self.judge, self.judged)
        asks.append(ask)
        reply = part(ask) if callable(part) else part[min(len(asks), len(part)) - 1]
        return Reply(reply) if isinstance(reply, str) else reply


def calling(world, tool, **arguments):
    """Answer each message with this call, and its result with "Over."."""
    call = Reply(calls=[(tool, arguments)])
    world.model.script = lambda ask: Reply("Over.") if ask.after_tool else call


def last_result(world):
    return world.model.asks[-1].messages[-1]["content"]


async def use(world, tool, user=OWNER, how=None, **arguments):
    """Have the model call a tool in a user's turn, and return what the model got back."""
    calling(world, tool, **arguments)
    await world.ask("please", user, **how or {})
    return last_result(world)


def in_group(world):
    """Arguments for `world.say` and `world.ask`."""
    return {"chat": world.platform.group, "mention": True}


def open_group(world, **more):
    """Platform settings that make the group's members guests."""
    return {"allowed_chats": [world.platform.group], **more}
