"""Slack keeps every promise of the conformance suite."""

import pytest

from adapters.conformance import PROMISES, Screen, ShownMessage, verify
from tests.adapters.conformance.drivers import USER, FakeDriver
from tests.fakes.server import serving
from tests.fakes.slack import FakeSlack
from tests.fakes.slack_workspace import ts_of


class SlackDriver(FakeDriver):
    user = f"U{USER}"
    mentions = f"<!subteam^S1> <!everyone> [Ann](<@U{USER}>) `<!here>` &lt;!channel&gt;"

    async def look(self, place):
        chat, thread = int(place.chat[1:]), self.fake.thread_number(place.thread)
        messages = [
            ShownMessage(
                id=ts_of(it.id),
                text=" ".join([it.text, *self.fake.hidden.get(it.id, ())]),
                buttons=list(it.buttons),
                file=it.file,
                notifies=it.text in self.fake.pings,
            )
            for it in self.fake.chats[chat].messages.values()
            if it.thread == thread
        ]
        return Screen(messages=messages, reacted=bool(self.fake.chats[chat].reactions))

    async def press(self, place, message, label):
        await self.fake.press(USER, int(place.chat[1:]), label)


@pytest.mark.parametrize(
    "promise", [pytest.param(it, marks=[pytest.mark.paced] * ("burst" in it)) for it in PROMISES]
)
async def test_it_keeps_the_promise(promise, tmp_path):
    fake = FakeSlack()
    fake.enforce_rates = "burst" in promise
    async with serving(fake) as url:
        await verify(SlackDriver(fake, url, auto_thread=True), promise, tmp_path)
    assert fake.refused == fake.unfurled == []
