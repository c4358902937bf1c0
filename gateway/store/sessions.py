"""Sessions. A session's row is also the lock that orders every change to it."""

import hashlib
import secrets
from collections.abc import Iterable
from typing import NamedTuple

import msgspec
from msgspec import Struct

from adapters.types import Inbound, Place
from agent.goals import Goal
from gateway.store import links
from gateway.store.database import Row, Superseded, Tx, dump, marks
from gateway.store.signals import WorkChanged

NAME_CHARS = 256
TRIGGER = "trigger:"  # begins the `member` of a trigger's session
# Every column, and `has_posts`, which so costs a turn no query of its own.
WITH_POSTS = (
    "*, EXISTS (SELECT 1 FROM sessions t WHERE t.route = sessions.route AND t.chat = sessions.chat"
    f" AND t.thread = '' AND t.member LIKE '{TRIGGER}%') AS has_posts"
)


class Session(Struct, frozen=True):
    id: str
    route: str  # the platform's name; for a local adapter, then "@" and which one it is
    place: Place
    member: str  # whose it is; empty when a chat shares one
    conversation: str  # changes with /new, and is the only id that hooks and tools see
    model: str | None
    goal: Goal | None
    served: float
    has_posts: bool = False  # a trigger has posted to its chat; only a claim looks this up

    @property
    def platform(self) -> str:
        return platform_of(self.route)


class PlatformId(NamedTuple):
    """The two parts of `PLATFORM:ID`, which is how a person's account or a chat is written."""

    platform: str
    id: str


def platform_of(route: str) -> str:
    return route.partition("@")[0]


def person(route: str, sender: str) -> str:
    """Return a sender's account, `PLATFORM:ID`, which names them across chats."""
    return f"{platform_of(route)}:{sender}"


def parse_address(written: str) -> PlatformId:
    """Undo `person`. Only the first colon ends the platform, since an id may hold more."""
    platform, _, rest = written.partition(":")
    return PlatformId(platform, rest)


def folder_name(person: str) -> str:
    """Return the name of a person's folders, which is safe in a path and does not show their id."""
    return hashlib.sha256(person.encode()).hexdigest()[:16]


def new_id() -> str:
    return secrets.token_hex(8)


def from_row(row: Row) -> Session:
    goal = msgspec.json.decode(row["goal"], type=Goal) if row["goal"] else None
    place = Place(row["chat"], row["thread"], bool(row["private"]))
    return msgspec.convert(row | {"place": place, "goal": goal}, Session, strict=False)


def enter(tx: Tx, route: str, place: Place, member: str, now: float) -> str:
    """Lock the session, making it if it is new, and return its id."""
    return str(_enter(tx, route, place, member, "", now)["id"])


def enter_as(tx: Tx, route: str, message: Inbound, member: str, now: float) -> str:
    """Do as `enter`, and keep in `speakers` that the sender has written there, under what name."""
    row, sender = _enter(tx, route, message.place, member, message.sender, now), message.sender
    name = message.sender_name[:NAME_CHARS]
    if row["name"] is None or name not in ("", row["name"]):
        tx.execute(
            "INSERT INTO speakers VALUES (?, ?, ?, ?, ?, ?)"
            " ON CONFLICT (id) DO UPDATE SET name = excluded.name, at = excluded.at",
            *(f"{row['id']}:{sender}", row["id"], sender, person(route, sender), name, now),
        )
    return str(row["id"])


def _enter(tx: Tx, route: str, place: Place, member: str, sender: str, now: float) -> Row:
    """Create or lock a session's row, and return its id and the sender's known name.

    The name comes along so that it costs a turn no query of its own.
    """
    return tx.rows(
        "INSERT INTO sessions VALUES (?, ?, ?, ?, ?, ?, ?, NULL, NULL, ?)"
        " ON CONFLICT (route, chat, thread, member) DO UPDATE SET private = excluded.private"
        " RETURNING id, (SELECT name FROM speakers p WHERE p.id = sessions.id || ?) AS name",
        *(new_id(), route, place.chat, place.thread, member, place.private, new_id(), now),
        f":{sender}",
    )[0]


def lock(tx: Tx, session: str) -> Session:
    """Lock a session and return it. Raises `Superseded` if it has been deleted."""
    if (locked := lock_if_there(tx, session)) is None:
        raise Superseded
    return locked


def lock_if_there(tx: Tx, session: str) -> Session | None:
    row = tx.row("SELECT * FROM sessions WHERE id = ? {lock}", session)
    return from_row(row) if row else None


def at_place(tx: Tx, route: str, place: Place) -> list[Session]:
    where = "route = ? AND chat = ? AND thread = ? ORDER BY id {lock}"
    rows = tx.rows(f"SELECT * FROM sessions WHERE {where}", route, place.chat, place.thread)
    return [from_row(row) for row in rows]


def recent(tx: Tx, routes: list[str]) -> list[Session]:
    """Return the sessions of these routes that were served last, the private ones first."""
    where = f"route IN ({marks(routes)}) ORDER BY private DESC, served DESC LIMIT 5000"
    return [from_row(row) for row in tx.rows(f"SELECT * FROM sessions WHERE {where}", *routes)]


def missing(tx: Tx, ids: Iterable[str]) -> list[str]:
    """Return those of `ids` that name no session."""
    return [it for it in ids if not tx.value("SELECT 1 FROM sessions WHERE id = ?", it)]


def alike(tx: Tx, session: Session) -> list[str]:
    """Return the sessions whose past this one may read: a person's private ones, or just itself.

    A person's include those of their linked accounts.
    """
    if not session.place.private:
        return [session.id]
    own = person(session.route, session.member)
    accounts = links.sharing(links.of_person(tx, own), own)
    return [session.id, *(it for account in accounts for it in private_of(tx, account.id))]


def private_of(tx: Tx, account: str) -> list[str]:
    """Return the ids of one account's private sessions, the one that was served last first."""
    platform, member = parse_address(account)
    rows = tx.rows(
        "SELECT id FROM sessions WHERE private = 1 AND member = ? AND (route = ? OR route LIKE ?)"
        " ORDER BY served DESC LIMIT 500",
        *(member, platform, f"{platform}@%"),
    )
    return [row["id"] for row in rows]


def last_private(tx: Tx, account: str) -> Session | None:
    """Return the private session in which an account was served last, without locking it."""
    ids = private_of(tx, account)
    row = tx.row("SELECT * FROM sessions WHERE id = ?", ids[0]) if ids else None
    return from_row(row) if row else None


def set_goal(tx: Tx, session: str, goal: Goal | None) -> None:
    tx.execute("UPDATE sessions SET goal = ? WHERE id = ?", goal and dump(goal), session)


def set_model(tx: Tx, session: str, model: str | None) -> None:
    tx.execute("UPDATE sessions SET model = ? WHERE id = ?", model, session)


def start_over(tx: Tx, session: Session) -> None:
    tx.execute("UPDATE sessions SET conversation = ? WHERE id = ?", new_id(), session.id)
    tx.execute("DELETE FROM grants WHERE scope = ?", session.conversation)


def delete(tx: Tx, session: Session) -> None:
    """Remove a session with all its text. A turn that is running can commit no more.

    Its attachments are files, which `AttachmentFiles.erase_sessions` deletes after the commit.
    """
    lock(tx, session.id)
    tx.execute(
        "DELETE FROM audit WHERE conversation = ?"
        " OR conversation IN (SELECT conversation FROM turns WHERE session = ?"
        " UNION SELECT task FROM inbox WHERE session = ? AND task <> '')",
        *(session.conversation, session.id, session.id),
    )
    remove(tx, session)


def remove(tx: Tx, session: Session) -> None:
    """Do as `delete` with a session that is locked, and whose audit rows are gone already."""
    tx.execute("DELETE FROM grants WHERE scope = ?", session.conversation)
    tx.execute("DELETE FROM notes WHERE keeper = ?", session.id)
    tx.execute(
        "DELETE FROM group_talk WHERE route = ? AND chat = ? AND thread = ? AND ? IN ('', sender)",
        *(session.route, session.place.chat, session.place.thread, session.member),
    )
    for table in (
        "inbox",
        "turns",
        "messages",
        "outbox",
        "outbox_files",
        "transcript",  # after the outbox, from which a delivery may be moving a row here
        "speakers",
        "overheard",
        "jobs",
        "approvals",
        "edits",
        "masks",
        "marks",
        "conversations",
        "link_requests",
    ):
        tx.execute(f"DELETE FROM {table} WHERE session = ?", session.id)
    tx.execute("DELETE FROM sessions WHERE id = ?", session.id)
    tx.signal(WorkChanged(session.id))
