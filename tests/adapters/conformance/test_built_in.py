"""Telegram and Discord keep every promise of the conformance suite."""

import pytest

from adapters import remote
from adapters.conformance import PROMISES, verify
from tests.adapters.conformance.drivers import driving
from tests.fakes.discord import FakeDiscord
from tests.fakes.telegram import FakeTelegram
from tests.ports import reserved_port


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(remote, "FIRST_PAUSE", 0.01)


@pytest.mark.parametrize("promise", PROMISES)
@pytest.mark.parametrize(
    ("platform", "settings"),
    [(FakeTelegram, {}), (FakeDiscord, {"auto_thread": True})],
    ids=["telegram", "discord"],
)
async def test_it_keeps_the_promise(platform, settings, promise, tmp_path):
    async with driving(platform(), **settings) as driver:
        driver.fake.enforce_rates = "burst" in promise
        await verify(driver, promise, tmp_path)
    assert driver.fake.refused == []


@pytest.mark.parametrize("promise", [it for it in PROMISES if "crash" in it or "store" in it])
async def test_a_webhook_is_served_and_confirms_after_the_commit(promise, tmp_path):
    port = reserved_port()
    hook = {"webhook_url": f"http://127.0.0.1:{port}/hook", "webhook_secret": "s" * 20}
    async with driving(FakeTelegram(), **hook) as driver:
        driver.port = port
        await verify(driver, promise, tmp_path)
    assert driver.fake.webhook["url"] == hook["webhook_url"]
