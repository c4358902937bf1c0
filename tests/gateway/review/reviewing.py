"""What the tests of reviews share: a gate with doubts, a paired guest and a tool that asks."""

import json

from gateway.store import reviews
from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.gateway.chatting import gate
from tests.gateway.world import GUEST, OWNER, merged

WAIT = "A colleague will check."
DRAFT = "You get a refund."
TOOL = """
import json, pathlib
from agent.tools import registry

def pay(args, **_):
    with pathlib.Path(__file__).with_name("runs").open("a") as runs:
        runs.write(json.dumps(args) + "\\n")
    return '{"receipt": 7}'

registry.register("pay", "shop", {"description": "Pay."}, pay, needs_approval=True)
registry.register("order", "shop", {"description": "Order."}, pay)
"""


def doubting(word="refund", **entry):
    return gate(f"return HookResult({word!r} not in response, 'review', {WAIT!r})", **entry)


def shop(ask):
    """Promise a refund when asked for money back, pay when told to, and else echo."""
    if ask.after_tool:
        return Reply(f"Result: {ask.messages[-1]['content']}")
    if ask.last_user.startswith("pay "):
        return Reply(calls=[("pay", {"to": ask.last_user.removeprefix("pay ")})])
    return Reply(DRAFT if "money back" in ask.last_user else f"re {ask.last_user}")


def setup(config=None, files=None, **entry):
    gated, hooks = doubting(**entry)
    base = merged(gated, {"agent": {"guest_toolsets": ["shop"], "toolsets": ["core", "shop"]}})
    return merged(base, config or {}), hooks | {"tools/shop.py": TOOL} | (files or {})


async def start(world, config=None, files=None, platform=None, **entry):
    await world.start(*setup(config, files, **entry), {"progress": "off"} | (platform or {}))
    world.model.script = shop
    await admit_guest(world)


async def admit_guest(world):
    for platform in world.platforms:
        who = f"{platform.name}:{GUEST}"
        await world.query("INSERT INTO paired VALUES (?, '', 'guest') RETURNING id", who)


async def waiting(world):
    return [it.id for it in await world.node.services.db.write(reviews.waiting)]


async def held(world, text="money back?", user=GUEST, **how):
    """Send a message that leads to a review, and return the review's id."""
    await world.ask(text, user, **how)
    return (await waiting(world))[-1]


async def press(world, label, user=OWNER, chat=OWNER):
    before = len(world.chat(chat).texts)
    await world.platform.press(user, chat, label)
    await until(lambda: len(world.chat(chat).texts) > before)
    await world.settled()


def buttons(world, chat=OWNER):
    return [label for it in world.chat(chat).messages.values() for label in it.buttons]


def sent_to(world, chat):
    return "".join(it.raw for it in world.platform.requests if it.chat == chat)


def runs(world):
    path = world.home / "tools/runs"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


async def history(world, user=GUEST):
    """Return what the model is told of the conversation so far."""
    await world.ask("and now?", user)
    return [it["content"] for it in world.model.asks[-1].messages[1:-1]]
