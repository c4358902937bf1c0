"""Checks the blocks of a bot, and what a public one lets anybody do."""

from collections.abc import Iterator

from adapters.types import Finding, Place
from gateway.cli.doctor.examining import ok, warning
from gateway.config.chat import chat_settings, named_chats
from gateway.config.limits import all_guests_per_day, limits_for
from gateway.config.platforms import bots_of
from gateway.config.settings import Settings

# Any toolset that is in neither of these is the operator's own, and may do anything.
_HARMLESS = {"documents", "memory", "schedule", "skills", "tasks"}
_RISKS = {
    "core": "use every tool that is installed",
    "terminal": "ask to run commands on this machine",
    "files": "fill this machine's disk",
    "web": "fetch pages from this machine's address",
}


def check_public(settings: Settings, platform: str) -> Iterator[Finding]:
    bot, name = bots_of(settings.platforms)[platform], platform.title()
    if both := [it for it in bot.allowed_users if it in bot.blocked_users]:
        what = f"{name} has owners in blocked_users, which wins: {', '.join(both)}"
        yield warning(what, "Take them out of one of the two lists.")
    if not bot.public:
        return
    own = limits_for(settings, platform, guest=True)
    yield ok(
        f"{name} is public. A guest has {own.messages_per_minute:,} messages a minute and "
        f"{own.user_tokens_per_day:,} tokens a day, and all guests together "
        f"{all_guests_per_day(settings)[0]:,} tokens",
    )
    places = [Place(chat) for chat in ("", *named_chats(bot))]
    toolsets = {
        it for place in places for it in chat_settings(settings, platform, place).guest_toolsets
    }
    for toolset in sorted(toolsets - _HARMLESS):
        risk = _RISKS.get(toolset, "have its tools run")
        what = f"Anyone on {name} has the toolset {toolset}, and so can {risk}"
        yield warning(what, "Take it out of guest_toolsets, unless that is meant.")
    if settings.limits.concurrent_turns == 1:
        what = "With one turn at a time, an owner waits for whichever guest is being answered"
        yield warning(what, "Set limits.concurrent_turns to 2 or more.")
