"""What the tests of chats share."""

import asyncio

from tests.fakes.chat import until
from tests.fakes.model import Reply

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


def heard(world):
    return [ask.last_user for ask in world.model.asks]
