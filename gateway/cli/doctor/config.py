"""Checks the config and the home folder, without the network."""

from collections.abc import AsyncIterator

from adapters.types import Finding
from gateway.cli.doctor.examining import error, ok, warning
from gateway.cli.doctor.public import check_public
from gateway.config.platforms import connected_bots, half_connected
from gateway.config.settings import Config, StartError
from gateway.runtime import home


async def check_config(config: Config) -> AsyncIterator[Finding]:
    yield ok(f"The config in {config.home} is valid")
    if (dotenv := config.home / ".env").exists() and dotenv.stat().st_mode & 0o077:
        yield warning("Other users can read or change .env", f"Run `chmod 600 {dotenv}`.")
    if not any(it.configured for it in config.settings.platforms.values()):
        yield warning("No bot is connected, so only `sluice chat` works", "Run `sluice setup`.")
    for lack in half_connected(config.settings.platforms):
        yield warning(lack, "Set that, or run `sluice setup`.")
    for name, why in config.broken_platforms.items():
        yield error(f"{name.title()} cannot be used", why)
    for name, bot in connected_bots(config.settings.platforms).items():
        if not bot.allowed_users:
            yield warning(f"{name.title()} has no allowed_users", "Run `sluice setup`.")
        for finding in check_public(config.settings, name):
            yield finding
    if config.home.exists():
        try:
            home.prepare(config.home)
        except StartError as refusal:
            yield error("The home folder cannot be written", str(refusal))
