"""Looks tokens up in the database's own full-text index, and reads the passages that they name."""

from collections.abc import Sequence

import msgspec
from msgspec import Struct

from gateway.store.database import Tx, dump, marks
from gateway.store.history import like
from gateway.store.search_schema import TSVECTOR
from gateway.store.sqlite import SqliteTx

SUBSTRING_HITS = 200
_WITH_MESSAGE = "search_passages p LEFT JOIN messages m ON m.id = p.message"
_TEXT = "coalesce(substr(m.text, CAST(p.start AS INTEGER) + 1, CAST(p.chars AS INTEGER)), p.text)"


class Passage(Struct, frozen=True):
    """A stretch of indexed text. The fields from `message` on are None unless it is from one."""

    id: int
    source: int
    label: str  # its page, slide or sheet
    header: str  # the heading or the table's header that it stands under
    text: str
    message: int | None
    role: str | None
    turn: str | None
    at: float | None


def postings(tx: Tx, tokens: Sequence[str]) -> dict[str, list[int]]:
    """Return the ids of the passages that hold each token."""
    if isinstance(tx, SqliteTx):
        rows = tx.rows(
            "SELECT value AS token, (SELECT json_group_array(rowid) FROM search_index"
            " WHERE search_index MATCH value) AS ids FROM json_each(?)",
            dump(tokens),
        )
        return {row["token"]: msgspec.json.decode(row["ids"]) for row in rows}
    # The planner takes every token to be common, and would compile the query or scan the table.
    tx.rows("SELECT set_config('jit', 'off', true), set_config('enable_seqscan', 'off', true)")
    rows = tx.rows(
        f"SELECT token, ARRAY(SELECT id FROM search_passages WHERE {TSVECTOR} @@ token::tsquery)"
        " AS ids FROM unnest(?::text[]) token",
        list(tokens),
    )
    return {row["token"]: row["ids"] for row in rows}


def containing(tx: Tx, owners: Sequence[str], text: str) -> list[int]:
    """Return passages that have `text` anywhere, even inside a word. It reads all the owners'."""
    rows = tx.rows(
        f"SELECT p.id FROM {_WITH_MESSAGE} WHERE p.source IN"
        f" (SELECT id FROM search_sources WHERE owner IN ({marks(owners)}))"
        f" AND lower({_TEXT}) LIKE ? ESCAPE '!' ORDER BY p.source DESC, p.id DESC LIMIT ?",
        *(*owners, like(text.lower()), SUBSTRING_HITS),
    )
    return [row["id"] for row in rows]


def passages(tx: Tx, ids: Sequence[int]) -> list[Passage]:
    """Return those of the passages that exist."""
    # One parameter, so that the statement is the same for any number of them.
    if isinstance(tx, SqliteTx):
        among, listed = "IN (SELECT value FROM json_each(?))", dump(ids)
    else:
        among, listed = "= ANY(?::bigint[])", f"{{{','.join(map(str, ids))}}}"
    rows = tx.rows(
        f"SELECT p.id, p.source, p.label, p.header, {_TEXT} AS text, p.message, m.role, m.turn,"
        f" m.at FROM {_WITH_MESSAGE} WHERE p.id {among}",
        listed,
    )
    return msgspec.convert(rows, list[Passage])
