"""What the tests of chats share: tools, hooks, scripts for the model, and steps of a chat."""

import asyncio
import itertools
import json

from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.gateway.world import OWNER

TOOLS = {
    "tools/mine.py": """
from agent.tools import registry
registry.register("echo", "mine", {"description": "Echo."}, lambda args, **_: '{"echo": 1}')
registry.register(
    "risky", "mine", {"description": "Ask first."}, lambda args, **_: "{}", needs_approval=True
)
"""
}
ECHO = [("echo", {})]
CAT_TO_DOG = """
def register(ctx):
    ctx.register_hook("transform_llm_output", lambda response_text: swap(response_text))
    ctx.register_hook("transform_interim_output", lambda text: swap(text))

def swap(text):
    return text.replace("cat", "dog") + "!"
"""


def gate(body, name="guard", **entry):
    """The config and the files for a gate whose `check` has this one-line body."""
    source = f"""
from hooks import HookResult
class Gate:
    def check(self, response, context):
        {body}
"""
    return {"agent": {"post_response_hooks": [{"module": name} | entry]}}, {
        f"hooks/{name}.py": source
    }


def plugin(source, **entry):
    """The config and the files for the plugin `pets`, which has this source."""
    files = {"plugins/pets/plugin.yaml": "name: pets", "plugins/pets/__init__.py": source}
    return {"plugins": {"enabled": ["pets"], "entries": {"pets": entry}}}, files


WITH_DOG, DOG_FILES = plugin(CAT_TO_DOG)


def blocking(word, **entry):
    return gate(
        f"return HookResult({word!r} not in context['visible_text'], message='No.')", **entry
    )


def requests(world, *kinds):
    return [request for request in world.platform.requests if request.kind in kinds]


def without_drafts(world):
    world.platform.drafts = False
    return world


async def shows(world, text, chat=None):
    """Wait until a preview or a message has held `text`."""
    where = world.chat(chat) if chat else world.chat()
    await until(lambda: any(text in shown for shown in where.shown))


async def mid_answer(world, first="First words, ", rest="then the rest.", **how):
    """Get an answer as far as its preview. Setting the returned event lets it end."""
    go = asyncio.Event()
    world.model.replies(Reply(pieces=[first, go, rest]), "Next answer.")
    await world.say("hello", **how)
    await shows(world, first.strip(" ,"), how.get("chat"))
    return go


async def ends(world, go):
    go.set()
    await world.settled()


async def audited(world, count):
    """Return the audit's rows, which are written a moment after the turn, once it has so many."""
    async with asyncio.timeout(30):
        while len(rows := await world.query("SELECT * FROM audit")) < count:  # noqa: ASYNC110
            await asyncio.sleep(0.02)
    return rows


def heard(world):
    return [ask.last_user for ask in world.model.asks]


def echo(ask):
    return Reply(f"re {ask.last_user}")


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
