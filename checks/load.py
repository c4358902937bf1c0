"""What the checks share: `sluice run` processes among the fakes."""

import asyncio
import contextlib
import tempfile
from pathlib import Path

from tests.fakes.server import serving
from tests.gateway.world import World

FIRST_USER = 1000
SENTENCE = "The quick brown fox jumps over the lazy dog. "
SECTION = (
    f"## A heading\n\n{SENTENCE * 3}Some **bold** text, `code` and a [link](https://example.org).\n\n"
    "- one item\n- another, with snake_case\n\n```python\nfor n in range(3):\n    print(n)\n```\n\n"
    "| Fruit | Price |\n|---|---|\n| Pear | 2 |\n\n"
)
NO_LIMITS = {
    "messages_per_minute": 10**6,
    "user_tokens_per_day": None,
    "bot_tokens_per_day": None,
}
# A tool file runs before the adapters are made, so the product needs no switch for this.
UNPACED = """
import dataclasses

from adapters.telegram.importing import import_library

import_library()
from adapters.discord.adapter import Discord
from adapters.telegram.adapter import Telegram

for adapter in (Telegram, Discord):
    rates = dict.fromkeys(("chat_rate", "group_rate", "bot_rate", "typing_rate"))
    adapter.abilities = dataclasses.replace(adapter.abilities, **rates)
"""


@contextlib.asynccontextmanager
async def staged(*platforms, home=None, paced=False):
    """Yield a `World` that has not been started."""
    with tempfile.TemporaryDirectory(prefix="sluice-check-") as temporary:
        world = World(Path(home or temporary), platforms)
        world.write({"output.log": "", **({} if paced else {"tools/unpaced.py": UNPACED})})
        for platform in world.platforms:
            platform.enforce_rates = paced
        async with serving(*world.platforms, world.model) as world.url:
            try:
                yield world
            finally:
                await world.close()


class Callers:
    """Users who each wait for an answer before they write again, spread over the platforms."""

    def __init__(self, world, count):
        self._world = world
        self.users = list(range(FIRST_USER, FIRST_USER + count))
        self._waiting = {}
        for platform in world.platforms:
            platform.fault = self._hear

    async def ask(self, user, text, answer, seconds=120):
        """Return once a message that holds `answer` is sent to the user."""
        platforms = self._world.platforms
        self._waiting[user] = answer, (answered := asyncio.Event())
        await platforms[user % len(platforms)].say(user, text)
        await asyncio.wait_for(answered.wait(), seconds)

    async def repeat(self, exchange, times):
        """Run `exchange(user)` this many times in all."""
        left = iter(range(times))

        async def keep_on(user):
            for _ in left:
                await exchange(user)

        await asyncio.gather(*map(keep_on, self.users))
        self._world.model.asks.clear()  # the fakes' records would fill the memory
        for platform in self._world.platforms:
            platform.requests.clear()

    def _hear(self, request):
        if request.kind in ("send", "edit") and request.chat in self._waiting:
            answer, answered = self._waiting[request.chat]
            if answer in request.raw:
                answered.set()
