"""The messages and notes that the search index does not hold yet.

Messages are added under their session's lock, so within one session they commit in the order of
their ids. One number for each session therefore says how far it is indexed.
"""

from collections.abc import Sequence

from gateway.store.database import Row, Tx, marks
from gateway.store.sessions import Session, from_row

_SESSIONS = (
    "SELECT s.* FROM sessions s"
    " LEFT JOIN search_sources i ON i.session = s.id AND i.kind = 'conversation'"
)
# Naming both values of `live` lets the index on (session, live, id) begin at the right id.
_NEWER = (
    "SELECT 1 FROM messages m WHERE m.session = s.id AND m.live IN (0, 1)"
    " AND m.id > coalesce(i.last_message, 0)"
)
_SEARCH_CALL = '%"name":"memory"%"search_"%'  # arguments are JSON within JSON


def behind(tx: Tx, sessions: Sequence[str], except_turn: str) -> list[Session]:
    """Return those of the sessions that have anything to index."""
    sql = (
        f"{_SESSIONS} WHERE s.id IN ({marks(sessions)}) AND ({_NEWER} AND m.turn <> ? LIMIT 1) = 1"
    )
    return [from_row(row) for row in tx.rows(sql, *sessions, except_turn)]


def far_behind(tx: Tx, messages: int, after: str, limit: int) -> list[Session]:
    """Return idle sessions with more than so many `messages` to index, ordered by id."""
    rows = tx.rows(
        f"{_SESSIONS} WHERE s.id > ? AND ({_NEWER} LIMIT 1 OFFSET ?) = 1"
        " AND NOT EXISTS (SELECT 1 FROM inbox WHERE session = s.id) ORDER BY s.id LIMIT ?",
        *(after, messages, limit),
    )
    return [from_row(row) for row in rows]


def notes(tx: Tx, keepers: Sequence[str], limit: int, *, locking: bool = False) -> list[Row]:
    """Return notes that are not indexed. `locking` keeps them unchanged until the commit."""
    lock = "{share}" if locking else ""
    return tx.rows(
        f"SELECT id, keeper, text FROM notes n WHERE keeper IN ({marks(keepers)}) AND NOT EXISTS"
        f" (SELECT 1 FROM search_sources WHERE note = n.id) ORDER BY id LIMIT ? {lock}",
        *(*keepers, limit),
    )


def messages_from(tx: Tx, session: Session, first: int, limit: int) -> list[Row]:
    """Return a session's messages from the id `first` on.

    `text` is empty for all but what users and the model said. `searched` is 1 in a turn that
    itself searched the past.
    """
    some = "SELECT id FROM messages WHERE session = ? AND live = ? AND id >= ? ORDER BY id LIMIT ?"
    return tx.rows(
        "SELECT m.id, m.turn, m.role, m.at, coalesce(t.conversation, ?) AS conversation,"
        " CASE WHEN m.original = 1 AND m.role <> 'tool' THEN m.text ELSE '' END AS text,"
        " (SELECT 1 FROM messages c WHERE c.turn = m.turn AND c.original = 1"
        "  AND c.role = 'assistant' AND c.rest LIKE ? LIMIT 1) AS searched"
        " FROM messages m LEFT JOIN turns t ON t.id = m.turn WHERE m.id IN"
        f" (SELECT id FROM ({some}) ended UNION ALL SELECT id FROM ({some}) live"
        "  ORDER BY id LIMIT ?) ORDER BY m.id",
        *(session.conversation, _SEARCH_CALL),
        *(session.id, 0, first, limit),
        *(session.id, 1, first, limit),
        limit,
    )
