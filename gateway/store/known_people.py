"""Reads who is known, from `speakers`, `paired`, `pairing_codes` and `blocks`."""

from collections.abc import Iterable

from adapters.types import Place
from gateway.store import goals, sessions
from gateway.store.database import Row, Tx, marks
from gateway.store.history import like
from gateway.store.pairing import CODE_SECONDS
from gateway.store.work import Command, UserMessage, tag_of

CHATS = 50  # of one person
_THEIRS = "FROM speakers p JOIN sessions s ON s.id = p.session WHERE p.person = ?"


def search(
    tx: Tx,
    words: str,
    after: str,
    limit: int,
    named: Iterable[str],
    now: float,
    *,
    blocked_only: bool = False,
) -> list[str]:
    """Return the next ids whose name or id holds `words`, which are in lower case.

    `named` are known from elsewhere. The database orders them too, as its order is not Python's.
    """
    named, pattern = [it for it in named if words in it.lower()], like(words)
    by_name = "lower(name) LIKE ? ESCAPE '!'"
    sources = [("blocks", "id", f"id IN (SELECT person FROM speakers WHERE {by_name})", "")]
    if not blocked_only:
        sources += [
            ("speakers", "person", by_name, ""),
            ("paired", "id", by_name, ""),
            ("pairing_codes", "id", by_name, f"AND at >= {now - CODE_SECONDS:f}"),
        ]
    pages = [
        f"SELECT id FROM (SELECT DISTINCT {column} AS id FROM {table} WHERE {column} > ? {also}"
        f" AND (lower({column}) LIKE ? ESCAPE '!' OR {matches}) ORDER BY 1 LIMIT {limit:d}) page"
        for table, column, matches, also in sources
    ]
    if named:
        values = ", ".join(["(CAST(? AS TEXT))"] * len(named))
        pages.append(f"SELECT column1 FROM (VALUES {values}) named")
    rows = tx.rows(
        f"SELECT id FROM ({' UNION '.join(pages)}) known WHERE id > ? ORDER BY id LIMIT {limit:d}",
        *(after, pattern, pattern) * len(sources),
        *(*named, after),
    )
    return [row["id"] for row in rows]


def has(tx: Tx, who: str) -> bool:
    by_id = [f"SELECT 1 FROM {it} WHERE id = ?" for it in ("paired", "pairing_codes", "blocks")]
    queries = [*by_id, "SELECT 1 FROM speakers WHERE person = ?"]
    return bool(tx.value(f"{' UNION ALL '.join(queries)} LIMIT 1", *[who] * len(queries)))


def is_waiting(tx: Tx, who: str, now: float) -> bool:
    sql = "SELECT 1 FROM pairing_codes WHERE id = ? AND at >= ?"
    return bool(tx.value(sql, who, now - CODE_SECONDS))


def seen(tx: Tx, who: str) -> tuple[str, list[Place], float | None]:
    """Return an account's newest name, its chats, and when one of them was last served."""
    rows = tx.rows(
        f"SELECT p.name, p.at, s.chat, s.private, s.served {_THEIRS}"
        f" ORDER BY s.served DESC LIMIT {CHATS}",
        who,
    )
    names = [row["name"] for row in sorted(rows, key=lambda it: -it["at"]) if row["name"]]
    asked = "SELECT name FROM paired WHERE id = ? UNION SELECT name FROM pairing_codes WHERE id = ?"
    name = names[0] if names else tx.value(asked, who, who) or ""
    places = {Place(row["chat"], private=bool(row["private"])) for row in rows}
    return name, [*places], rows[0]["served"] if rows else None


def chats(tx: Tx, who: str) -> list[Row]:
    """Return the sessions in which an account has written, the one served last first."""
    rows = tx.rows(
        "SELECT s.id AS session, s.chat, s.thread, s.private, s.member = '' AS shared,"
        " (SELECT count(*) FROM turns t WHERE t.session = s.id AND t.sender = p.sender) AS turns"
        f" {_THEIRS} ORDER BY s.served DESC LIMIT {CHATS}",
        who,
    )
    return [row | {"private": bool(row["private"]), "shared": bool(row["shared"])} for row in rows]


def count_queued(tx: Tx, route: str, sender: str) -> int:
    """Count the messages and commands of one person that are not answered yet."""
    kinds = tag_of(UserMessage), tag_of(Command)
    sql = f"SELECT count(*) FROM inbox WHERE route = ? AND sender = ? AND kind IN ({marks(kinds)})"
    return int(tx.value(sql, route, sender, *kinds))


def count_goals(tx: Tx, who: str) -> int:
    """Count the active goals that one person has set."""
    rows = tx.rows(f"SELECT s.* {_THEIRS} AND s.goal IS NOT NULL", who)
    found = (it.goal for it in map(sessions.from_row, rows) if it.goal)
    sender = sessions.parse_address(who).id
    return sum(it.status == "active" and goals.creator_of(it).sender == sender for it in found)
