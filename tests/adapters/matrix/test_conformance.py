"""Matrix keeps every promise of the conformance suite, on a real Synapse.

The private chat is encrypted, and the group is not.
"""

import contextlib

import pytest

from adapters import matrix as package
from adapters import remote
from adapters.conformance import PROMISES, Driver, Screen, ShownMessage, verify
from tests.adapters.matrix.people import messages_in
from tests.adapters.matrix.talking import eventually
from tests.fakes.chat import Fault

FAULTS = {
    "outage": (None, Fault(503)),
    "rate_limit": ("send", Fault(retry_after=1)),
    "lost_answer": ("send", Fault(drop=True, after=True)),
}


class MatrixDriver(Driver):
    patience = 60
    mentions = "[Ann](https://matrix.to/#/@ann:sluice.test)"

    def __init__(self, world):
        self._world, self._server, self._ann = world, world.platform, world.owner
        self.user = self._ann.id
        self.settings = package.Settings(**self._server.settings(world.url), auto_thread=True)
        self._rooms, self._root = {}, None

    def create(self, settings, http):
        return package.create(settings, http)

    async def say(self, text, where="private", *, mention=False, file=None):
        if (private := where == "private") not in self._rooms:
            others = [] if private else [await self._server.person("Bob")]
            self._rooms[private] = await self._world.room(*others, encrypted=private)
        room = self._rooms[private]
        if where == "thread":
            self._root = self._root or await room.say("A topic")
        if file:
            await self._ann.send_file(room.id, file[0], "application/octet-stream", file[1])
        else:
            thread = self._root if where == "thread" else None
            await room.say(text, mention=mention and self._server.bot, thread=thread)

    async def reply(self, message, text):
        await self._rooms[False].say(text, reply_to=message)

    async def look(self, place):
        events, bot = await self._ann.history(place.chat), self._server.bot
        await self._ann.sync()
        here = (it for it in messages_in(events, bot) if it.thread == place.thread)
        return Screen(
            messages=[await self._read(it) for it in here],
            typing=bot in self._ann.client.rooms[place.chat].typing_users,
            reacted=any(it["type"] == "m.reaction" and it["sender"] == bot for it in events),
        )

    async def _read(self, shown):
        content = shown.content
        file = "filename" in content and (content["filename"], await self._ann.download(content))
        return ShownMessage(
            id=shown.id,
            text=shown.text,
            buttons=list(shown.buttons),
            file=file or None,
            notifies=content.get("m.mentions") != {},
        )

    async def press(self, place, message, label):
        async def reaction():
            shown = await self._server.shown(self._ann, place.chat)
            return next(it for it in shown if it.id == message).buttons.get(label)

        await self._ann.react(place.chat, message, await eventually(reaction))

    @contextlib.asynccontextmanager
    async def failing(self, failure):
        if failure == "blocked":
            await self._ann.client.room_kick(self._rooms[True].id, self._server.bot)
        else:
            kind, fault = FAULTS[failure]
            self._server.fault = lambda request: fault if kind in (None, request.kind) else None
        try:
            yield
        finally:
            self._server.fault = lambda _: None


@pytest.mark.parametrize("promise", PROMISES)
async def test_it_keeps_the_promise(matrix, promise, tmp_path, monkeypatch):
    monkeypatch.setattr(remote, "FIRST_PAUSE", 0.01)
    await verify(MatrixDriver(matrix), promise, tmp_path)
