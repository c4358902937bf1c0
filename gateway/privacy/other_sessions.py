"""Takes a person out of a session that others go on using. The session must be locked."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import msgspec

from agent.context import without_key
from agent.messages import Message, assistant_message, calls_of, parse_arguments
from gateway.handlers import commands
from gateway.handlers.prompt import label_name
from gateway.privacy import withdrawing
from gateway.privacy.redaction import GAP, Redactor, Subject, inbounds_in, talk_of
from gateway.privacy.tables import IS_TALK
from gateway.store import history, sessions, transcript
from gateway.store.database import Row, Tx, dump, marks
from gateway.store.sessions import Session
from gateway.store.signals import WorkChanged

RECALLING_TOOLS = ("memory", "search_documents")  # whose results repeat what members have said
LISTING_COMMANDS = ("resume", "memory", "goal", "subgoal", "tasks", "cron")  # whose answers do
RENEWED_TURNS, RENEWED_CHARS = 500, 300_000
_TIMES = {"turns": ("id", "at + seconds"), "messages": ("turn", "at"), "transcript": ("turn", "at")}


def turns_since(tx: Tx, session: str, since: float) -> dict[str, float]:
    """Return the turns that have had a write since then, each with the time of its last."""
    selects = (
        f"SELECT {turn} AS turn, {at} AS at FROM {table} WHERE session = ? AND {at} >= ?"
        for table, (turn, at) in _TIMES.items()
    )
    sql = f"SELECT turn, max(at) AS at FROM ({' UNION ALL '.join(selects)}) t GROUP BY turn"
    return {row["turn"]: row["at"] for row in tx.rows(sql, *(session, since) * len(_TIMES))}


def runs_a_tool(tx: Tx, session: str) -> bool:
    """Tell whether the chat's turn is in a call, which `interrupt` would cut off."""
    running = "SELECT turn FROM inbox WHERE session = ? AND task = '' AND node IS NOT NULL"
    return any(
        sum(len(calls_of(it.message)) - (it.message["role"] == "tool") for it in entries) > 0
        for entries in (history.of_turn(tx, row["turn"]) for row in tx.rows(running, session))
    )


def interrupt(tx: Tx, session: str, where: str, *values: object) -> None:
    """Take running work from its worker, so that it goes on from what the store holds by then."""
    running = f"session = ? AND node IS NOT NULL AND {where}"
    if tx.execute(f"UPDATE inbox SET fence = fence + 1 WHERE {running}", session, *values):
        tx.signal(WorkChanged(session))


def clean_turns(tx: Tx, session: Session, subject: Subject, turns: Iterable[str]) -> None:
    """Delete those of the turns that are theirs, and redact the others."""
    sql = "SELECT name FROM speakers WHERE session = ? AND sender NOT IN"
    others = tx.rows(f"{sql} ({marks(subject.senders)})", session.id, *subject.senders)
    unshared = replace(subject, names=subject.names - {row["name"] for row in others})
    taken = [it for turn in turns for it in _clean_turn(tx, session, subject, unshared, turn)]
    _forget_masks(tx, session, "\n".join(taken))


def finish(tx: Tx, session: Session, subject: Subject, since: float, newest: float) -> None:
    """Clean the turns since `newest` and all that is not a turn, and start its work afresh."""
    interrupt(tx, session.id, "urgent = 0 AND task = ''")
    queued = [
        row["turn"] for row in tx.rows("SELECT turn FROM inbox WHERE session = ?", session.id)
    ]
    clean_turns(tx, session, subject, {*turns_since(tx, session.id, newest), *queued})
    renew_history(tx, session, since)
    redactor = Redactor(subject, set(subject.labels), [line for _, line in subject.said])
    for row in tx.rows("SELECT id, inbound FROM edits WHERE session = ?", session.id):
        rewrite(tx, "edits", row, inbound=as_json(redactor.data))
    sql = "SELECT id, text FROM notes WHERE keeper = ? AND at >= ?"
    for row in tx.rows(sql, session.id, since):
        if rewrite(tx, "notes", row, text=redactor.answer):
            tx.execute("DELETE FROM search_sources WHERE note = ?", row["id"])
    if goal := sessions.lock(tx, session.id).goal:
        reason = redactor.answer(goal.reason)
        sessions.set_goal(tx, session.id, msgspec.structs.replace(goal, reason=reason))


def clean_late_audit(tx: Tx, session: Session, subject: Subject, since: float) -> None:
    """Redact the decisions that a node had yet to write when their turns were cleaned."""
    sql = "SELECT * FROM audit WHERE at >= ? AND conversation = ? AND verdict <> 'pass'"
    rows = tx.rows(sql, since, session.conversation)
    _clean_audit(tx, Redactor(subject, set(subject.labels)), rows, recalls=True)


def renew_history(tx: Tx, session: Session, since: float) -> None:
    """Put the record in the place of summaries and copies, which cannot be told apart by author.

    A conversation that was left goes back to its record by itself, once it is not shelved.
    """
    sql = "UPDATE conversations SET shelved = NULL WHERE session = ? AND at >= ?"
    tx.execute(sql, session.id, since)
    copies = "FROM messages WHERE session = ? AND original = 0 AND live = ?"
    tx.execute(f"DELETE {copies} AND at >= ?", session.id, history.PAST, since)
    copies, values = f"{copies} AND NOT {IS_TALK}", (session.id, history.LIVE)
    if not tx.value(f"SELECT 1 {copies} AND at >= ? LIMIT 1", *values, since):
        return
    tx.execute(f"DELETE {copies}", *values)
    past, room = f"live = {history.PAST} AND original = 1", RENEWED_CHARS
    for row in tx.rows(
        f"SELECT turn, sum(length(text)) AS chars FROM messages WHERE {past} AND turn IN"
        " (SELECT id FROM turns WHERE session = ? AND conversation = ? AND outcome <> 'undone'"
        " UNION SELECT turn FROM inbox WHERE session = ?) GROUP BY turn"
        f" ORDER BY max(id) DESC LIMIT {RENEWED_TURNS}",
        *(session.id, session.conversation, session.id),
    ):
        sql = f"UPDATE messages SET live = {history.LIVE} WHERE turn = ? AND {past}"
        tx.execute(sql, row["turn"])
        if (room := room - row["chars"]) < 0:
            break


def rewrite(tx: Tx, table: str, row: Row, **changes: Callable[[str], str]) -> bool:
    """Pass columns of a row through their functions, and tell whether any has changed."""
    new = {column: change(row[column]) for column, change in changes.items() if row[column]}
    if new := {column: text for column, text in new.items() if text != row[column]}:
        columns = ", ".join(f"{it} = ?" for it in new)
        tx.execute(f"UPDATE {table} SET {columns} WHERE id = ?", *new.values(), row["id"])
    return bool(new)


def as_json(change: Callable[[Any], Any]) -> Callable[[str], str]:
    def apply(text: str) -> str:
        new = change(old := msgspec.json.decode(text))
        return text if new == old else dump(new)

    return apply


def _clean_turn(
    tx: Tx, session: Session, subject: Subject, unshared: Subject, turn: str
) -> list[str]:
    """Return the texts that were taken out. `unshared` lacks the names that others have too."""
    own = (session.id, turn)
    records = tx.rows("SELECT * FROM turns WHERE session = ? AND id = ?", *own)
    queued = tx.rows("SELECT * FROM inbox WHERE session = ? AND turn = ?", *own)
    lines = tx.rows("SELECT * FROM transcript WHERE turn = ? AND session = ?", turn, session.id)
    rows = tx.rows("SELECT * FROM messages WHERE turn = ? ORDER BY id", turn)
    senders = {it["sender"] for it in (*records, *queued, *lines)}
    is_labelled = any(it["original"] and unshared.opens(it["text"]) for it in rows[:1])
    if turn and (senders & subject.senders if senders else is_labelled):
        _forget_additions(tx, session, rows, lines)
        withdrawing.delete_turn(tx, session, turn)
        talk = [it for it in rows if talk_of(history.message_of(it))]  # others' lines in it stay
        _clean_messages(tx, Redactor(subject, set()), talk, None)
        return [it["text"] for it in rows]
    held = [it[key] for it in records for key in ("inbound", "steered")]
    held += [it[key] for it in queued for key in ("item", "progress") if it[key]]
    data = [*map(msgspec.json.decode, held)]
    named = {label_name(it) or "this" for it in subject.quoted_as(data)}
    earlier = subject.said_before(max((it["at"] for it in (*rows, *lines, *queued)), default=0))
    redactor = Redactor(subject, named if data else set(subject.labels), [*earlier])
    for row in records:
        rewrite(tx, "turns", row, inbound=as_json(redactor.data), steered=as_json(redactor.data))
    for row in queued:
        if rewrite(tx, "inbox", row, item=as_json(redactor.data), progress=as_json(redactor.data)):
            interrupt(tx, session.id, "id = ?", row["id"])
    redactor.subject = unshared
    has_their_edit = any(it["sender"] in subject.senders for it in inbounds_in(data))
    recalls = _clean_messages(tx, redactor, rows, subject if has_their_edit else None)
    _clean_output(tx, session, turn, redactor, lines, recalls)
    return redactor.taken[len(earlier) :]


def _clean_messages(tx: Tx, redactor: Redactor, rows: list[Row], editor: Subject | None) -> bool:
    """Tell whether the turn has called a tool that recalls. `editor` has an edit in the turn."""
    messages = [*map(history.message_of, rows)]
    recalls = {it.id for one in messages for it in calls_of(one) if it.name in RECALLING_TOOLS}
    answered = {it.get("tool_call_id") for it in messages}
    for row, old in zip(rows, messages, strict=True):
        new: Message | None
        if talk_of(old):
            overheard = Redactor(redactor.subject, set(redactor.subject.labels), redactor.taken)
            new = overheard.talk(old)
        elif old["role"] == "user" and editor and editor.opens(old["content"]):
            new = None
            redactor.taken.append(old["content"])
        elif old["role"] == "user":
            new = _user_message(redactor, old)
        elif old["role"] == "tool":
            is_recall = old["tool_call_id"] in recalls
            new = old | {"content": GAP if is_recall else redactor.repeats(old["content"])}
        else:  # without its reasoning, which cannot be redacted as it is signed or encrypted
            calls = [
                replace(it, arguments=_arguments(redactor, it.arguments))
                if it.id in answered
                else it
                for it in calls_of(old)
            ]
            new = assistant_message(redactor.answer(old["content"]), calls)
        if new is None:
            tx.execute("DELETE FROM messages WHERE id = ?", row["id"])
        elif new != old:
            rest = dump(without_key(without_key(new, "role"), "content"))
            sql = "UPDATE messages SET text = ?, rest = ? WHERE id = ?"
            tx.execute(sql, new["content"], rest, row["id"])
    return bool(recalls)


def _user_message(redactor: Redactor, message: Message) -> Message:
    before = len(redactor.taken)
    text, blocks = redactor.message(message["content"]), message["content"].split("\n\n")
    pictures = redactor.taken[before:].count("[Image]")
    if pictures:  # those of quotes come first, in the order of their blocks
        shown = [it for block in blocks for it in [block] * block.count("\n> [Image]")]
        theirs = {at for at, block in enumerate(shown) if block not in text}
        kept = [it for at, it in enumerate(message.get("images", ())) if at not in theirs]
        message = without_key(message, "images") | ({"images": kept} if kept else {})
    if redactor.quotes_an_answer and text.startswith("[In reply to "):
        quote, gap, rest = text.partition("\n\n")
        label, *lines = quote.split("\n")
        redacted = (it[:2] + redactor.answer(it[2:]) for it in lines)
        text = "\n".join([label, *redacted]) + gap + rest
    return message | {"content": text}


def _arguments(redactor: Redactor, arguments: str) -> str:
    def redact(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: redact(it) for key, it in value.items()}
        if isinstance(value, list):
            return [*map(redact, value)]
        return redactor.answer(value) if isinstance(value, str) else value

    is_json = parse_arguments(arguments) is not None
    return as_json(redact)(arguments) if is_json else redactor.answer(arguments)


def _clean_output(
    tx: Tx, session: Session, turn: str, redactor: Redactor, lines: list[Row], recalls: bool
) -> None:
    """Redact what the chat got or is to get, and what the hooks said of it."""
    lists = any(name in LISTING_COMMANDS for name, _ in _commands(lines))
    for row in lines:
        if row["kind"] not in (transcript.COMMAND, transcript.MESSAGE):
            redact = redactor.notice if row["kind"] == "notice" else redactor.answer
            rewrite(tx, "transcript", row, text=_gap if lists else redact)
    sql = "SELECT id, surface, text FROM outbox WHERE session = ? AND turn = ?"
    for row in tx.rows(sql, session.id, turn):
        redact = redactor.notice if row["surface"] == "notice" else redactor.answer
        rewrite(tx, "outbox", row, text=redact)
    if turn:
        _clean_audit(tx, redactor, tx.rows("SELECT * FROM audit WHERE turn = ?", turn), recalls)


def _clean_audit(tx: Tx, redactor: Redactor, rows: list[Row], recalls: bool) -> None:
    result = _gap if recalls else redactor.answer
    by_surface = {"message": redactor.message, "notice": redactor.notice, "result": result}
    for row in rows:
        redact = by_surface.get(row["surface"], redactor.answer)
        rewrite(tx, "audit", row, before_text=redact, after_text=redact, detail=redactor.answer)


def _forget_additions(tx: Tx, session: Session, rows: list[Row], lines: list[Row]) -> None:
    """Remove the criteria that a turn added to someone's goal, and notes that name no author."""
    for call in (it for row in rows for it in calls_of(history.message_of(row))):
        arguments = parse_arguments(call.arguments) or {}
        if call.name == "memory" and arguments.get("action") == "save":
            sql = "DELETE FROM notes WHERE keeper = ? AND author = '' AND text = ?"
            tx.execute(sql, session.id, str(arguments.get("text")).strip())
    added = {" ".join(text.split()) for name, text in _commands(lines) if name == "subgoal"}
    if added and (goal := sessions.lock(tx, session.id).goal):
        kept = tuple(it for it in goal.subgoals if " ".join(it.split()) not in added)
        sessions.set_goal(tx, session.id, msgspec.structs.replace(goal, subgoals=kept))


def _forget_masks(tx: Tx, session: Session, text: str) -> None:
    """Delete the session's placeholders for the values in `text`.

    A value that others have used too is masked anew by their next request.
    """
    for row in tx.rows("SELECT id, value FROM masks WHERE session = ?", session.id) if text else ():
        if row["value"] in text:
            tx.execute("DELETE FROM masks WHERE id = ?", row["id"])


def _commands(lines: list[Row]) -> Iterator[tuple[str, str]]:
    return filter(None, (commands.parse(it["text"]) for it in lines if it["kind"] == "command"))


def _gap(text: str) -> str:
    return GAP
