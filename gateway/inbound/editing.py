"""Puts an edit where it belongs. It never runs a command, and starts no second turn."""

from msgspec.structs import replace

from adapters.types import Inbound, Place
from gateway.handlers.edits import corrected, waiting_for
from gateway.inbound.queueing import (
    Entrance,
    enqueue,
    enter_session,
    refuse,
    too_long,
    typed_command,
)
from gateway.store import arrivals, edits, inbox, sessions
from gateway.store.database import Tx

RECENT_SECONDS = 3600  # how old a message may be for an edit to bring it to the bot's notice


def accept_edit(tx: Tx, entrance: Entrance, edit: Inbound, now: float) -> None:
    """Correct the message if it still waits, and keep the edit for the session's next turn.

    A message that the bot never took, as when the mention was forgotten, is taken now instead.
    """
    config, route = entrance.config, entrance.route
    original = replace(edit, id=edit.corrects, corrects="", more_follows=False)
    if not arrivals.was_seen(tx, route, original):
        if not edit.addressed or typed_command(original):
            return
        if now - edit.at < RECENT_SECONDS and arrivals.first_sight(tx, route, original, now):
            enqueue(tx, entrance, original, now)
            return
    if not arrivals.first_sight(tx, route, edit, now):
        return
    own_thread = Place(edit.place.chat, edit.ref, private=False)
    if entrance.abilities.opens_threads and sessions.at_place(tx, route, own_thread):
        edit = replace(edit, place=own_thread)
    session = sessions.lock(tx, enter_session(tx, config, route, edit, now))
    if why := too_long(entrance.limits, edit):
        refuse(tx, entrance, session.id, edit, why, "", now)
        return
    if waiting := waiting_for(tx, session, edit):
        work, item = waiting
        inbox.correct(tx, work, corrected(item, edit))
    # Kept in either case, since a running turn may be taking in the waiting message just now.
    edits.put(tx, session, edit, now)
