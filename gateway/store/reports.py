"""Read-only views for operators. They hold no reasoning, and must go through `filtered`.

A query that takes `last` returns one page: the rows after that one, or the first rows for None.
"""

from typing import Any

import msgspec

from agent.context import without_key
from agent.messages import calls_of
from gateway.store.database import Row, Tx, marks
from gateway.store.history import Entry, message_of
from gateway.store.sessions import platform_of
from hooks.filters import Filters

PAGE = 500
# Sluice makes these itself, and a pattern for digits must not garble what has to be typed back.
_OWN = {"id", "turn", "conversation", "code", "stage", "surface", "verdict", "role", "outcome"}
_OWN |= {"day", "week", "month", "cost"}


class Exact(str):
    """A call that an owner must see as it will run, and which `filtered` therefore leaves alone."""

    __slots__ = ()


def filtered(filters: Filters, value: object) -> Any:
    """Redact the texts in a report. Its keys and numbers are Sluice's own, and stay."""
    if isinstance(value, dict):
        return {key: it if key in _OWN else filtered(filters, it) for key, it in value.items()}
    if isinstance(value, list | tuple):
        return [filtered(filters, it) for it in value]
    is_plain_text = isinstance(value, str) and not isinstance(value, Exact)
    return filters.redact_data(value) if is_plain_text else value


def sessions(tx: Tx, limit: int, prefix: str = "") -> list[Row]:
    """Return the sessions whose id begins with `prefix`, the most recently served first."""
    rows = tx.rows(
        "SELECT id, route, chat, thread, member, served AS at,"
        " (SELECT count(*) FROM turns WHERE session = s.id) AS turns,"
        " (SELECT text FROM messages WHERE id = (SELECT max(id) FROM messages"
        "  WHERE session = s.id AND role = 'user' AND original = 1)) AS last_message"
        " FROM (SELECT * FROM sessions WHERE substr(id, 1, ?) = ? ORDER BY served DESC LIMIT ?) s"
        " ORDER BY served DESC",
        *(len(prefix), prefix, limit),
    )
    return [{"id": row["id"], "platform": platform_of(row.pop("route")), **row} for row in rows]


def transcript(tx: Tx, last: Row | None, session: str) -> list[Row]:
    """Return what was said in a session, oldest first, across /new, /undo and compaction."""
    page = f"session = ? AND id > ? ORDER BY id LIMIT {PAGE}"
    return messages(tx, page, session, last["id"] if last else 0)


def messages(tx: Tx, where: str, *values: object) -> list[Row]:
    """Return recorded messages. A tool's result has its `call`, and images are only counted."""
    columns = "id, at, turn, role, text, rest, outcome, seconds"
    rows = tx.rows(f"SELECT {columns} FROM messages WHERE original = 1 AND {where}", *values)
    for row in rows:
        message = message_of(row)
        row["calls"] = [
            {"call": it.id, "name": it.name, "arguments": it.arguments} for it in calls_of(message)
        ]
        row["call"], row["images"] = message.get("tool_call_id"), len(message.get("images", ()))
        del row["rest"]
    return rows


def count_turns(tx: Tx, since: float) -> int:
    return int(tx.value("SELECT count(*) FROM turns WHERE at >= ?", since))


def turns(tx: Tx, last: Row | None, since: float) -> list[Row]:
    """Return finished turns, oldest first, each with its `entries` of history."""
    rows = tx.rows(
        "SELECT t.id, t.at, t.session, t.conversation, t.model, t.sender, t.inbound, s.route,"
        " s.chat FROM turns t JOIN sessions s ON s.id = t.session"
        f" WHERE (t.at, t.id) > (?, ?) ORDER BY t.at, t.id LIMIT {PAGE}",
        *((last["at"], last["id"]) if last else (since, "")),
    )
    entries: dict[str, list[Entry]] = {row["id"]: [] for row in rows}
    for it in tx.rows(
        "SELECT turn, role, text, rest, outcome FROM messages"
        f" WHERE turn IN ({marks(rows)}) AND original = 1 ORDER BY id",
        *entries,
    ):
        entries[it["turn"]].append(Entry(without_key(message_of(it), "images"), it["outcome"]))
    for row in rows:
        row["user_message"] = msgspec.json.decode(row.pop("inbound")).get("text", "")
        row["platform"], row["entries"] = platform_of(row.pop("route")), entries[row["id"]]
    return rows
