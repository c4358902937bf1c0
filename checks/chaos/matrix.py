"""The same run against a real Synapse, judged from the rooms' own history.

Each person has a Matrix client, and every other chat is encrypted. The faults come from a relay in
front of the server.
"""

import asyncio
import contextlib
import logging
import re
import tempfile
from dataclasses import replace
from pathlib import Path

from checks.chaos.run import Chaos
from checks.chaos.script import MARK
from checks.load import FIRST_USER
from gateway.tasks import cancel
from tests import synapse
from tests.adapters.matrix.homeserver import Homeserver, matrix_world
from tests.adapters.matrix.people import messages_in
from tests.fakes.chat import ChatMessage
from tests.gateway.world import World

ANSWER = re.compile(r"begin\d+p\d+")


class NumberedHomeserver(Homeserver):
    """Gives the run's numbered users accounts, and its numbered chats rooms."""

    group = 10**6

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.people, self.rooms, self.histories = {}, {}, {}
        self._writing = {}  # a lock for each chat, which keeps its messages in order

    async def add_people(self, count):
        self._bystander = await self.person("Bystander")  # who makes a room a group
        for user in range(FIRST_USER, FIRST_USER + count):
            self.people[user] = await self.person("User")

    async def say(self, user, text, *, chat, mention=False):
        person, text = self.people[user], re.sub("^/", "!", text)
        async with self._writing.setdefault(chat, asyncio.Lock()):
            if chat not in self.rooms:
                invited = [self.bot] if chat == user else [self.bot, self._bystander.id]
                made = person.create_room(*invited, encrypted=user % 2, direct=chat == user)
                self.rooms[chat] = person, await made
            await person.say(self.rooms[chat][1], text, mention=mention and self.bot)

    async def read_histories(self):
        for chat, (person, room) in list(self.rooms.items()):
            self.histories[chat] = await person.history(room)
            shown = messages_in(self.histories[chat], self.bot)
            self.chats[chat].messages = {it.id: ChatMessage(it.id, it.text) for it in shown}


class NumberedWorld(World):
    def configure(self, config, files, platform):
        owners = [self.platform.people[it].id for it in platform["allowed_users"]]
        super().configure(config, files, platform | {"allowed_users": owners})


class MatrixChaos(Chaos):
    def _answer(self, ask):
        """A long answer is made longer, as it is meant to need several messages."""
        reply = super()._answer(ask)
        longer = [it.replace("some words ", "some more words " * 3) for it in reply.pieces or ()]
        return replace(reply, pieces=longer or None)

    async def _drain(self):
        async def keep_reading():
            while True:
                await self.world.platform.read_histories()
                await asyncio.sleep(2)

        reading = asyncio.create_task(keep_reading())
        try:
            await super()._drain()
        finally:
            await cancel(reading)
        await self.world.platform.read_histories()

    def _judge(self):
        """It also reads every earlier version of each message, since edits stay in the history."""
        super()._judge()
        report, homeserver = self.report, self.world.platform
        for chat, (person, room) in homeserver.rooms.items():
            is_encrypted = person.client.rooms[room].encrypted
            report.counts[f"{'encrypted' if is_encrypted else 'plain'} rooms"] += 1
            for event in (
                it for it in homeserver.histories[chat] if it["sender"] == homeserver.bot
            ):
                report.counts["events from the bot"] += 1
                if MARK in str(event["content"]):
                    report.fail("secret shown", event["event_id"])
                if event["type"] == "m.room.encrypted" and event["content"]:
                    report.fail("cannot be decrypted", event["event_id"])
            sent = (it.raw for it in homeserver.requests if room[1:].partition(":")[0] in it.raw)
            if is_encrypted and any(map(ANSWER.search, sent)):
                report.fail("sent in the clear", room)


@contextlib.asynccontextmanager
async def staged_on_synapse(chats, home=None):
    """Yield a `World` that has not been started. The bot's rate limit on the server is lifted."""
    logging.getLogger("nio").setLevel(logging.CRITICAL)  # it warns of each key that is on its way
    server = await asyncio.to_thread(synapse.Server)
    with tempfile.TemporaryDirectory(prefix="sluice-check-") as temporary:
        kinds = {"platform": NumberedHomeserver, "world": NumberedWorld}
        try:
            async with matrix_world(server, Path(home or temporary), **kinds) as world:
                world.write({"output.log": ""})
                await world.platform.add_people(chats)
                yield world
        finally:
            server.remove()
