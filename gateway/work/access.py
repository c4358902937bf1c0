"""Who may do what. Asked when a message arrives, and again whenever work runs in their name.

A block comes before every way in, and holds for all of a person's linked accounts.
"""

from collections.abc import Sequence

from adapters.base import Adapter
from adapters.settings import BotSettings
from adapters.types import Inbound, Place, Role
from gateway.config.platforms import bots_of
from gateway.config.settings import Settings
from gateway.store import links, pairing
from gateway.store.database import Tx
from gateway.store.links import Account
from gateway.store.posts import trigger_of
from gateway.store.sessions import parse_address, person, platform_of


def role_of(tx: Tx, settings: Settings, route: str, inbound: Inbound) -> Role | None:
    """Return the sender's role there, or None for a stranger and for someone who is blocked."""
    account = person(route, inbound.sender)
    accounts = links.of_person(tx, account) if bot_of(settings, account) else []
    return role_among(accounts, settings, route, inbound)


def role_among(
    accounts: Sequence[Account], settings: Settings, route: str, inbound: Inbound
) -> Role | None:
    """Do as `role_of`, with all of the sender's accounts read already."""
    bot = settings.platforms[platform_of(route)]
    if not isinstance(bot, BotSettings) or trigger_of(inbound.sender):
        return inbound.role
    account, place = person(route, inbound.sender), inbound.place
    if _any_blocked(settings, accounts):
        return None
    paired = next(it.paired for it in accounts if it.id == account)
    if inbound.sender in bot.allowed_users or paired == "owner":
        return "owner"
    anyone: Role | None = "guest" if bot.public and inbound.sender else None
    if place.private:
        return paired or inbound.role or anyone
    if place.chat in bot.allowed_chats:
        return "guest"
    return inbound.role or (paired if place.chat in bot.free_chats else None) or anyone


def role_in(tx: Tx, settings: Settings, route: str, sender: str, place: Place) -> Role | None:
    """Return the role that a message from this sender would have there, if no platform vouched."""
    return role_of(tx, settings, route, _blank_message(sender, place))


def private_role(accounts: Sequence[Account], settings: Settings, account: str) -> str:
    """Return the role that one of a person's accounts has in private, or "" if it has none."""
    platform, sender = parse_address(account)
    if platform not in settings.platforms:
        return ""
    return role_among(accounts, settings, platform, _blank_message(sender, Place(""))) or ""


def trigger_behind(adapter: Adapter, author: Inbound) -> str:
    """Return the name of the trigger that this author stands for, or "" for a person.

    A local adapter has no triggers, whatever its senders are called.
    """
    return "" if adapter.abilities.local else trigger_of(author.sender)


def is_blocked(tx: Tx, settings: Settings, account: str) -> bool:
    return bool(bot_of(settings, account)) and _any_blocked(settings, links.of_person(tx, account))


def is_blocked_by_config(settings: Settings, account: str) -> bool:
    bot = bot_of(settings, account)
    return bot is not None and parse_address(account).id in bot.blocked_users


def bot_of(settings: Settings, account: str) -> BotSettings | None:
    """Return the settings of an account's platform, or None if that is no bot's."""
    section = settings.platforms.get(parse_address(account).platform)
    return section if isinstance(section, BotSettings) else None


def listed_owners(settings: Settings) -> list[str]:
    """Return the accounts in every bot's `allowed_users`, in their order."""
    bots = bots_of(settings.platforms)
    return [person(name, user) for name, bot in bots.items() for user in bot.allowed_users]


def listed_as_blocked(settings: Settings) -> list[str]:
    """Return the accounts in every bot's `blocked_users`."""
    bots = bots_of(settings.platforms)
    return [person(name, user) for name, bot in bots.items() for user in bot.blocked_users]


def owners(tx: Tx, settings: Settings) -> list[str]:
    """Return the owners who are not blocked: the listed ones, and then the paired ones."""
    named = dict.fromkeys((*listed_owners(settings), *pairing.owners(tx)))
    return [it for it in named if not is_blocked(tx, settings, it)]


def _blank_message(sender: str, place: Place) -> Inbound:
    return Inbound(id="", place=place, sender=sender, text="", at=0)


def _any_blocked(settings: Settings, accounts: Sequence[Account]) -> bool:
    return any(it.blocked or is_blocked_by_config(settings, it.id) for it in accounts)
