"""What triggers and `sluice send` post to a chat.

Each has a session of its own in the chat, as a member would. So a post waits for nobody's turn,
and its text reaches nobody's notes or tools. The chat's other sessions learn of it from the record
of that session's turns, when their own next message comes.
"""

import hashlib

import msgspec
from msgspec import Struct

from adapters.types import Inbound, Place
from gateway.store import arrivals, inbox, sessions, transcript
from gateway.store.database import Tx
from gateway.store.sessions import TRIGGER, Session
from gateway.store.work import IncomingPost, PromptedPost, Task, Work, tag_of

SCRIPT = "sluice/send"  # the name under which `sluice send` posts, which no trigger can have
TOLD = "posted"  # the outcome of the turn in which a conversation learns of a post


class PastPost(Struct, frozen=True):
    """A post that a session has not been told of."""

    turn: str  # the id for the turn that tells it
    asked: Inbound
    prompted: bool  # the model wrote `texts` from what was asked
    texts: list[str]  # any commentary, and then the answer
    at: float


def sender_for(trigger: str) -> str:
    return TRIGGER + trigger


def trigger_of(sender: str) -> str:
    """Return the name of the trigger that this sender stands for, or "" for a person."""
    return sender.removeprefix(TRIGGER) if sender.startswith(TRIGGER) else ""


def message(trigger: str, to: str, text: str, now: float, delivery: str = "") -> Inbound:
    """Return a post as a message to the id in `to`. Its own id is the same for a repeat."""
    digest = hashlib.sha256(delivery.encode(errors="surrogatepass")).hexdigest()[:32]
    return Inbound(
        id=f"{sender_for(trigger)}:{digest if delivery else sessions.new_id()}",
        place=Place(sessions.parse_address(to).id, private=False),
        sender=sender_for(trigger),
        sender_name=trigger,
        role="guest",
        text=text,
        at=now,
    )


def accept(tx: Tx, route: str, post: IncomingPost, now: float) -> str:
    """Put a post in the inbox, and return its turn's id, or "" if it has been accepted before."""
    sent = post.creator
    if not arrivals.first_sight(tx, route, sent, now):
        return ""
    # Its id may turn out to be a person's, so it waits apart from the session that will post it.
    session = sessions.enter(tx, route, sent.place, f"{sent.sender}/incoming", now)
    inbox.add(tx, session, route, post, now, urgent=True, turn=(turn := sessions.new_id()))
    return turn


def is_on_its_way(tx: Tx, turn: str) -> bool:
    sql = "SELECT 1 FROM inbox WHERE turn = ? UNION ALL SELECT 1 FROM outbox WHERE turn = ? LIMIT 1"
    return bool(tx.value(sql, turn, turn))


def failure(tx: Tx, turn: str) -> str:
    """Return why a post did not reach its chat, or "" if nothing went wrong."""
    return (
        tx.value(
            "SELECT CASE WHEN kind = ? THEN text ELSE cause END FROM transcript"
            " WHERE turn = ? AND (kind = ? OR fate = 'undelivered') LIMIT 1",
            *(transcript.FAILURE, turn, transcript.FAILURE),
        )
        or ""
    )


def count_waiting(tx: Tx, route: str, sender: str) -> int:
    """Count what one trigger has in the inbox and the outbox."""
    own = "WHERE route = ? AND sender = ?"
    sql = f"SELECT (SELECT count(*) FROM inbox {own}) + (SELECT count(*) FROM outbox {own})"
    return int(tx.value(sql, route, sender, route, sender))


def under_way(tx: Tx, session: Session) -> Work | None:
    """Return a turn that a trigger has begun in this session's chat."""
    row = tx.row(
        "SELECT i.* FROM sessions s JOIN inbox i ON i.session = s.id WHERE s.route = ?"
        " AND s.chat = ? AND i.kind = ? AND i.fence > 0 AND i.stopped = 0 ORDER BY i.id LIMIT 1",
        *(session.route, session.place.chat, tag_of(PromptedPost)),
    )
    return inbox.from_row(row) if row else None


def known_place(tx: Tx, route: str, chat_or_person: str) -> Place | None:
    """Return the chat of this id, or the private one with this person, if someone wrote there."""
    row = tx.row(
        "SELECT chat, private FROM sessions WHERE route = ? AND member NOT LIKE ?"
        " AND (chat = ? OR member = ? AND private = 1) ORDER BY served DESC LIMIT 1",
        *(route, f"{TRIGGER}%", chat_or_person, chat_or_person),
    )
    return Place(row["chat"], private=bool(row["private"])) if row else None


def is_person(tx: Tx, route: str, user: str) -> bool:
    """Tell whether this id is that of someone who is paired, or has written in any chat."""
    return bool(
        tx.value(
            "SELECT 1 FROM paired WHERE id = ?"
            " UNION ALL SELECT 1 FROM sessions WHERE route = ? AND member = ? LIMIT 1",
            *(sessions.person(route, user), route, user),
        )
    )


def untold(tx: Tx, session: Session, since: float, limit: int) -> list[PastPost]:
    """Return those of the chat's last `limit` posts that the session lacks, oldest first."""
    rows = tx.rows(
        "SELECT id, kind, inbound, at FROM turns p WHERE id IN"
        " (SELECT t.id FROM sessions s JOIN turns t ON t.session = s.id"
        " WHERE s.route = ? AND s.chat = ? AND s.thread = '' AND s.member LIKE ?"
        " AND t.outcome = 'answered' AND t.kind <> ? AND t.at > ? ORDER BY t.at DESC LIMIT ?)"
        " AND NOT EXISTS (SELECT 1 FROM turns told WHERE told.id = p.id || ?) ORDER BY at",
        *(session.route, session.place.chat, f"{TRIGGER}%"),
        *(tag_of(Task), since, limit, session.id),  # a task answers the trigger, and not the chat
    )
    found = []
    for row in rows:
        said = tx.rows(
            "SELECT text FROM messages WHERE turn = ? AND original = 1 AND role = 'assistant'"
            " AND text <> '' ORDER BY id",
            row["id"],
        )
        asked = msgspec.json.decode(row["inbound"], type=Inbound)
        prompted = row["kind"] == tag_of(PromptedPost)
        texts = [it["text"] for it in said]
        found.append(PastPost(row["id"] + session.id, asked, prompted, texts, row["at"]))
    return found
