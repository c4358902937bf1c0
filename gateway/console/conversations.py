"""Turns: found by what was said, and told as a timeline.

A text passes the filters here before it is searched, cut or compared, since a part of a secret
would get past them afterwards.
"""

import difflib
import re
from typing import Annotated

import msgspec
from aiohttp import web
from msgspec import Meta, Struct

from adapters.types import Inbound
from gateway.services import Services
from gateway.store import audit, history, reports
from gateway.store.database import Row, Tx, marks
from gateway.store.sessions import platform_of
from hooks.filters import REDACTED, WITHHELD, Filters

PAGE, EXCERPT_CHARS = 50, 160
_TURNS = "SELECT t.*, s.route FROM turns t JOIN sessions s ON s.id = t.session"


class Search(Struct):
    words: Annotated[str, Meta(max_length=500)] = ""
    session: str = ""
    before: float = 1e12


class Which(Struct):
    id: str


async def turns(services: Services, search: Search) -> Row:
    return await services.db.read(_turns, services.node.config.pipeline.filters, search)


async def turn(services: Services, which: Which) -> Row:
    if found := await services.db.read(_turn, services.node.config.pipeline.filters, which.id):
        return found
    raise web.HTTPNotFound(text="There is no such turn. It may have been deleted.")


def _turns(tx: Tx, filters: Filters, search: Search) -> Row:
    within = [search.session] if search.session else []
    if words := search.words.lower().split():
        texts = _find(tx, filters, words, within)
        where, values = f"t.id IN ({marks([*texts]) or 'NULL'})", [*texts]
    else:
        texts, where, values = {}, "t.session = ?" if within else "1 = 1", within
    newest = f"{_TURNS} WHERE {where} AND t.at < ? ORDER BY t.at DESC LIMIT {PAGE}"
    listed = [_summary(tx, row) for row in tx.rows(newest, *values, search.before)]
    for it in listed:
        text = texts.get(it["id"]) or filters.redact_data(it["text"])
        start = max(text.lower().find(words[0]) - 40, 0) if words else 0
        it["text"] = "…" * bool(start) + text[start : start + EXCERPT_CHARS]
    return {"turns": listed, "more": len(listed) == PAGE}


def _find(tx: Tx, filters: Filters, words: list[str], within: list[str]) -> dict[str, str]:
    """Each turn's matching text. A match in a removed value neither shows nor takes up a place."""
    found: dict[str, str] = {}
    read, limit = 0, PAGE
    while rows := history.search(tx, " ".join(words), limit, within)[read:]:
        for row in rows:
            text = filters.redact_data(row["text"])
            kept = text.replace(REDACTED, " ").replace(WITHHELD, " ").lower()
            if all(word in kept for word in words):
                found.setdefault(row["turn"], text)
            if len(found) == PAGE:
                return found
        read, limit = read + len(rows), limit * 4
    return found


def _summary(tx: Tx, row: Row) -> Row:
    asked = msgspec.json.decode(row["inbound"], type=Inbound)
    shown = ("id", "kind", "outcome", "model", "input_tokens", "output_tokens", "at", "seconds")
    acted = "SELECT DISTINCT verdict FROM audit WHERE turn = ? AND verdict <> 'pass' ORDER BY 1"
    return {name: row[name] for name in shown} | {
        "session": {"id": row["session"], "platform": platform_of(row["route"])},
        "sender": asked.sender_name or asked.sender,
        "text": asked.text,
        "verdicts": [it["verdict"] for it in tx.rows(acted, row["id"])],
    }


def _turn(tx: Tx, filters: Filters, turn: str) -> Row | None:
    if (row := tx.row(f"{_TURNS} WHERE t.id = ?", turn)) is None:
        return None
    said = reports.messages(tx, "turn = ? ORDER BY id", turn)
    calls: dict[str, Row] = {}
    for it in said:
        calls |= {call["call"]: call for call in it["calls"]}
        it |= calls.get(it["call"], {})
    decided = tx.rows("SELECT * FROM audit WHERE turn = ? ORDER BY id", turn)
    # What opens a turn is stored only with its first response, and so after the verdicts on that.
    roles = [*(it["role"] for it in said), "tool"]
    opening = max((n + 1 for n in range(roles.index("tool")) if roles[n] == "user"), default=0)
    decisions = [
        step(filters, it, it["before_text"], it["after_text"]) | {"at": it["at"]} for it in decided
    ]
    rest = sorted([*decisions, *said[opening:]], key=lambda it: it["at"])
    return _summary(tx, row) | {"timeline": [*said[:opening], *rest]}


def step(filters: Filters, decision: Row, *texts: str) -> Row:
    """A `Decision`'s fields, and its texts before and after as kept and changed runs."""
    before, after = (filters.redact_data(text)[: audit.MAX_CHARS] for text in texts)
    old, new = (re.findall(r"\S+\s*|\s+", text) for text in (before or after, after or before))
    runs = []
    for change, a, b, c, d in difflib.SequenceMatcher(None, old, new).get_opcodes():
        was, now = "".join(old[a:b]), "".join(new[c:d])
        runs += [{"kept": was}] if change == "equal" else [{"removed": was, "added": now}]
    return {name: decision[name] for name in (*audit.FIELDS, "detail")} | {"diff": runs}
