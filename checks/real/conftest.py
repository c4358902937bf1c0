"""Conversations with real models, through the fake Telegram and Discord. `make real` runs them."""

import pytest

from agent.local_time import time_line
from checks.real.installing import install_servers
from gateway.handlers import turn_input
from tests.conftest import each, make_world, world  # noqa: F401

NOON = 1_780_315_200  # 1 June 2026, UTC


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: left out of CI, for the time that it takes")


def pytest_sessionstart():
    install_servers()


@pytest.fixture(autouse=True)
def same_time_of_day(monkeypatch):
    """Tell the model one fixed time, since a small model's answer changes with each minute."""
    monkeypatch.setattr(turn_input, "time_line", lambda _now, zone, _written: time_line(NOON, zone))
