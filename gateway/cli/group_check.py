"""What `sluice doctor` says of `group_context`."""

from collections.abc import Iterator

from adapters.types import Finding, Place
from gateway.config.chat import chat_settings, named_chats
from gateway.config.platforms import platform_profile
from gateway.config.settings import Settings


def check_group_context(settings: Settings, platform: str) -> Iterator[Finding]:
    """The adapter's own check says whether the bot receives that talk."""
    section, name = settings.platforms[platform], platform.title()
    groups = [Place(chat, private=False) for chat in named_chats(section)]
    if count := sum(chat_settings(settings, platform, it).group_context > 0 for it in groups):
        yield Finding(
            "ok",
            f"group_context stores members' talk in {count} chat{'s' * (count != 1)}, as far as "
            f"{name} lets the bot read messages that are not for it",
        )
    elif platform_profile(section).group_context:
        what = f"group_context has no effect, since the settings of {name} name no group"
        yield Finding("warning", what, "Put the group's id in allowed_chats, or under chats.")
