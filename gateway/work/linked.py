"""Finds an author's role, and the linked accounts that their work may draw on."""

from msgspec.structs import replace

from adapters.types import Inbound, Role
from gateway.config.settings import Settings
from gateway.store import links
from gateway.store.database import Tx
from gateway.store.links import Account
from gateway.store.sessions import person
from gateway.work.access import private_role, role_among


def role_and_accounts(
    tx: Tx, settings: Settings, route: str, author: Inbound
) -> tuple[Role | None, list[Account]]:
    """Return the author's role, and the accounts whose notes, past and jobs they may use now."""
    account = person(route, author.sender)
    accounts = present_accounts(tx, settings, account)
    return role_among(accounts, settings, route, author), links.sharing(accounts, account)


def present_accounts(tx: Tx, settings: Settings, account: str) -> list[Account]:
    """Return all of a person's accounts, and bring their stored roles up to date."""
    stored = links.of_person(tx, account)
    if len(stored) == 1:
        return stored
    present = [replace(it, role=private_role(stored, settings, it.id)) for it in stored]
    for changed in sorted(set(present) - set(stored), key=lambda it: it.id):
        links.set_role(tx, changed.id, changed.role)
    return present
