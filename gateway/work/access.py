"""Who may do what. Asked when a message arrives, and again whenever work runs in their name."""

from adapters.settings import BotSettings, PlatformSettings
from adapters.types import Inbound, Role
from gateway.store import pairing
from gateway.store.database import Tx
from gateway.store.sessions import person


def role_of(tx: Tx, settings: PlatformSettings, route: str, inbound: Inbound) -> Role | None:
    """None for a stranger."""
    if not isinstance(settings, BotSettings):
        return inbound.role
    if inbound.sender in settings.allowed_users:
        return "owner"
    paired, place = pairing.role(tx, person(route, inbound.sender)), inbound.place
    if paired == "owner" or place.private:
        return paired or inbound.role
    if place.chat in settings.allowed_chats:
        return "guest"
    return inbound.role or (paired if place.chat in settings.free_chats else None)
