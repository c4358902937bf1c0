"""Finds the platforms, and derives each one's config section and variables from its `Settings`.

One section of the file holds the adapter's settings and the gateway's `Profile` side by side. Its
type is built here, as a subclass of the adapter's struct, so that one pass reads both and a
misspelt key is compared with the keys of both.
"""

import functools
import importlib
import pkgutil
from collections.abc import Mapping
from types import GenericAlias
from typing import Annotated, Any, cast

import msgspec

import adapters
from adapters.settings import BotSettings, PlatformSettings
from gateway.config.profile import Profile


def section_types() -> dict[str, type[PlatformSettings]]:
    """Return the type of each platform's section, by the platform's name."""
    names = (module.name for module in pkgutil.iter_modules(adapters.__path__) if module.ispkg)
    packages = {name: importlib.import_module(f"adapters.{name}") for name in names}
    return {
        name: _section_type(package.Settings)
        for name, package in packages.items()
        if hasattr(package, "Settings")
    }


@functools.cache  # structs are equal only if their type is the same, and a reload compares them
def _section_type(own: type[PlatformSettings]) -> type[PlatformSettings]:
    fields: list[Any] = [(it.name, it.type, None) for it in msgspec.structs.fields(Profile)]
    if issubclass(own, BotSettings):
        user, chat = Annotated[str, own.user_id], Annotated[str, own.chat_id]
        fields += [
            ("allowed_users", GenericAlias(list, user), []),
            ("allowed_chats", GenericAlias(list, chat), []),
            ("free_chats", GenericAlias(list, chat), []),
            ("chats", GenericAlias(dict, (chat, Profile)), {}),
        ]
    section = msgspec.defstruct(own.__name__, fields, bases=(own,), kw_only=True)
    return cast(type[PlatformSettings], section)


def platform_profile(section: PlatformSettings) -> Profile:
    """Return the profile that a section sets for its whole platform."""
    return msgspec.convert(section, Profile, from_attributes=True)


def chat_profiles(section: PlatformSettings) -> Mapping[str, Profile]:
    """Return the profiles that a section sets for single chats, by chat id."""
    return cast(Mapping[str, Profile], section.chats) if isinstance(section, BotSettings) else {}


def variable_name(platform: str, suffix: str) -> str:
    return f"{platform.upper()}_{suffix}"


def bot_variables(platforms: Mapping[str, type[PlatformSettings]]) -> dict[str, str]:
    """Map each variable of a bot platform to the dotted name of the setting that it overrides."""
    variables = {}
    for name, section in platforms.items():
        if issubclass(section, BotSettings):
            keys = {it.suffix: it.key for it in section.connection}
            for suffix, key in (keys | {"ALLOWED_USERS": "allowed_users"}).items():
                variables[variable_name(name, suffix)] = f"platforms.{name}.{key}"
    return variables
