"""What the search index holds, and how far each thing is indexed.

A source is one session's messages, one note or one version of a file. Its passages are numbered in
order, and a passage's id is its source's id followed by that position, so neighbours in the text
are neighbours by id.
"""

import secrets
from collections.abc import Sequence
from typing import Literal

import msgspec
from msgspec import Struct

from gateway.store.database import Row, Tx, marks

Kind = Literal["conversation", "note", "document", "attachment"]
POSITION_BITS = 32
DELETE_BATCH = 100


class SourceOrigin(Struct, frozen=True):
    """What a source is made from. It is deleted with its `session` or `note`."""

    kind: Kind
    owner: str  # an account, a group's session, an account's folder of attachments, or a home
    name: str
    version: str = ""
    session: str | None = None
    note: int | None = None


class IndexedSource(SourceOrigin, frozen=True, kw_only=True):
    id: int
    salt: str  # of its tokens; an owner's sources share one, so that one look-up serves them all
    next_position: int
    passages: int
    last_message: int
    finished: float | None  # when a file had been read to its end, or had failed
    problem: str


class NewPassage(Struct, frozen=True):
    """A stretch of text to index. One from a message refers to it, and holds no copy."""

    position: int
    tokens: str
    chars: int
    message: int | None = None
    start: int = 0
    label: str = ""
    header: str = ""
    text: str = ""


_PASSAGE_COLUMNS = ("source", "id", *NewPassage.__struct_fields__[1:])


def _sources(rows: list[Row]) -> list[IndexedSource]:
    return msgspec.convert(rows, list[IndexedSource])


def owned_by(tx: Tx, kind: Kind, owners: Sequence[str]) -> list[IndexedSource]:
    sql = f"SELECT * FROM search_sources WHERE owner IN ({marks(owners)}) AND kind = ?"
    return _sources(tx.rows(sql, *owners, kind))


def of_sessions(tx: Tx, sessions: Sequence[str]) -> list[IndexedSource]:
    """Return the sources of these sessions' messages."""
    start = f"(s.id << {POSITION_BITS})"
    rows = tx.rows(
        f"SELECT *, (SELECT id FROM search_passages WHERE source = s.id AND id >= {start}"
        f" ORDER BY id LIMIT 1) - {start} AS first FROM search_sources s"
        f" WHERE session IN ({marks(sessions)}) AND kind = 'conversation'",
        *sessions,
    )
    for row in rows:  # retention takes the oldest, and counting the rest would read them all
        if row["first"]:
            row["passages"] -= row["passages"] * row["first"] // row["next_position"]
    return _sources(rows)


def from_session(tx: Tx, session: str) -> list[IndexedSource]:
    """Return the sources of a session's messages and of all the files that were sent in it."""
    return _sources(tx.rows("SELECT * FROM search_sources WHERE session = ?", session))


def attachments(tx: Tx) -> list[IndexedSource]:
    return _sources(tx.rows("SELECT * FROM search_sources WHERE kind = 'attachment'"))


def has_files(tx: Tx) -> bool:
    sql = "SELECT 1 FROM search_sources WHERE kind IN ('document', 'attachment') LIMIT 1"
    return bool(tx.value(sql))


def begin(tx: Tx, origin: SourceOrigin, now: float) -> IndexedSource | None:
    """Return the source, making it if it is new, or None if its session or note has gone."""
    for table, parent in (("sessions", origin.session), ("notes", origin.note)):
        if parent and not tx.value(f"SELECT 1 FROM {table} WHERE id = ? {{share}}", parent):
            return None
    salt = tx.value("SELECT salt FROM search_sources WHERE owner = ? LIMIT 1", origin.owner)
    rows = tx.rows(
        "INSERT INTO search_sources (kind, owner, name, version, session, note, salt, seen)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
        " ON CONFLICT (owner, name, version) DO UPDATE SET seen = excluded.seen RETURNING *",
        *(origin.kind, origin.owner, origin.name, origin.version, origin.session, origin.note),
        *(salt or secrets.token_hex(16), now),
    )
    return _sources(rows)[0]


def _lock(tx: Tx, source: IndexedSource) -> IndexedSource | None:
    if source.session:
        tx.rows("SELECT 1 FROM sessions WHERE id = ? {share}", source.session)
    rows = tx.rows("SELECT * FROM search_sources WHERE id = ? {lock}", source.id)
    return next(iter(_sources(rows)), None)


def add_text(tx: Tx, source: IndexedSource, passages: Sequence[NewPassage]) -> bool:
    """Add those of a note's or file's passages that no other node has. False if it has gone."""
    if (present := _lock(tx, source)) is None:
        return False
    _insert(tx, source, [it for it in passages if it.position >= present.next_position])
    return True


def add_messages(tx: Tx, source: IndexedSource, passages: Sequence[NewPassage], last: int) -> bool:
    """Index the messages up to `last`, unless another node has gone on since `source` was read."""
    present = _lock(tx, source)
    if present is None or present.last_message != source.last_message:
        return False
    ids = [*{it.message for it in passages}]
    kept = tx.rows(f"SELECT id FROM messages WHERE id IN ({marks(ids)}) {{share}}", *ids)
    remaining = {row["id"] for row in kept}  # retention may have taken some meanwhile
    _insert(tx, source, [it for it in passages if it.message in remaining])
    tx.execute("UPDATE search_sources SET last_message = ? WHERE id = ?", last, source.id)
    return True


def _insert(tx: Tx, source: IndexedSource, passages: Sequence[NewPassage]) -> None:
    if not passages:
        return
    first = source.id << POSITION_BITS
    rows = [(source.id, first + it.position, *msgspec.structs.astuple(it)[1:]) for it in passages]
    tx.insert_many("search_passages", _PASSAGE_COLUMNS, rows)
    tx.execute(
        "UPDATE search_sources SET next_position = ?, passages = passages + ? WHERE id = ?",
        *(passages[-1].position + 1, len(passages), source.id),
    )


def finish(tx: Tx, source: IndexedSource, problem: str, now: float) -> None:
    sql = "UPDATE search_sources SET finished = ?, problem = ? WHERE id = ?"
    tx.execute(sql, now, problem, source.id)


def remove_some(tx: Tx, source: IndexedSource) -> bool:
    """Delete a source, a little at a time so that no turn waits. Return whether more is left.

    Its end goes first, so that if the file comes back meanwhile, indexing goes on from there.
    """
    if _lock(tx, source) is None:
        return False
    rows = tx.rows(
        "DELETE FROM search_passages WHERE id IN (SELECT id FROM search_passages"
        f" WHERE id >= ? AND id < ? ORDER BY id DESC LIMIT {DELETE_BATCH}) RETURNING id",
        *(source.id << POSITION_BITS, source.id + 1 << POSITION_BITS),
    )
    if len(rows) < DELETE_BATCH:
        tx.execute("DELETE FROM search_sources WHERE id = ?", source.id)
        return False
    left = min(row["id"] for row in rows) - (source.id << POSITION_BITS)
    sql = "UPDATE search_sources SET next_position = ?, passages = ?, finished = NULL WHERE id = ?"
    tx.execute(sql, left, left, source.id)
    return True


def abandoned(tx: Tx, own: str, now: float, unseen: float) -> list[IndexedSource]:
    """Note that the `own` documents are still served, and return those that no node serves."""
    sql = "UPDATE search_sources SET seen = ? WHERE owner = ? AND seen < ?"
    tx.execute(sql, now, own, now - unseen / 2)
    sql = "SELECT * FROM search_sources WHERE kind = 'document' AND seen < ?"
    return _sources(tx.rows(sql, now - unseen))
