"""Drivers of the conformance suite for the fake Telegram and Discord."""

import contextlib
import importlib
import re

from adapters.conformance import Driver, Screen, ShownMessage
from tests.fakes.chat import Fault
from tests.fakes.discord_rules import as_read
from tests.fakes.server import serving
from tests.fakes.telegram_rules import units

USER, THREAD = 1234, 7
FAULTS = {
    "outage": (None, Fault(503)),
    "rate_limit": ("send", Fault(retry_after=1)),
    "lost_answer": ("send", Fault(drop=True, after=True)),
}


class FakeDriver(Driver):
    user = str(USER)

    def __init__(self, fake, url, **settings):
        self.fake, self.package = fake, importlib.import_module(f"adapters.{fake.name}")
        self.settings = self.package.Settings(**fake.settings(url) | settings)

    def create(self, settings, http):
        return self.package.create(settings, http)

    async def say(self, text, where="private", *, mention=False, file=None):
        await self.fake.say(
            USER,
            text,
            chat=None if where == "private" else self.fake.group,
            thread=THREAD if where == "thread" else None,
            mention=mention,
            file=file and (file[0], "application/octet-stream", file[1]),
        )

    async def reply(self, message, text):
        number = int(message.replace(".", ""))  # which Slack's ids have in them
        await self.fake.say(USER, text, chat=self.fake.group, reply_to=number)

    async def look(self, place):
        chat, thread = self.fake.chats[int(place.chat)], int(place.thread or 0) or None
        taken = [it for it in self.fake.requests if it.chat == int(place.chat) and it.status < 300]
        return Screen(
            messages=[
                self._read(it, taken) for it in chat.messages.values() if it.thread == thread
            ],
            typing=any(it.kind == "typing" for it in taken),
            draft=" ".join(chat.drafts.values()),
            reacted=any("react" in it.kind.lower() for it in taken),
        )

    def _read(self, message, requests):
        text, notifies = message.text, False
        if self.fake.name == "discord":
            notifies = any(message.text == as_read(it) for it in self.fake.pings)
        elif sent := [it.params for it in requests if it.params.get("text") == text]:
            entities = sent[-1].get("entities", [])
            notifies = any(map(_mentions, sent))
            text += "".join(f" {entity['url']}" for entity in entities if "url" in entity)
        buttons, file = list(message.buttons), message.file
        return ShownMessage(
            id=str(message.id), text=text, buttons=buttons, file=file, notifies=notifies
        )

    async def press(self, place, message, label):
        await self.fake.press(USER, int(place.chat), label)

    @contextlib.asynccontextmanager
    async def failing(self, failure):
        if failure == "blocked":
            self.fake.blocked.add(USER)
        else:
            kind, fault = FAULTS[failure]
            self.fake.fault = lambda request: fault if kind in (None, request.kind) else None
        try:
            yield
        finally:
            self.fake.blocked.clear()
            self.fake.fault = lambda _: None


def _mentions(params):
    """Telegram makes a mention of each @name outside code, and of a link to a user."""
    text, entities = params["text"], params.get("entities", [])
    code = [(it["offset"], it["length"]) for it in entities if it["type"] in ("code", "pre")]
    starts = (units(text[: it.start()]) for it in re.finditer(r"(?<!\w)@\w{3}", text))
    bare = any(not any(at <= start < at + length for at, length in code) for start in starts)
    return bare or any(it.get("url", "").startswith("tg:") for it in entities)


@contextlib.asynccontextmanager
async def driving(fake, **settings):
    fake.enforce_rates = False
    async with serving(fake) as url:
        driver = FakeDriver(fake, url, **settings)
        driver.mentions = f"[Ann](tg://user?id={USER}) <@&{USER}>"
        yield driver
