"""A session's earlier conversations, and the histories that they ended with.

The turns say which conversations there are, so one is listed for as long as one of its turns is
kept. Its mark stays just as long. `shelved` lists the messages that were live when it was left.
They stay where they are and expire as others do, so this table holds nobody's words.
"""

from collections.abc import Iterable, Sequence

import msgspec
from msgspec import Struct

from adapters.types import Inbound
from gateway.store import history
from gateway.store.database import Tx, dump, marks
from gateway.store.history import Entry
from gateway.store.sessions import Session
from gateway.store.work import UserMessage, Work, tag_of

_BATCH = 500
# A turn that was refused has nothing in history, and its text must not become a title.
_STANDING = (
    "FROM turns t WHERE session = ? AND outcome NOT IN ('undone', 'refused', 'posted')"
    " AND EXISTS (SELECT 1 FROM messages WHERE turn = t.id AND role = 'user'"
    f" AND live IN ({history.PAST}, {history.LIVE}))"  # so not a background task's
)


class Conversation(Struct, frozen=True):
    id: str
    turns: int
    last_at: float


def earlier(tx: Tx, session: Session) -> list[Conversation]:
    """Return all but the present one, the one with the latest turn first."""
    rows = tx.rows(
        f"SELECT conversation AS id, count(*) AS turns, max(at) AS last_at {_STANDING}"
        " AND conversation <> ? GROUP BY conversation ORDER BY last_at DESC",
        *(session.id, session.conversation),
    )
    return msgspec.convert(rows, list[Conversation])


def opening(tx: Tx, session: Session, conversation: str) -> Inbound | None:
    """Return the first message that someone wrote in it, or else what its first turn answered."""
    first = tx.value(
        f"SELECT inbound {_STANDING} AND conversation = ? ORDER BY kind <> ?, at LIMIT 1",
        *(session.id, conversation, tag_of(UserMessage)),
    )
    return msgspec.json.decode(first, type=Inbound) if first else None


def shelve(tx: Tx, session: Session, now: float) -> None:
    """Empty the session's history, and remember what it was."""
    if ids := _end_life(tx, "session = ? AND live = 1", session.id):
        _set_shelved(tx, session.id, session.conversation, ids, now)


def add_late(tx: Tx, work: Work, conversation: str, said: Iterable[Entry], now: float) -> None:
    """Add to a conversation that was left, before the work's turn is recorded."""
    history.append(tx, work, said, now)
    added = _end_life(tx, "turn = ?", work.turn)
    whole = _history(tx, work.session, conversation) + added
    _set_shelved(tx, work.session, conversation, whole, now)


def restore(tx: Tx, session: Session, conversation: str, now: float) -> tuple[int, int]:
    """Go back to a conversation, once the present one is shelved.

    Return how many of its messages are back, and how many have expired. They come back as copies,
    as after a summary, so that notes which were saved since count as older than the history.
    """
    ids, back = _history(tx, session.id, conversation), 0
    for start in range(0, len(ids), _BATCH):
        batch = ids[start : start + _BATCH]
        back += tx.execute(
            "INSERT INTO messages (session, turn, role, text, rest, live, original, at)"
            " SELECT session, turn, role, text, rest, 1, 0, ? FROM messages"
            f" WHERE session = ? AND id IN ({marks(batch)}) ORDER BY id",
            *(now, session.id, *batch),
        )
        tx.execute(f"DELETE FROM messages WHERE original = 0 AND id IN ({marks(batch)})", *batch)
    tx.execute("UPDATE conversations SET shelved = NULL WHERE id = ?", conversation)
    tx.execute("UPDATE sessions SET conversation = ? WHERE id = ?", conversation, session.id)
    return back, len(ids) - back


def heard(tx: Tx, conversation: str) -> int:
    """Return the id of the newest line of the group's talk that the conversation has had."""
    return tx.value("SELECT heard FROM conversations WHERE id = ?", conversation) or 0


def set_heard(tx: Tx, session: Session, line: int, now: float) -> None:
    tx.execute(
        "INSERT INTO conversations (id, session, heard, at) VALUES (?, ?, ?, ?)"
        " ON CONFLICT (id) DO UPDATE SET heard = excluded.heard, at = excluded.at",
        *(session.conversation, session.id, line, now),
    )


def _history(tx: Tx, session: str, conversation: str) -> list[int]:
    """Return the ids of the messages in an earlier conversation's history.

    Release 0.1 kept no such list, so for its conversations the original messages stand in.
    """
    if shelved := tx.value("SELECT shelved FROM conversations WHERE id = ?", conversation):
        return msgspec.json.decode(shelved, type=list[int])
    rows = tx.rows(
        "SELECT id FROM messages WHERE original = 1 AND turn IN (SELECT id FROM turns"
        " WHERE session = ? AND conversation = ? AND outcome <> 'undone')",
        *(session, conversation),
    )
    return _sorted_ids(rows)


def _end_life(tx: Tx, where: str, value: str) -> list[int]:
    return _sorted_ids(tx.rows(f"UPDATE messages SET live = 0 WHERE {where} RETURNING id", value))


def _sorted_ids(rows: Iterable[dict[str, int]]) -> list[int]:
    return sorted(row["id"] for row in rows)


def _set_shelved(tx: Tx, session: str, conversation: str, ids: Sequence[int], now: float) -> None:
    tx.execute(
        "INSERT INTO conversations (id, session, shelved, at) VALUES (?, ?, ?, ?)"
        " ON CONFLICT (id) DO UPDATE SET shelved = excluded.shelved, at = excluded.at",
        *(conversation, session, dump(ids), now),
    )
