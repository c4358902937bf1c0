"""An answer of dozens of messages, and a platform that is slow to take them."""

from tests.fakes.chat import Fault, until
from tests.fakes.model import Reply
from tests.gateway.world import OWNER

RUNAWAY = "I will check that again.\n" * 5000 + "THE END"


def slow_down(world, seconds):
    slow = Fault(200, hang=seconds)
    world.platform.fault = lambda request: slow if request.kind in ("send", "file") else None


async def mid_delivery(world, seconds=0.2, **how):
    """Get a runaway answer as far as its second message."""
    slow_down(world, seconds)
    world.model.replies(Reply(pieces=[RUNAWAY]), "Next answer.")
    await world.say("go", **how)
    await until(lambda: len(world.chat(how.get("chat", OWNER)).messages) >= 2)
