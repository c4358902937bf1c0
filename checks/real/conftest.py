"""Conversations with real models, through the fake Telegram and Discord. `make real` runs them."""

from checks.real.installing import install_servers
from tests.conftest import each, make_world, world  # noqa: F401


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: left out of CI, for the time that it takes")


def pytest_sessionstart():
    install_servers()
