"""Makes the store that all later releases must carry on from. Run it once for each format:

python -m tests.gateway.store.make_store
"""

import asyncio
import json
import tempfile
from pathlib import Path

from gateway.store import pairing, schema
from tests.fakes.chat import Fault, until
from tests.fakes.model import Reply
from tests.fakes.server import serving
from tests.gateway.outside import sql
from tests.gateway.world import GUEST, OTHER_OWNER, OWNER, World

STORES = Path(__file__).with_name("stores")
NOTE = ("memory", {"action": "save", "text": "Prefers green tea."})
JOB = ("schedule", {"action": "add", "when": "every 1d", "text": "Water the ferns."})


def script(ask):
    if "You judge" in ask.system:
        return Reply(json.dumps({"done": False, "blocked": True, "reason": "Needs a colour."}))
    match ask.last_user, ask.after_tool:
        case "remember and remind", False:
            return Reply("On it.", calls=[NOTE, JOB], reasoning="Two calls.")
        case "look it up", False:
            return Reply(calls=[("memory", {"action": "search", "text": "tea"})])
        case "look it up", True:
            return Reply(pieces=[asyncio.Event()])
        case "say goodbye", _:
            return Reply("This letter was never delivered.")
    return Reply("Noted.")


async def fill(world):
    """Leave history, a note, a job, a paused goal, a pairing, a parked turn and a letter."""
    world.model.script = script
    await world.start(platform={"streaming": False, "progress": "off"})
    await world.ask("remember and remind")
    await world.ask("/goal Paint the fence.")
    await world.ask("may I?", GUEST)
    [asking] = await world.query("SELECT code FROM pairing_codes")
    await world.node.services.db.write(pairing.approve, asking["code"], "guest", world.clock.now())
    await world.say("look it up", OTHER_OWNER)
    await until(lambda: (ask := world.model.asks[-1]).after_tool and ask.last_user == "look it up")
    refusal = Fault(429, retry_after=60)
    world.platform.fault = lambda request: refusal if request.kind == "send" else None
    await world.say("say goodbye", OWNER)
    await until(lambda: any(request.status == 429 for request in world.platform.requests))
    await world.stop()


async def main():
    with tempfile.TemporaryDirectory() as home:
        world = World(Path(home), ["telegram"])
        async with serving(world.platform, world.model) as world.url:
            await fill(world)
        path = STORES / f"format-{schema.VERSION}.db"
        path.unlink(missing_ok=True)
        sql(world.home / "sluice.db", "VACUUM INTO ?", str(path))
    print(path)


if __name__ == "__main__":
    asyncio.run(main())
