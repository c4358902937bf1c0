"""Finds the linked accounts that a piece of work may draw on."""

from msgspec.structs import replace

from adapters.types import Place
from gateway.config.active import ActiveConfig
from gateway.store import links
from gateway.store.database import Tx
from gateway.store.links import Account
from gateway.store.sessions import parse_address
from gateway.work.access import role_in


def sharing_accounts(tx: Tx, config: ActiveConfig, account: str) -> list[Account]:
    """Return the accounts whose notes, past and jobs this one may use now, itself too."""
    return links.sharing(present_accounts(tx, config, account), account)


def present_accounts(tx: Tx, config: ActiveConfig, account: str) -> list[Account]:
    """Return all of a person's accounts, and bring their stored roles up to date."""
    stored = links.of_person(tx, account)
    if len(stored) == 1:
        return stored
    present = [replace(it, role=private_role(tx, config, it.id)) for it in stored]
    for changed in sorted(set(present) - set(stored), key=lambda it: it.id):
        links.set_role(tx, changed.id, changed.role)
    return present


def private_role(tx: Tx, config: ActiveConfig, account: str) -> str:
    """Return the role that an account has in its private chat, or "" if it has none."""
    platform, sender = parse_address(account)
    if platform not in config.settings.platforms:
        return ""
    return role_in(tx, config.settings, platform, sender, Place("")) or ""
