"""Turns: listed a page at a time, and each told as a timeline.

A text passes the filters here before it is searched or cut, since a part of a secret would get past
them afterwards.
"""

import contextlib
import re
import time
from collections.abc import Iterator
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import msgspec
from aiohttp import web
from msgspec import Struct

from adapters.types import Inbound
from gateway.console import turn_query, verdicts
from gateway.console.turn_query import FOREVER, TurnSearch, TurnSource
from gateway.services import Services
from gateway.store import reports
from gateway.store.database import Row, Tx, marks
from gateway.store.sessions import person, platform_of
from hooks.filters import REDACTED, WITHHELD, Filters

PAGE, EXCERPT_CHARS = 50, 160
# So many turns are probed at a time, and for so long before the page must ask again.
SCAN_TURNS, SCAN_SECONDS = 1000, 0.05
TurnCursor = tuple[float, str]  # a turn's time and id


class TurnId(Struct):
    id: str


async def turns(services: Services, search: TurnSearch) -> Row:
    """Return a page. If there is `more`, the `next` one begins after that time and id."""
    config = services.node.config
    zone = ZoneInfo(config.settings.schedules.timezone)
    since = _moment(search.since, zone) if search.since else 0
    until = _moment(search.until, zone, days=1) if search.until else FOREVER
    return await services.db.read(_turns, config.pipeline.filters, search, since, until)


async def choices(services: Services, _: object) -> Row:
    """Return what the filters can be set to."""
    hooks = {hook for hook, _ in await services.db.read(verdicts.hooks)}
    return {"platforms": [*services.node.config.settings.platforms], "hooks": sorted(hooks)}


async def turn(services: Services, which: TurnId) -> Row:
    if found := await services.db.read(_turn, services.node.config.pipeline.filters, which.id):
        return found
    raise web.HTTPNotFound(text="There is no such turn. It may have been deleted.")


def holds_words(text: str, words: list[str]) -> bool:
    """Tell whether what the filters have left of a text holds them all."""
    kept = text.replace(REDACTED, " ").replace(WITHHELD, " ").lower()
    return all(word in kept for word in words)


def summaries(tx: Tx, rows: list[Row]) -> list[Row]:
    """Describe rows of `turn_query`'s sources. Their `text` is whole, and not yet filtered."""
    ids = [row["turn"] for row in rows]
    among = f"turn IN ({marks(ids) or 'NULL'}) AND turn <> ''"
    effects = verdicts.of_turns(tx, ids)
    sent = tx.rows(f"SELECT turn, fate FROM transcript WHERE {among} AND fate <> ''", *ids)
    lost = {it["turn"] for it in sent if it["fate"] == "undelivered"}
    sending = {it["turn"] for it in tx.rows(f"SELECT turn FROM outbox WHERE {among}", *ids)}
    described = []
    for row in rows:
        it = _describe_turn(row) if "inbound" in row else _describe_line(tx, row)
        it["undelivered"] = row["turn"] in lost or it["outcome"] == "undelivered"
        if it["outcome"] == "answered" and row["turn"] in lost | sending:
            it["outcome"] = "undelivered" if it["undelivered"] else "sending"
        it |= {name: row[name] for name in ("id", "turn", "kind", "at")}
        it["session"] = {"id": row["session"], "platform": platform_of(row["route"])}
        it["person"] = {"id": person(row["route"], row["sender"])}
        described.append(it | {"verdicts": effects.get(row["turn"], [])})
    return described


def _describe_turn(row: Row) -> Row:
    asked = msgspec.json.decode(row["inbound"], type=Inbound)
    shown = ("outcome", "model", "input_tokens", "output_tokens", "seconds")
    who = asked.sender_name or asked.sender
    return {name: row[name] for name in shown} | {"sender": who, "text": asked.text}


def _describe_line(tx: Tx, row: Row) -> Row:
    name = tx.value("SELECT name FROM speakers WHERE id = ?", f"{row['session']}:{row['sender']}")
    return {"outcome": row["fate"], "sender": name or row["sender"], "text": row["text"]}


def _moment(written: str, zone: ZoneInfo, days: int = 0) -> float:
    """Read seconds since the epoch, a time or a date. `days` are added to a date alone."""
    if re.fullmatch(r"[0-9]{9,12}", written):
        return float(written)
    with contextlib.suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(written) + timedelta(days * (len(written) <= 10))
        return moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
    raise web.HTTPBadRequest(text="Write a date as 2030-01-31, or a time as 2030-01-31T09:00.")


def _turns(tx: Tx, filters: Filters, search: TurnSearch, since: float, until: float) -> Row:
    sources, words = turn_query.sources(tx, search, since, until), search.words.lower().split()
    start = search.before, search.before_id
    if any(it.probes for it in sources):
        rows, following = _scan(tx, filters, sources, start, words)
    else:
        rows = _newest(tx, _older(sources, start))
        rows, following = rows[:PAGE], _position(rows[PAGE - 1]) if rows[PAGE:] else None
    listed = summaries(tx, rows)
    for row, it in zip(rows, listed, strict=True):
        text = row.get("match") or filters.redact_data(it["text"])
        first = max(text.lower().find(words[0]) - 40, 0) if words else 0
        cut = len(text) > first + EXCERPT_CHARS
        it["text"] = "…" * bool(first) + text[first : first + EXCERPT_CHARS] + "…" * cut
    place = following and {"at": following[0], "id": following[1]}
    return {"turns": listed, "more": bool(following), "next": place}


def _position(row: Row) -> TurnCursor:
    return row["at"], row["id"]


def _older(sources: list[TurnSource], than: TurnCursor) -> list[TurnSource]:
    return [it.between(last=than[0]).where("(t.at < ? OR t.id < ?)", *than) for it in sources]


def _newest(tx: Tx, sources: list[TurnSource]) -> list[Row]:
    """Return one more than a page, which shows whether there is another."""
    rows = [row for it in sources for row in it.newest(tx, PAGE + 1)]
    return sorted(rows, key=_position, reverse=True)[: PAGE + 1]


def _scan(
    tx: Tx, filters: Filters, sources: list[TurnSource], start: TurnCursor, words: list[str]
) -> tuple[list[Row], TurnCursor | None]:
    """Probe one stretch of time after another. Return the rows, and where to go on if need be."""
    found: list[Row] = []
    deadline = time.monotonic() + SCAN_SECONDS
    while True:
        edge = max(it.time_of(tx, SCAN_TURNS) for it in _older(sources, start))
        within = [it.between(first=edge) for it in sources]
        for row in _every(tx, within, start):
            # A match in a removed value neither shows nor takes up a place.
            texts = map(filters.redact_data, _texts(tx, row) if words else ())
            match = next((it for it in texts if holds_words(it, words)), None)
            if words and not match:
                continue
            if len(found) == PAGE:
                return found, _position(found[-1])
            found.append(row | {"match": match})
        start = edge, ""
        if not edge or time.monotonic() > deadline:
            return found, start if edge else None


def _every(tx: Tx, sources: list[TurnSource], start: TurnCursor) -> Iterator[Row]:
    while True:
        yield from (rows := _newest(tx, _older(sources, start)))
        if len(rows) <= PAGE:
            return
        start = _position(rows[-1])


def _texts(tx: Tx, row: Row) -> list[str]:
    if "inbound" not in row:
        return [row["text"]]
    said = tx.rows(
        "SELECT text FROM messages WHERE turn = ? AND original = 1 AND role <> 'tool'"
        " UNION ALL SELECT text FROM transcript WHERE turn = ?",
        *(row["id"], row["id"]),
    )
    return [_describe_turn(row)["text"], *(it["text"] for it in said)]


def _turn(tx: Tx, filters: Filters, turn: str) -> Row | None:
    """Return a turn with its timeline. That of a command has only verdicts."""
    found = turn_query.TURNS.where("t.id = ?", turn).newest(tx, 1)
    if not (found := found or turn_query.LINES.where("t.id = ?", turn).newest(tx, 1)):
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
        verdicts.step(filters, it, it["before_text"], it["after_text"]) | {"at": it["at"]}
        for it in decided
    ]
    rest = sorted([*decisions, *said[opening:]], key=lambda it: it["at"])
    return summaries(tx, found)[0] | {"timeline": [*said[:opening], *rest]}
