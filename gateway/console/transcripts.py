"""A chat as it went: its turns, the lines of `store.transcript`, and what is still under way.

A page is a stretch of time, and the next begins where it ends, so paging skips nothing. Each item
has a `side`: a person's, the bot's, or a note that no chat has seen.
"""

from collections.abc import Iterator

import msgspec
from aiohttp import web
from msgspec import Struct

from adapters.types import Inbound
from gateway.console.conversations import summaries
from gateway.console.turn_query import FOREVER, TURNS, Moment, Text
from gateway.console.verdicts import of_turns
from gateway.services import Services
from gateway.store import inbox, outbox, sessions, transcript
from gateway.store.database import Row, Tx, marks
from gateway.store.sessions import TRIGGER, Session
from gateway.store.work import KINDS, ApprovedCall, LateAnswer, Task, UserMessage, Written
from hooks.command_names import spell_commands

PAGE, LEAD_IN = 100, 6  # turns and lines; the second is how many come before the one asked for
CHATS = 50
_SIDES = {transcript.COMMAND: "person", transcript.MESSAGE: "person", transcript.FAILURE: "note"}


class TranscriptRequest(Struct):
    """Names a chat by a session, a person, or a turn or line in it. The default is its end."""

    session: Text = ""
    person: Text = ""
    turn: Text = ""
    before: Moment | None = None
    after: Moment | None = None


async def page(services: Services, asked: TranscriptRequest) -> Row:
    if found := await services.db.read(_page, asked):
        return found
    raise web.HTTPNotFound(text="There is no such conversation. It may have been deleted.")


def _page(tx: Tx, asked: TranscriptRequest) -> Row | None:
    at = "SELECT session, at FROM {} WHERE id = ?"
    focus = tx.row(at.format("turns"), asked.turn) or tx.row(at.format("transcript"), asked.turn)
    latest = next((it["id"] for it in _chats_of(tx, asked.person)), "")
    named = focus["session"] if focus else asked.session or latest
    if (row := tx.row("SELECT * FROM sessions WHERE id = ?", named)) is None:
        return None
    session, after = sessions.from_row(row), asked.after
    ids = _with_triggers(tx, session)
    if focus:
        after = min(_times(tx, ids, "<", focus["at"], LEAD_IN), default=focus["at"])
    start, end = _stretch(tx, ids, asked.before, after)
    people = tx.rows(
        "SELECT sender, person AS id, name FROM speakers WHERE session = ? ORDER BY at", session.id
    )
    names = {it.pop("sender"): it["name"] for it in people}
    items = _items(tx, session, ids, start, end)
    for it in items:
        sender = it.pop("sender", "")
        if it["side"] == "person":
            name = it.pop("name", "") or names.get(sender, "")
            it["person"] = {"id": sessions.person(session.route, sender), "name": name}
    own = [it for it in people if session.member or it["id"] == asked.person]
    return {
        "chat": _chat(row),
        "person": own[0] if own else None,
        "chats": _chats_of(tx, own[0]["id"]) if own else [],
        "items": items,
        "focus": focus and focus["at"],
        "earlier": start or None,
        "later": end if end < FOREVER else None,
    }


def _chat(row: Row) -> Row:
    return {
        "id": row["id"],
        "platform": sessions.platform_of(row["route"]),
        "place": {"id": "/".join(filter(None, (row["chat"], row["thread"])))},
        "private": bool(row["private"]),
        "shared": not row["member"],
        "at": row["served"],
    }


def _chats_of(tx: Tx, person: str) -> list[Row]:
    theirs = "id IN (SELECT session FROM speakers WHERE person = ?)"
    sql = f"SELECT * FROM sessions WHERE {theirs} ORDER BY served DESC LIMIT {CHATS}"
    return [_chat(row) for row in tx.rows(sql, person)]


def _with_triggers(tx: Tx, session: Session) -> list[str]:
    """Return the session and those of its chat's triggers, with the person's for one of those."""
    is_posted_to_person = session.place.private and session.member.startswith(TRIGGER)
    rows = tx.rows(
        "SELECT id FROM sessions WHERE route = ? AND chat = ? AND thread = ?"
        " AND (id = ? OR member LIKE ?)",
        *(session.route, session.place.chat, session.place.thread, session.id),
        "%" if is_posted_to_person else f"{TRIGGER}%",
    )
    return [row["id"] for row in rows]


def _times(tx: Tx, ids: list[str], side: str, moment: float, limit: int) -> list[float]:
    """Return the times of the turns and lines that are nearest to `moment` on one side of it."""
    back = side == "<"
    sql = f"WHERE session = ? AND at {side} ? ORDER BY at {'DESC' * back} LIMIT ?"
    times = [
        row["at"]
        for session in ids
        for table in ("turns", "transcript")
        for row in tx.rows(f"SELECT at FROM {table} {sql}", session, moment, limit)
    ]
    return sorted(times, reverse=back)[:limit]


def _stretch(
    tx: Tx, ids: list[str], before: float | None, after: float | None
) -> tuple[float, float]:
    """Return a page's start and end. Where nothing lies beyond, they are 0 and `FOREVER`."""
    if after is None:
        end = FOREVER if before is None else before
        start = min(_times(tx, ids, "<", end, PAGE), default=0)
    else:
        start, last = after, max(_times(tx, ids, ">=", after, PAGE), default=after)
        end = min(_times(tx, ids, ">", last, 1), default=FOREVER)
    return (
        start if _times(tx, ids, "<", start, 1) else 0,
        end if _times(tx, ids, ">=", end, 1) else FOREVER,
    )


def _items(tx: Tx, session: Session, ids: list[str], *span: float) -> list[Row]:
    within = f"t.session IN ({marks(ids)}) AND t.at >= ? AND t.at < ?"
    turns = TURNS.between(*span).where(within, *ids, *span).newest(tx, 2**31)[::-1]
    lines = tx.rows(f"SELECT * FROM transcript t WHERE {within}", *ids, *span)
    waiting = [*_in_outbox(tx, ids)]
    lines += [it for it in waiting if span[0] <= it["at"] < span[1]]
    lines = [*{it["id"]: it for it in lines}.values()]  # a waiting version replaces the earlier one
    effects = of_turns(tx, [it["turn"] for it in lines if it["kind"] == transcript.COMMAND])
    here = f"{session.route}:{outbox.queue_of(session.place)}"
    items = [
        *_new_conversations(tx, session, turns),
        *(it for pair in zip(turns, summaries(tx, turns), strict=True) for it in _asked(*pair)),
        *(_under_way(tx, ids) if span[1] == FOREVER else ()),
        *(_line(it, here, effects) for it in sorted(lines, key=lambda it: it["position"])),
        *_answers(tx, turns, {it["turn"] for it in waiting}),
    ]
    return sorted(items, key=lambda it: it["at"])


def _new_conversations(tx: Tx, session: Session, turns: list[Row]) -> Iterator[Row]:
    """Mark where a conversation begins, going by the turns, as the first release kept no /new."""
    own = [it for it in turns if it["session"] == session.id and it["conversation"] != it["id"]]
    earlier = "FROM turns WHERE session = ? AND at < ? AND conversation <> id ORDER BY at DESC"
    last = own and tx.value(f"SELECT conversation {earlier} LIMIT 1", session.id, own[0]["at"])
    for it in own:
        if last and it["conversation"] != last:
            yield {"id": f"{it['id']}-new", "at": it["at"], "side": "note", "kind": "conversation"}
        last = it["conversation"]


def _asked(row: Row, summary: Row) -> Iterator[Row]:
    """Yield what began a turn, with how that ended, and the messages that joined it."""
    kind = KINDS[row["kind"]]
    if kind is LateAnswer:  # which only tells history what the chat was sent before
        return
    asked = msgspec.json.decode(row["inbound"], type=Inbound)
    said = {} if kind is ApprovedCall else _said(asked)
    about = {name: summary[name] for name in ("id", "turn", "kind", "at", "outcome", "verdicts")}
    yield said | about | {"side": "person" if kind is UserMessage else "note"}
    for number, it in enumerate(msgspec.json.decode(row["steered"], type=list[Inbound])):
        at = min(max(it.at, row["at"]), row["at"] + row["seconds"])
        what = "edit" if it.corrects else transcript.MESSAGE
        yield _said(it) | {"id": f"{row['id']}+{number}", "at": at, "side": "person", "kind": what}


def _said(sent: Inbound) -> Row:
    files = (*sent.attachments, *(file for it in sent.forwards for file in it.attachments))
    return {
        "sender": sent.sender,
        "name": sent.sender_name,
        "text": "\n\n".join(filter(None, (sent.text, sent.embeds))),
        "quote": sent.quote,
        "forwards": [it.text for it in sent.forwards if it.text],
        "files": [it.name or it.kind for it in files],
    }


def _answers(tx: Tx, turns: list[Row], waiting: set[str]) -> list[Row]:
    """Return history's answers for the turns that have no sent line, as `store.transcript` says."""
    spoke = [it for it in turns if KINDS[it["kind"]] not in (Task, LateAnswer)]
    ids = [it["id"] for it in spoke if it["outcome"] != "silent" and it["id"] not in waiting]
    rows = tx.rows(
        f"SELECT id, turn, text, at FROM messages m WHERE turn IN ({marks(ids) or 'NULL'})"
        " AND original = 1 AND role = 'assistant' AND text <> ''"
        " AND (SELECT 1 FROM transcript WHERE turn = m.turn AND chat <> '' LIMIT 1) IS NULL"
        " ORDER BY id",
        *ids,
    )
    return [it | {"id": f"message-{it['id']}", "side": "bot", "kind": "final"} for it in rows]


def _line(row: Row, here: str, effects: dict[str, list[str]]) -> Row:
    item = {name: row[name] for name in ("id", "turn", "at", "kind", "sender", "text", "cause")}
    item |= {"side": _SIDES.get(row["kind"], "bot"), "outcome": row["fate"]}
    if row["kind"] == transcript.COMMAND:
        item["verdicts"] = effects.get(row["turn"], [])
    if row["chat"] not in ("", here):
        item["to"] = {"id": row["chat"]}
    return item | {"files": [row["file"]] if row["file"] else []}


def _in_outbox(tx: Tx, ids: list[str]) -> Iterator[Row]:
    """Yield what is not delivered yet, in the form of the transcript's rows."""
    for row in tx.rows(
        "SELECT key AS id, id AS position, turn, sender, at, surface AS kind, text, notice,"
        " route || ':' || chat AS chat, length(file) AS bytes FROM outbox"
        f" WHERE session IN ({marks(ids)}) AND (surface <> '' OR notice IS NOT NULL)",
        *ids,
    ):
        if row["notice"]:
            notice = msgspec.json.decode(row["notice"], type=outbox.Notice)
            row |= {"kind": "notice", "text": spell_commands(notice.text)}
        file = {"file": ""} if row["bytes"] is None else {"file": row["text"], "text": ""}
        yield row | file | {"fate": "sending", "cause": ""}


def _under_way(tx: Tx, ids: list[str]) -> Iterator[Row]:
    """Yield the messages, commands and tasks that have not ended."""
    for row in tx.rows(f"SELECT * FROM inbox WHERE session IN ({marks(ids)}) ORDER BY id", *ids):
        work = inbox.from_row(row)
        at = work.progress.began if work.progress else row["at"]
        item = {"id": work.turn, "at": at, "kind": row["kind"]}
        item["outcome"] = "working" if work.started else "queued"
        if isinstance(work.item, Written):
            yield _said(work.item.inbound) | item | {"side": "person"}
        elif isinstance(work.item, Task):
            yield item | {"side": "note", "text": work.item.text}
