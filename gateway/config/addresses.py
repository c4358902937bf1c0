"""Checks an address that the bot posts to: a trigger's, the review chat's or `sluice send`'s."""

from gateway.config.platforms import bots_of
from gateway.config.settings import Settings


def address_fault(settings: Settings, to: str, *, may_be_unconnected: bool = False) -> str:
    """Return why nothing can be posted to `to`, as the end of a sentence, or "" if it can."""
    bots = bots_of(settings.platforms)
    platform, _, chat = to.partition(":")
    if platform not in bots or not chat:
        forms = " or ".join(sorted(bots))
        return f"is written PLATFORM:ID, such as telegram:1234, where PLATFORM is {forms}"
    bot = bots[platform]
    if not (bot.chat_id.matches(chat) or bot.user_id.matches(chat)):
        return f"names no chat or person, since {platform} takes {bot.chat_id.description}"
    if not (bot.configured or may_be_unconnected):
        return f"is on {platform}, which is not connected; `sluice setup` connects it"
    return ""
