"""Keeps the notices of a limit from becoming a flood of their own."""

from gateway.config.limits import favours_owners
from gateway.config.settings import Settings
from gateway.store import counters
from gateway.store.database import Tx
from gateway.store.sessions import Session, person

NOTICES_A_MINUTE = 3  # for one person
NOTICES_A_MINUTE_IN_A_GROUP = 6  # for all its guests, since a bot may send a group only a few


def may_tell(
    tx: Tx, settings: Settings, session: Session, sender: str, now: float, *, guest: bool
) -> bool:
    """Count a refusal, and tell whether it still gets a notice in this minute."""
    who = f"refused:{person(session.route, sender)}"
    if counters.count_message(tx, who, now, now) > NOTICES_A_MINUTE:
        return False
    if session.place.private or not (guest and favours_owners(settings)):
        return True
    group = f"refused in:{session.route}:{session.place.chat}"
    return counters.count_message(tx, group, now, now) <= NOTICES_A_MINUTE_IN_A_GROUP
