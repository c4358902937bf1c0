"""Writes all that is kept about one person as one JSON object, a few rows at a time."""

import asyncio
import base64
import json
import re
from collections.abc import AsyncIterator, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

import msgspec

from agent.messages import calls_of
from agent.tools.results import ToolError
from gateway.config.settings import Config
from gateway.privacy import finding, tables
from gateway.privacy.other_sessions import LISTING_COMMANDS, RECALLING_TOOLS
from gateway.privacy.redaction import Subject, inbounds_in, split_quotes, talk_of
from gateway.privacy.tables import IS_TALK, TABLES, Rows
from gateway.store import history, links
from gateway.store.attachments import AttachmentFiles
from gateway.store.database import Database, Row, Tx, marks
from gateway.store.ledger import DOLLAR
from gateway.store.sessions import parse_address
from gateway.store.work import KINDS, JobRun, Reminder, Task
from hooks.filters import Filters
from hooks.settings import FilterSettings

PAGE = 20
LEFT_OUT = "[Left out, as it may hold other people's words.]"
_SENT_FIELDS = ("at", "sender_name", "text", "text_before", "embeds")
_UNSAFE = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_TIMES = ("at", "due")
_FLAGS = ("private", "paused", "applied")


async def export(db: Database, config: Config, who: str) -> AsyncIterator[str]:
    """Yield the pieces of the JSON for a person, with all their linked accounts.

    Secrets are redacted in its texts. Their personal data is not, whatever the filters say.
    """
    accounts = [it.id for it in await db.read(links.of_person, who)]
    filters = Filters(FilterSettings(), config.credentials)
    reader = _Reader(accounts, filters, [*config.settings.platforms])
    yield f'{{\n"accounts": {_json(accounts)},\n"exported": "{_time(None)}"'
    sections = {
        table: _rows(db, reader, table, treatment.export)
        for table, treatment in sorted(TABLES.items())
        if isinstance(treatment.export, Rows)
    }
    sections |= {"quoted": _quoted(db, reader), "files": _files(config, accounts)}
    for name, items in sections.items():
        yield f',\n"{name}": ['
        separator = "\n"
        async for item in items:
            yield separator + item
            separator = ",\n"
        yield "]"
    yield "\n}\n"


class _Reader:
    """Turns stored rows into what the person is given."""

    def __init__(self, accounts: Sequence[str], filters: Filters, platforms: Sequence[str]) -> None:
        self.accounts, self._filters = accounts, filters
        self._anyone = re.compile(rf"\b(?:{'|'.join(map(re.escape, platforms))}):[^\s`]*\w")

    def page(
        self, tx: Tx, table: str, rows: Rows, ids: Sequence[object], account: str
    ) -> list[str]:
        among = f"id IN ({marks(ids)})"
        sql = f"SELECT {rows.columns} FROM {table} WHERE {among} ORDER BY {_order(rows)}"
        shown = (self._shown(tx, table, row, account) for row in tx.rows(sql, *ids))
        return [self.written({"account": account, **it}) for it in shown if it is not None]

    def written(self, row: Row) -> str:
        images = {"images": row.pop("images")} if "images" in row else {}
        row |= {key: _time(row[key]) for key in _TIMES if row.get(key)}
        row |= {key: bool(row[key]) for key in _FLAGS if key in row}
        return _json(self._filters.redact_data(row) | images)

    def _shown(self, tx: Tx, table: str, row: Row, account: str) -> Row | None:
        sender = parse_address(account).id
        stored = [row.pop(key) for key in ("inbound", "steered", "item") if key in row]
        data = [*map(msgspec.json.decode, stored)]
        if data:
            row["sent"] = _sent(data, sender)
        match table:
            case "messages":
                return _message(tx, row)
            case "edits" if not row["sent"]:
                return None
            case "inbox" if KINDS[row["kind"]] in (Task, JobRun, Reminder):
                row["text"] = data[0]["text"]
            case "transcript" | "outbox":
                if notice := row.pop("notice", None):
                    row["text"] = msgspec.json.decode(notice)["text"]
                if row.get("kind") not in ("command", "message") and self._is_others(tx, row):
                    row["text"] = LEFT_OUT
            case "sessions":
                row["shared"] = not row.pop("member")
                goal = msgspec.json.decode(row["goal"] or "null")
                is_theirs = goal and msgspec.json.decode(goal["creator"])["sender"] == sender
                row["goal"] = (
                    is_theirs and {it: goal.get(it) for it in ("text", "subgoals")}
                ) or None
            case "jobs":
                row["schedule"] = msgspec.json.decode(row["schedule"])
            case "ledger":
                cost = row.pop("cost") / DOLLAR
                row["cost_usd"] = None if row.pop("unpriced") else cost
        return row

    def _is_others(self, tx: Tx, row: Row) -> bool:
        """Tell whether a text is about someone else, asks for a review, or lists for a group."""
        is_notice = row.get("kind", row.get("surface")) in ("notice", "")
        named = set(self._anyone.findall(row["text"]) if is_notice else ())
        if named - set(self.accounts) or row["text"].startswith("**Review "):
            return True
        typed = tx.value(
            "SELECT t.text FROM transcript t JOIN sessions s ON s.id = t.session"
            " WHERE t.id = ? AND s.member = ''",
            row["turn"],
        )
        return (typed or "").lstrip().lower().startswith(tuple(f"/{it}" for it in LISTING_COMMANDS))


async def _rows(db: Database, reader: _Reader, table: str, rows: Rows) -> AsyncIterator[str]:
    for account in reader.accounts:
        ids = await db.read(tables.ids, table, rows.where, account, _order(rows))
        for start in range(0, len(ids), PAGE):
            page = ids[start : start + PAGE]
            for item in await db.read(reader.page, table, rows, page, account):
                yield item


def _order(rows: Rows) -> str:
    return "at, id" if "at" in rows.columns.split(", ") else "id"


def _sent(data: Any, sender: str) -> list[Row]:
    """Return what they sent, without the messages of others that they replied to."""
    parts = {id(part) for it in inbounds_in(data) for part in it.get("parts", ())}
    return [
        {key: it[key] for key in _SENT_FIELDS if key in it}
        | {"at": _time(it["at"])}
        | {"files": [file.get("name") or file["kind"] for file in it.get("attachments", ())]}
        | {"forwards": [forward["text"] for forward in it.get("forwards", ())]}
        for it in inbounds_in(data)
        if it["sender"] == sender and id(it) not in parts
    ]


def _message(tx: Tx, row: Row) -> Row | None:
    message = history.message_of(row)
    del row["rest"]
    if row["role"] == "user":
        if "[Edited version]" in row["text"]:  # `turns` has it, if it is theirs
            return None
        row["text"], quoted = split_quotes(row["text"], None)
        message["images"] = message.get("images", [])[quoted.count("[Image]") :]
    elif row["role"] == "assistant":
        row["text"] = split_quotes(row["text"], None)[0]
    else:
        answered = history.answered_calls(history.of_turn(tx, row["turn"]))
        row["tool"] = next((it.name for it, _ in answered if it.id == message["tool_call_id"]), "")
        is_private = tx.value("SELECT private FROM sessions WHERE id = ?", row["session"])
        if row["tool"] in RECALLING_TOOLS and not is_private:
            row["text"] = LEFT_OUT
    calls = [{"tool": it.name, "arguments": it.arguments} for it in calls_of(message)]
    extras = {"calls": calls, "images": message.get("images"), "outcome": row.pop("outcome")}
    return row | {key: it for key, it in extras.items() if it}


async def _quoted(db: Database, reader: _Reader) -> AsyncIterator[str]:
    for item in await db.read(lambda tx: [*map(reader.written, _find_quoted(tx, reader.accounts))]):
        yield item


def _find_quoted(tx: Tx, accounts: Sequence[str]) -> Iterator[Row]:
    """Yield their words in other people's sessions, once each.

    Only an id counts here, or a namesake's words would be handed to them.
    """
    seen = set()
    for account in accounts:
        platform, sender = parse_address(account)
        found = []
        for row in finding.quoting(tx, account, Subject(tuple(accounts), platform, frozenset())):
            for it in inbounds_in(row["data"]):
                found += [
                    one["text"] for one in it.get("forwards", ()) if one.get("sender") == sender
                ]
                if it.get("quote_sender") == sender:
                    found.append(it.get("quote_whole") or it.get("quote", ""))
        talk = (
            f"SELECT role, text, rest FROM messages WHERE original = 0 AND {IS_TALK}"
            " AND session IN (SELECT session FROM overheard WHERE person = $account) ORDER BY id"
        )
        for row in tables.select(tx, talk, account):
            found += [
                text for author, text in talk_of(history.message_of(row)) if author == account
            ]
        for text in found:
            if text not in seen:
                seen.add(text)
                yield {"account": account, "text": text}


async def _files(config: Config, accounts: Sequence[str]) -> AsyncIterator[str]:
    files = await asyncio.to_thread(AttachmentFiles, config)

    def written(account: str, path: str) -> str:
        described: Row = {"account": account, "path": path}
        try:
            data = files.read(path)
        except ToolError as error:
            return _json(described | {"problem": str(error)})
        try:
            return _json(described | {"bytes": len(data), "text": data.decode()})
        except UnicodeDecodeError:
            return _json(
                described | {"bytes": len(data), "base64": base64.b64encode(data).decode()}
            )

    for account in accounts:
        for path in await asyncio.to_thread(files.of_person, account):
            yield await asyncio.to_thread(written, account, path)


def _time(at: float | None) -> str:
    moment = datetime.now(UTC) if at is None else datetime.fromtimestamp(at, UTC)
    return moment.isoformat("T", "seconds")


def _json(value: object) -> str:
    """Readable in any script, and with no character that a terminal would act on."""
    text = json.dumps(value, ensure_ascii=False, indent=2)
    return _UNSAFE.sub(lambda it: f"\\u{ord(it[0]):04x}", text)
