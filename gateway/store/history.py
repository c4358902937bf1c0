"""Messages and turns.

The model reads the `live` messages. The `original` ones are the record of what was said, which
search, exports and replay read. Compaction ends the life of the first kind and adds copies.

A task's messages are in its session's record too, under values of `live` that are theirs alone. So
no query about the conversation meets one.
"""

from collections.abc import Iterable, Iterator, Sequence

import msgspec
from msgspec import Struct

from adapters.types import Inbound
from agent.context import without_key
from agent.image_window import MAX_IMAGES, keep_images
from agent.messages import Message, ToolCall, ToolOutcome, calls_of
from gateway.store.database import Row, Tx, dump
from gateway.store.sessions import Session
from gateway.store.work import KINDS, Item, Progress, Work, tag_of
from hooks.outcome import CallEvidence

PAST, LIVE, TASK_LIVE, TASK_PAST = range(4)  # the values of `live`
LARGE_ROW = 100_000  # characters
MAX_IMAGE_CHARS = 20_000_000  # more than a request's scaled images can have


class Entry(Struct, frozen=True):
    """A message of the record. Only a tool's result has an outcome and a duration."""

    message: Message
    outcome: ToolOutcome | None = None
    seconds: float | None = None


class TurnRecord(Struct, frozen=True):
    """How a turn ended."""

    asked: Inbound
    outcome: str
    model: str
    progress: Progress
    seconds: float


class PastTurn(Struct, frozen=True):
    id: str
    kind: type[Item]
    inbound: Inbound
    steered: tuple[Inbound, ...]


def message_of(row: Row) -> Message:
    return {"role": row["role"], "content": row["text"], **msgspec.json.decode(row["rest"])}


def live_rows(session: str, task: str = "") -> tuple[str, tuple[str, ...]]:
    """Return the condition for the live messages of a session or one task, and its values."""
    if task:
        return f"session = ? AND live = {TASK_LIVE} AND turn = ?", (session, task)
    return f"session = ? AND live = {LIVE}", (session,)


def live(tx: Tx, session: str, task: str = "") -> list[Message]:
    """Return the history that the model reads.

    The loop removes old images from it. A history from before it did so may have any number, so
    only a few more are loaded than a request takes, and the loop then saves it without the rest.
    """
    messages, count, chars = [], 0, 0
    for row in _newest_first(tx, *live_rows(session, task)):
        message = message_of(row)
        if urls := message.get("images"):
            if count > MAX_IMAGES or chars > MAX_IMAGE_CHARS:
                message = keep_images(message, 0)
            count, chars = count + len(urls), chars + sum(map(len, urls))
        messages.append(message)
    return messages[::-1]


def of_turn(tx: Tx, turn: str) -> list[Entry]:
    """Return the record of a turn, without its images."""
    return [
        Entry(without_key(message_of(row), "images"), row["outcome"], row["seconds"])
        for row in _newest_first(tx, "turn = ? AND original = 1", [turn], "outcome", "seconds")
    ][::-1]


def _newest_first(tx: Tx, where: str, values: Sequence[str], *more: str) -> Iterator[Row]:
    """Read messages so that memory holds only one large row at a time."""
    for row in tx.rows(
        f"SELECT {', '.join(('id', 'role', 'text', *more))},"
        f" CASE WHEN length(rest) < {LARGE_ROW} THEN rest END AS rest"
        f" FROM messages WHERE {where} ORDER BY id DESC",
        *values,
    ):
        if row["rest"]:
            yield row
        elif rest := tx.value("SELECT rest FROM messages WHERE id = ?", row["id"]):
            yield row | {"rest": rest}  # unless retention has just deleted it


def answered_calls(entries: Iterable[Entry]) -> Iterator[tuple[ToolCall, Entry]]:
    """Yield each call that has a result, with it. One that waited for approval has it late."""
    calls: dict[str, ToolCall] = {}
    for entry in entries:
        calls |= {call.id: call for call in calls_of(entry.message)}
        if call := calls.get(entry.message.get("tool_call_id", "")):
            yield call, entry


def evidence(entries: Iterable[Entry]) -> tuple[CallEvidence, ...]:
    """Return the calls among `entries` that have a result, for a gate or a judge."""
    return tuple(
        CallEvidence(call.name, call.arguments, result.outcome or "", result.message["content"])
        for call, result in answered_calls(entries)
    )


def append(tx: Tx, work: Work, entries: Iterable[Entry], now: float, original: bool = True) -> None:
    for entry in entries:
        rest = dict(entry.message)
        role, text = rest.pop("role"), rest.pop("content")
        tx.insert(
            "messages",
            session=work.session,
            turn=work.turn,
            role=role,
            text=text,
            rest=dump(rest),
            outcome=entry.outcome,
            seconds=entry.seconds,
            live=TASK_LIVE if work.task else LIVE,
            original=original,
            at=now,
        )


def replace(tx: Tx, work: Work, messages: Sequence[Message], now: float) -> None:
    (where, values), past = live_rows(work.session, work.task), TASK_PAST if work.task else PAST
    tx.execute(f"DELETE FROM messages WHERE {where} AND original = 0", *values)
    tx.execute(f"UPDATE messages SET live = {past} WHERE {where}", *values)
    append(tx, work, map(Entry, messages), now, original=False)


def last_written(tx: Tx, work: Work) -> float:
    """Return when the work's history last grew, or 0 if it is empty."""
    where, values = live_rows(work.session, work.task)
    sql = f"SELECT at FROM messages WHERE {where} ORDER BY id DESC LIMIT 1"
    return float(tx.value(sql, *values) or 0)


def amend_user_message(tx: Tx, work: Work, message: Message) -> None:
    """Store `message` over the work's newest user message, whose text it must share."""
    rest = {key: message[key] for key in message if key not in ("role", "content")}
    where, values = live_rows(work.session, work.task)
    newest = f"SELECT max(id) FROM messages WHERE {where} AND role = 'user'"
    tx.execute(f"UPDATE messages SET rest = ? WHERE id = ({newest})", dump(rest), *values)


def last_turn(tx: Tx, session: Session) -> PastTurn | None:
    row = tx.row(
        "SELECT id, kind, inbound, steered FROM turns WHERE session = ? AND conversation = ?"
        " AND outcome NOT IN ('undone', 'posted') ORDER BY at DESC LIMIT 1",
        *(session.id, session.conversation),
    )
    if row is None:
        return None
    inbound = msgspec.json.decode(row["inbound"], type=Inbound)
    steered = msgspec.json.decode(row["steered"], type=tuple[Inbound, ...])
    return PastTurn(row["id"], KINDS[row["kind"]], inbound, steered)


def undo(tx: Tx, session: str, turn: str) -> bool:
    """Take a turn out of the history. Return False if it has gone into a summary."""
    first = tx.row(
        "SELECT id, live, text FROM messages WHERE turn = ? AND original = 1 ORDER BY id", turn
    )
    if first:
        # Matched by text, since compaction may have replaced the opening message with a copy.
        start = tx.value(
            "SELECT CASE WHEN ? = 1 THEN ? ELSE max(id) END FROM messages"
            " WHERE session = ? AND live = 1 AND role = 'user' AND text = ?",
            *(first["live"], first["id"], session, first["text"]),
        )
        if start is None:
            return False
        since = "WHERE session = ? AND live = 1 AND id >= ?"
        tx.execute(f"UPDATE messages SET live = 0 {since}", session, start)
    tx.execute("UPDATE turns SET outcome = 'undone' WHERE id = ?", turn)
    return True


def record_turn(tx: Tx, session: Session, work: Work, turn: TurnRecord) -> None:
    def kept(inbound: Inbound) -> Inbound:
        return msgspec.structs.replace(inbound, history=(), cursor=None, ref="")

    tx.insert(
        "turns",
        id=work.turn,
        session=session.id,
        conversation=session.conversation,
        kind=tag_of(type(work.item)),
        sender=turn.asked.sender,
        inbound=dump(kept(turn.asked)),
        steered=dump([kept(it) for it in turn.progress.steered]),
        outcome=turn.outcome,
        model=turn.model,
        input_tokens=turn.progress.usage.input_tokens,
        output_tokens=turn.progress.usage.output_tokens,
        at=turn.progress.began,
        seconds=turn.seconds,
    )


def count_turns(tx: Tx, session: Session) -> int:
    """Count the turns of the session's conversation. A post is no turn of the model."""
    where = "session = ? AND conversation = ? AND outcome <> 'posted'"
    return int(
        tx.value(f"SELECT count(*) FROM turns WHERE {where}", session.id, session.conversation)
    )


def like(word: str) -> str:
    """Return the pattern for `LIKE ? ESCAPE '!'` that matches any text with `word` in it."""
    return "%" + word.replace("!", "!!").replace("%", "!%").replace("_", "!_") + "%"
