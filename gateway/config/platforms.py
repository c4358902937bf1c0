"""Finds the platforms, and derives each one's config section and variables from its `Settings`.

One section of the file holds the adapter's settings and the gateway's `Profile` side by side. Its
type is built here, as a subclass of the adapter's struct, so that one pass reads both and a
misspelt key is compared with the keys of both.
"""

import functools
import sys
from collections.abc import Callable, Iterator, Mapping
from types import GenericAlias
from typing import Annotated, Any, cast

import msgspec

from adapters import finding
from adapters.errors import Misconfigured
from adapters.settings import BotSettings, PlatformSettings
from gateway.config.profile import Profile


def find_platforms(
    is_wanted: Callable[[str], bool],
) -> tuple[dict[str, type[PlatformSettings]], dict[str, str]]:
    """Return the type of each platform's section, and why each broken platform has none.

    One from another distribution is imported only if it is wanted. From then on it stays, since
    its adapter may be running when a reload no longer names it.
    """
    names, types, broken = finding.built_in(), {}, {}
    for name, modules in finding.installed().items():
        if name not in names and (modules[0] in sys.modules or is_wanted(name)):
            names.append(name)
    for name in names:
        try:
            with finding.blaming(name):
                types[name] = _section_type(finding.load(name).Settings)
        except Misconfigured as error:
            broken[name] = str(error)
    return types, broken


@functools.cache  # structs are equal only if their type is the same, and a reload compares them
def _section_type(own: type[PlatformSettings]) -> type[PlatformSettings]:
    fields: list[Any] = [(it.name, it.type, None) for it in msgspec.structs.fields(Profile)]
    if not issubclass(own, BotSettings):
        fields = [it for it in fields if it[0] != "group_context"]  # only a bot is in groups
    else:
        user, chat = Annotated[str, own.user_id], Annotated[str, own.chat_id]
        fields += [
            ("allowed_users", GenericAlias(list, user), []),
            ("blocked_users", GenericAlias(list, user), []),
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


def how_to_connect(platforms: Mapping[str, PlatformSettings]) -> str:
    """Name the variables that connect each bot, for an operator who has none."""
    ways = (
        " with ".join(variable_name(name, it.suffix) for it in bot.connection)
        for name, bot in bots_of(platforms).items()
    )
    return f"run `sluice setup`, or set {', or '.join(ways)}"


def half_connected(platforms: Mapping[str, PlatformSettings]) -> Iterator[str]:
    """Say what each bot lacks that has a secret, and is not started for want of the rest."""
    for name, bot in bots_of(platforms).items():
        if not bot.configured and any(it.secret and it not in bot.missing for it in bot.connection):
            lacks = (f"{it.key} ({variable_name(name, it.suffix)})" for it in bot.missing)
            yield f"{name.title()} is not connected, since it lacks {' and '.join(lacks)}"


def bots_of(platforms: Mapping[str, PlatformSettings]) -> dict[str, BotSettings]:
    """Return the bots' sections, beginning with the one that is the quickest to connect."""
    bots = [(name, it) for name, it in platforms.items() if isinstance(it, BotSettings)]
    return dict(sorted(bots, key=lambda it: (len(it[1].connection), len(it[1].setup_help))))


def connected_bots(platforms: Mapping[str, PlatformSettings]) -> dict[str, BotSettings]:
    """Return the sections of the bots that have all that they need to connect."""
    return {name: bot for name, bot in bots_of(platforms).items() if bot.configured}
