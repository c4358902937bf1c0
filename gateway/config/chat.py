"""The settings that hold in one chat."""

from dataclasses import dataclass
from typing import Any, Literal

from adapters.settings import BotSettings, PlatformSettings
from adapters.types import Place
from gateway.config.platforms import chat_profiles, platform_profile
from gateway.config.profile import Profile
from gateway.config.settings import Settings


@dataclass(frozen=True, slots=True, kw_only=True)
class ChatSettings:
    """A chat's `Profile`, over its platform's, over the general settings."""

    system_prompt: str
    toolsets: list[str]
    guest_toolsets: list[str]
    busy: Literal["queue", "steer", "interrupt"]
    model: str | None = None
    hooks: list[str] | None = None
    shared_session: bool = False
    group_context: int = 0
    streaming: bool = True
    commentary: bool = True
    progress: Literal["off", "names", "arguments"] = "names"
    file_over: int | None = None
    typing: bool = True  # no profile sets it; it is off for work that nobody waits for


def chat_settings(settings: Settings, platform: str, place: Place) -> ChatSettings:
    """Resolve the settings of a chat. A thread has those of the chat that holds it."""
    section, agent = settings.platforms[platform], settings.agent
    general = ("system_prompt", "toolsets", "guest_toolsets", "busy")
    values: dict[str, Any] = {name: getattr(agent, name) for name in general}
    own = chat_profiles(section).get(place.chat)
    for profile in filter(None, (platform_profile(section), own)):
        given = ((name, getattr(profile, name)) for name in Profile.__struct_fields__)
        values |= {name: value for name, value in given if value is not None}
    if values.get("group_context") and (place.private or place.chat not in named_chats(section)):
        del values["group_context"]  # anyone can add a bot to a group
    return ChatSettings(**values)


def named_chats(section: PlatformSettings) -> set[str]:
    """Return the ids of the chats that a platform's settings name."""
    if not isinstance(section, BotSettings):
        return set()
    return {*section.allowed_chats, *section.free_chats, *section.chats}


def profiles(settings: Settings) -> list[Profile]:
    """Return every platform's profile and every chat's."""
    sections = settings.platforms.values()
    chats = [chat for section in sections for chat in chat_profiles(section).values()]
    return [*map(platform_profile, sections), *chats]
