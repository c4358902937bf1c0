"""Checks that a bot's platform accepts it, and whether `group_context` has an effect there."""

from collections.abc import AsyncIterator, Iterator

from adapters.types import Finding, Place
from gateway.cli.doctor.examining import ok, warning
from gateway.cli.platforms import adapter_for
from gateway.config.chat import chat_settings, named_chats
from gateway.config.platforms import platform_profile
from gateway.config.settings import Config, Settings


async def check_bot(name: str, config: Config) -> AsyncIterator[Finding]:
    async with adapter_for(name, config) as adapter:
        for finding in await adapter.check():
            yield finding
    for finding in _group_context(config.settings, name):
        yield finding


def _group_context(settings: Settings, platform: str) -> Iterator[Finding]:
    """Say where members' talk is stored. The adapter's check says whether the bot receives it."""
    section, name = settings.platforms[platform], platform.title()
    groups = [Place(chat, private=False) for chat in named_chats(section)]
    if count := sum(chat_settings(settings, platform, it).group_context > 0 for it in groups):
        yield ok(
            f"group_context stores members' talk in {count} chat{'s' * (count != 1)}, as far as "
            f"{name} lets the bot read messages that are not for it",
        )
    elif platform_profile(section).group_context:
        what = f"group_context has no effect, since the settings of {name} name no group"
        yield warning(what, "Put the group's id in allowed_chats, or under chats.")
