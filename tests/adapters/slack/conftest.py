"""`bot` is the adapter alone and `slack` a gateway, both on the fake Slack.

Both lift the rate budgets, as the other platforms' fixtures do, unless a test is marked `paced`.
"""

import pytest

from adapters import remote
from tests.adapters.bots import bot_on
from tests.adapters.slack.worlds import lift_rates, on_slack
from tests.fakes.slack import FakeSlack


@pytest.fixture(autouse=True)
def without_waits(request, monkeypatch):
    monkeypatch.setattr(remote, "FIRST_PAUSE", 0.01)
    if not request.node.get_closest_marker("paced"):
        lift_rates(monkeypatch)


@pytest.fixture
async def bot():
    async with bot_on(FakeSlack()) as bot:
        yield bot
    assert bot.fake.refused == []


@pytest.fixture
async def slack(make_world, monkeypatch):
    return await on_slack(make_world, monkeypatch)
