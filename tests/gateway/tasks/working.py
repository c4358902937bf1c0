"""What the tests of tasks share: a model that does as it is told, and tools that leave a trace."""

import asyncio
import json
from collections import defaultdict

from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.gateway.review.reviewing import admit_guest
from tests.gateway.world import OWNER, merged

TOOLS = """
import pathlib, time
from agent.tools import registry

def noting(name, seconds=0):
    def run(args, **_):
        with pathlib.Path(__file__).with_name("runs").open("a") as runs:
            runs.write(name + "\\n")
        time.sleep(seconds)
        return f"{name} ran"
    return run

registry.register("note", "mine", {"description": "Note."}, noting("note"))
registry.register("hang", "mine", {"description": "Hang."}, noting("hang", 60))
registry.register("pay", "mine", {"description": "Pay."}, noting("pay"), needs_approval=True)
registry.register("mail", "mine", {"description": "Mail."}, noting("mail"), outward=True)
registry.register("browse", "mine", {"description": "Browse."}, noting("browse"), untrusted=True)
"""


class Obedient:
    """Reads each message as steps that ` then ` separates, and answers `did` and their results.

    A step is `use TOOL`, `delegate TEXT + TEXT`, where `;` stands for `then` in the task, `hold
    NAME`, which answers once `release(NAME)` is called, `fail`, or `say TEXT`.
    """

    def __init__(self, world):
        self._world, self._held = world, defaultdict(asyncio.Event)
        world.model.script = self._answer

    def release(self, name):
        self._held[name].set()

    async def holds(self, *names):
        await until(lambda: set(names) <= self._held.keys())

    def asks(self, *, in_task):
        return [it for it in self._world.model.asks if is_task(it) == in_task]

    def _answer(self, ask):
        messages = ask.messages
        opening = max(at for at, it in enumerate(messages) if it["role"] == "user")
        done = sum(it["role"] == "assistant" for it in messages[opening:])
        results = [it["content"] for it in messages[opening:] if it["role"] == "tool"]
        steps = ask.last_user.rpartition("] ")[2].split(" then ")[done:]
        verb, _, rest = steps[0].partition(" ") if steps else ("", "", "")
        match verb:
            case "use":
                return Reply("On it.", calls=[(name, {}) for name in rest.split(" + ")])
            case "delegate":
                texts = rest.replace(";", " then").split(" + ")
                return Reply(calls=[("delegate", {"task": it}) for it in texts])
            case "hold":
                return Reply(pieces=["did ", self._held[rest], rest])
            case "fail":
                return Reply("No.", status=401)
            case "say":
                return Reply(rest)
        return Reply(f"did {' & '.join(results) or ask.last_user}")


def is_task(ask):
    return "running a background task" in ask.system


def setup(config=None, files=None, platform=None):
    base = {"agent": {"guest_toolsets": ["mine", "tasks"]}}
    files = {"tools/mine.py": TOOLS, "tools/runs": ""} | (files or {})
    return merged(base, config or {}), files, {"progress": "off"} | (platform or {})


async def start(world, config=None, files=None, platform=None):
    await world.start(*setup(config, files, platform))
    await admit_guest(world)
    return Obedient(world)


async def command(world, text, reply, user=OWNER, **how):
    """Send a command while other work runs, and wait for a message with `reply` in it."""
    chat = how.get("chat") or user
    times = world.chat(chat).text.count(reply) + 1
    await world.say(text, user, **how)
    await world.sees(reply, chat, times)


async def history(world, user=OWNER):
    """Return all that the chat's model is told of the conversation so far."""
    await world.ask("say so", user)
    return json.dumps(world.model.asks[-1].messages, ensure_ascii=False)


async def left(world):
    """Return the kinds of work that are still in the inbox once all has settled."""
    await world.settled()
    return [row["kind"] for row in await world.query("SELECT kind FROM inbox")]


def runs(world):
    return (world.home / "tools/runs").read_text().split()
