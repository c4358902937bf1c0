"""A world on Matrix with one owner, and a person's view of one room in it."""

import asyncio
from dataclasses import dataclass

from tests.adapters.matrix.people import Person
from tests.gateway.world import World


async def eventually(question, seconds=40):
    """Ask the server until its answer is true, and return that."""
    pause = 0.1  # which grows, since each question takes time from the server that is waited for
    async with asyncio.timeout(seconds):
        while not (answer := await question()):
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, 1)
    return answer


class MatrixWorld(World):
    owner: Person

    def configure(self, config=None, files=None, platform=None):
        super().configure(config, files, {"allowed_users": [self.owner.id]} | (platform or {}))

    async def room(self, *others, encrypted=False, by=None):
        """Invite the bot and the others to a new room, and wait until all are in."""
        by, bot = by or self.owner, self.platform.bot
        invited = (bot, *(it.id for it in others))
        room = Room(
            self, by, await by.create_room(*invited, encrypted=encrypted, direct=not others)
        )
        for person in others:
            await person.join(room.id)
        await room.bot_is("join")
        return room


@dataclass
class Room:
    world: MatrixWorld
    person: Person
    id: str

    async def bot_is(self, membership):
        async def is_so():
            return await self.person.membership(self.id, self.world.platform.bot) == membership

        await eventually(is_so)

    async def shown(self):
        return await self.world.platform.shown(self.person, self.id)

    async def texts(self):
        return [it.text for it in await self.shown()]

    async def sees(self, text):
        """Return the bot's message that holds the text, once there is one."""

        async def find():
            return next((it for it in await self.shown() if text in it.text), None)

        try:
            return await eventually(find)
        except TimeoutError:
            raise AssertionError(f"no {text!r} in {await self.texts()}") from None

    async def say(self, text, **how):
        return await self.person.say(self.id, text, **how)

    async def ask(self, text, answer, **how):
        """Have the model give this answer to the text, and return the message that shows it."""
        self.world.model.replies(answer)
        await self.say(text, **how)
        return await self.sees(answer)
