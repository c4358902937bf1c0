"""Blocking, unblocking and revoking, as a chat command, the console and the command line do them.

Each function is one transaction's work. A block ends the person's work in the same commit.
"""

from collections.abc import Iterable

from gateway.config.platforms import bots_of
from gateway.config.settings import Settings
from gateway.store import blocked_work, blocks, links, pairing
from gateway.store.database import Tx
from gateway.store.posts import trigger_of
from gateway.store.sessions import parse_address
from gateway.work import access


class Refused(Exception):
    """Nothing was changed. The message is a sentence for the operator."""


def block(tx: Tx, settings: Settings, who: str, now: float, by: str = "") -> list[str]:
    """Block a person, end their work, and return all their accounts.

    `by` is the owner who asks in a chat. Raises `Refused` if that would lock them out, or the last
    owner. Blocking twice does no harm.
    """
    if trigger_of(parse_address(who).id):
        raise Refused(f"{who} is a trigger. To stop it, take it out of the config.")
    if not access.bot_of(settings, who):
        raise Refused(f"{who} is on no chat platform. To stop an API client, remove its key.")
    accounts = _accounts(tx, settings, who)
    if by in accounts:
        raise Refused("That would block your own account, so nobody was blocked.")
    _keep_an_owner(tx, settings, accounts, who)
    for account in accounts:
        blocks.add(tx, account)
    _end_work(tx, accounts, now)
    return accounts


def unblock(tx: Tx, settings: Settings, who: str) -> list[str]:
    """Give a person the access that they had, and return all their accounts.

    Raises `Refused` if they are not blocked, or if it is the config that blocks them.
    """
    accounts = _accounts(tx, settings, who)
    if listed := next((it for it in accounts if access.is_blocked_by_config(settings, it)), None):
        setting = f"platforms.{listed.partition(':')[0]}.blocked_users"
        raise Refused(f"{listed} is in {setting}. Take them out there, and reload.")
    if not (accounts and blocks.remove(tx, accounts)):
        raise Refused(f"{who} is not blocked.")
    return accounts


def revoke(tx: Tx, settings: Settings, who: str) -> None:
    """Take a pairing back. Raises `Refused` if there is none, or if it is the last owner's."""
    if not pairing.role(tx, who):
        raise Refused(f"{who} is not paired.")
    if who not in access.listed_owners(settings):
        _keep_an_owner(tx, settings, [who], who)
    pairing.revoke(tx, who)


def deny(tx: Tx, who: str) -> None:
    """Drop a request to pair. They can ask again, unless they are blocked."""
    if not pairing.deny(tx, who):
        raise Refused(f"{who} is not waiting to be paired.")


def enforce_config(tx: Tx, settings: Settings, now: float) -> None:
    """End the work of those in `blocked_users`, as a block by command does."""
    listed = access.listed_as_blocked(settings)
    _end_work(tx, {it for who in listed for it in _accounts(tx, settings, who)}, now)


def _accounts(tx: Tx, settings: Settings, who: str) -> list[str]:
    """Return a person's accounts on chat platforms, beginning with `who`."""
    linked = sorted(it.id for it in links.of_person(tx, who))
    return [it for it in dict.fromkeys((who, *linked)) if access.bot_of(settings, it)]


def _keep_an_owner(tx: Tx, settings: Settings, leaving: list[str], who: str) -> None:
    connected = {name for name, bot in bots_of(settings.platforms).items() if bot.configured}
    owners = {it for it in access.owners(tx, settings) if parse_address(it).platform in connected}
    if owners and owners.issubset(leaving):
        raise Refused(f"{who} is the last owner. Make someone else an owner first.")


def _end_work(tx: Tx, accounts: Iterable[str], now: float) -> None:
    by_route: dict[str, list[str]] = {}
    for route, sender in map(parse_address, sorted(accounts)):
        by_route.setdefault(route, []).append(sender)
    for route, senders in by_route.items():
        blocked_work.end_work(tx, route, senders, now)
