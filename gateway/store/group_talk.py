"""What was last said in groups that have `group_context`, whoever it was said to.

A line's id says when it arrived, and an edit gives it a new one. So a conversation needs only one
number to know what it has not had. `route` and `sender` say whose line it is.
"""

from collections.abc import Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from adapters.types import Inbound, Place
from gateway.store.database import Tx, dump
from gateway.store.sessions import NAME_CHARS, Session, person

_PLACE = "route = ? AND chat = ? AND thread = ?"
# Telegram's times are in whole seconds, and ids that are numbers then tell the order.
_NEWEST_FIRST = "at DESC, length(message) DESC, message DESC"


class Line(Struct, frozen=True):
    id: int
    inbound: Inbound  # with `corrects` if it has been edited
    for_bot: bool  # so its sender's session has it as a turn


def add(tx: Tx, route: str, said: Inbound, keep: int) -> None:
    """Store a message or its edit, and keep only the newest lines of that place."""
    key = (*_place(route, said.place), said.id)
    old = tx.row(f"SELECT * FROM group_talk WHERE {_PLACE} AND message = ?", *key)
    if old:
        before = msgspec.json.decode(old["inbound"], type=Inbound)
        if not said.corrects or (before.text, before.forwards) == (said.text, said.forwards):
            return
        said = replace(said, at=before.at)
        remove(tx, route, said)
    tx.execute(
        "INSERT INTO group_talk (route, chat, thread, message, sender, inbound, for_bot, at)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
        *(*key, said.sender, dump(said), said.addressed or bool(old and old["for_bot"]), said.at),
    )
    # Counted apart, or questions to the bot would push out the talk that they ask about.
    tx.execute(
        "DELETE FROM group_talk WHERE id IN (SELECT id FROM (SELECT id, row_number() OVER"
        f" (PARTITION BY for_bot ORDER BY {_NEWEST_FIRST}) AS n FROM group_talk WHERE {_PLACE}) r"
        " WHERE n > ? + for_bot)",
        *(*_place(route, said.place), keep),
    )


def set_for_bot(tx: Tx, route: str, message: Inbound) -> None:
    """Note that a line has become part of a turn, as a forward does when its comment follows."""
    sql = "UPDATE group_talk SET for_bot = 1 WHERE route = ? AND chat = ? AND message = ?"
    tx.execute(sql, route, message.place.chat, message.id)


def remove(tx: Tx, route: str, said: Inbound) -> None:
    sql = f"DELETE FROM group_talk WHERE {_PLACE} AND message = ?"
    tx.execute(sql, *_place(route, said.place), said.id)


def since(tx: Tx, route: str, places: Sequence[Place], line: int, oldest: float) -> list[Line]:
    """Return the lines that arrived after `line` and were written after `oldest`, newest first."""
    rows = tx.rows(
        f"SELECT * FROM group_talk WHERE ({' OR '.join([_PLACE] * len(places))})"
        f" AND id > ? AND at > ? ORDER BY {_NEWEST_FIRST}",
        *(part for place in places for part in _place(route, place)),
        *(line, oldest),
    )
    return [
        Line(row["id"], msgspec.json.decode(row["inbound"], type=Inbound), bool(row["for_bot"]))
        for row in rows
    ]


def note_overheard(tx: Tx, session: Session, talk: Sequence[Inbound], now: float) -> None:
    """Record whose lines a session was told, which no summary of its history will say."""
    for sender, name in {(it.sender, it.sender_name[:NAME_CHARS]) for it in talk}:
        tx.execute(
            "INSERT INTO overheard VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
            *(
                f"{session.id}:{sender}:{name}",
                session.id,
                person(session.route, sender),
                name,
                now,
            ),
        )


def _place(route: str, place: Place) -> tuple[str, str, str]:
    return route, place.chat, place.thread
