"""Which conversations hold untrusted text. `agent.tools.guard` says what follows from that.

A mark belongs to the conversation and not to a message, so no rewriting of history can lose it. It
stays after /new, for as long as a search can find what was said under it.
"""

from collections.abc import Collection

from msgspec import Struct

from agent.tools.given_urls import RecordedMessage
from gateway.store import history
from gateway.store.database import Tx
from gateway.store.sessions import Session
from gateway.store.work import UserMessage, Work, tag_of

RECORD_MESSAGES = 2000  # how far back a URL is looked for


class Mark(Struct, frozen=True):
    """The first untrusted text of a conversation, and when it came."""

    source: str
    turn: str
    step: int  # how many responses that turn had had


def add(tx: Tx, session: Session, mark: Mark, now: float) -> None:
    """Mark the session's present conversation, unless it has a mark."""
    tx.execute(
        "INSERT INTO marks (id, session, source, turn, step, at) VALUES (?, ?, ?, ?, ?, ?)"
        " ON CONFLICT (id) DO NOTHING",
        *(session.conversation, session.id, mark.source, mark.turn, mark.step, now),
    )


def find(tx: Tx, conversation: str) -> Mark | None:
    row = tx.row("SELECT source, turn, step FROM marks WHERE id = ?", conversation)
    return Mark(**row) if row else None


def covers(tx: Tx, session: str, turn: str) -> bool:
    """Tell whether a turn's conversation is marked. An unfinished turn is in the present one."""
    return covers_any(tx, [(session, turn)])


def covers_any(tx: Tx, turns: Collection[tuple[str, str]]) -> bool:
    """Do as `covers` for several pairs of a session and a turn, in one query."""
    return bool(turns) and bool(
        tx.value(
            f"SELECT 1 FROM (VALUES {', '.join(['(?, ?)'] * len(turns))}) asked JOIN marks ON id ="
            " coalesce((SELECT conversation FROM turns WHERE id = asked.column2),"
            " (SELECT conversation FROM sessions WHERE id = asked.column1)) LIMIT 1",
            *(cell for turn in turns for cell in turn),
        )
    )


def record(tx: Tx, work: Work, host: str) -> list[RecordedMessage]:
    """Return the session's latest original messages that are the model's or that name `host`.

    They reach back past /new, since a file can carry the model's words across it.
    """
    rows = tx.rows(
        "SELECT m.role, m.text, m.outcome, m.turn, t.kind,"
        " CASE WHEN m.role <> 'user' THEN m.rest END AS rest"  # without a user's images
        " FROM messages m LEFT JOIN turns t ON t.id = m.turn"
        " WHERE m.id IN (SELECT id FROM messages WHERE session = ? ORDER BY id DESC LIMIT ?)"
        " AND m.original = 1 AND (m.role = 'assistant' OR lower(m.text) LIKE ? ESCAPE '!')"
        " ORDER BY m.id",
        # SQLite folds the case of ASCII only.
        *(work.session, RECORD_MESSAGES, history.like(host if host.isascii() else "")),
    )
    kinds = {work.turn: tag_of(type(work.item))}
    return [
        RecordedMessage(
            history.message_of(row | {"rest": row["rest"] or "{}"}),
            typed=kinds.get(row["turn"], row["kind"]) == tag_of(UserMessage),
            failed=row["outcome"] != "ok",
        )
        for row in rows
    ]
