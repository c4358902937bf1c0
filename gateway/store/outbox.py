"""What is bound for a chat and is not known to have arrived.

Each text has a key. Its preview, its finished form and any later version share that key, and
`SentMessages` records the platform's messages that show it. So each version corrects the same
messages, across a restart too.

All that a model wrote is cleared before it is committed here. Sluice's own notices may wait here
uncleared, since hooks cannot run inside the transaction that words them. They are a different
type, which delivery has to take through the pipeline before the exit will have it.
"""

from collections.abc import Collection

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from adapters.types import Button, Place, TurnEnd
from gateway.store import outbox_files, transcript
from gateway.store.database import Row, Tx, dump, marks
from gateway.store.sessions import Session, new_id
from gateway.store.signals import OutboxChanged, TurnRunning
from hooks.cleared import Cleared, seal
from hooks.settings import Surface

AHEAD, FOR_OWNER = 1, 2  # in the column `ahead`, by which a chat's rows are ordered first


class SendOptions(Struct, frozen=True, omit_defaults=True):
    place: Place
    reply_to: str = ""
    buttons: tuple[Button, ...] = ()
    revisable: bool = False  # a later version may follow, so its messages are remembered
    end: TurnEnd | None = None  # for a local reader, who gets it after any text
    in_history: bool = False  # it is all that its turn sends, and history has it word for word


class OutboxMessage(Struct, frozen=True):
    """Without text, it withdraws what its key shows. With a file, the text is the file's name."""

    key: str
    text: Cleared | None
    options: SendOptions
    file: bytes | None = None


class Notice(Struct, frozen=True, omit_defaults=True):
    """Sluice's own words, not yet cleared, with what hooks are told of where they come from."""

    text: str
    conversation: str = ""
    turn: str = ""
    model: str | None = None  # the session's choice


class SentMessages(Struct, omit_defaults=True):
    """The platform's messages that show one key."""

    messages: list[tuple[str, str]] = []  # each one's id, and a digest if its text is finished
    sends: int = 0  # how many were ever made, which keys the next
    in_doubt: bool = False  # a send began and its outcome is unknown
    doubt_since: float = 0  # when that send began
    buttons_since: float | None = None  # from when a reader may have seen its buttons
    planned: int = 0  # how many the finished text takes, once it has been rendered


class Head(Struct, frozen=True):
    """The next thing to deliver to a chat."""

    id: int
    message: OutboxMessage
    sent: SentMessages
    notice: Notice | None  # if there is one, the message gets its text once that is cleared
    tries: int  # how often a notice has been taken up, this time included
    max_messages: int | None  # set once it is stopped; messages that are on show stay in any case
    for_owner: bool = False


def queue_of(place: Place) -> str:
    """Return a place's value for the column `chat`. No thread waits for another's messages."""
    return f"{place.chat}/{place.thread}" if place.thread else place.chat


def post(
    tx: Tx,
    route: str,
    session: str,
    message: OutboxMessage,
    now: float,
    *,
    turn: str = "",
    sender: str = "",
) -> None:
    """Queue a message. `turn` and `sender` say what and whom it answers, which /stop goes by."""
    if message.options.revisable:  # a version that is still waiting is not worth a call
        sql = "DELETE FROM outbox WHERE route = ? AND chat = ? AND key = ?"
        tx.execute(sql, route, queue_of(message.options.place), message.key)
    _insert(tx, route, session, message, None, now, turn, sender)


def post_notice(
    tx: Tx,
    session: Session,
    text: str,
    now: float,
    *,
    reply_to: str = "",
    turn: str = "",
    sender: str = "",
    buttons: tuple[Button, ...] = (),
    end: TurnEnd | None = None,
) -> None:
    """Queue a notice. With `end`, it stands in for an answer, and becomes that end's error."""
    message = OutboxMessage(new_id(), None, SendOptions(session.place, reply_to, buttons, end=end))
    notice = Notice(text, session.conversation, turn, session.model)
    _insert(tx, session.route, session.id, message, notice, now, turn, sender)


def post_apart(tx: Tx, route: str, text: str, options: SendOptions, now: float) -> None:
    """Post a notice that belongs to no session, and so leaves no line in a transcript."""
    _insert(tx, route, "", OutboxMessage(new_id(), None, options), Notice(text), now, "", "")


def _insert(
    tx: Tx,
    route: str,
    session: str,
    message: OutboxMessage,
    notice: Notice | None,
    now: float,
    turn: str,
    sender: str,
) -> None:
    chat, text = queue_of(message.options.place), message.text
    tx.insert(
        "outbox",
        route=route,
        chat=chat,
        session=session,
        turn=turn,
        sender=sender,
        key=message.key,
        surface=text.surface if text else "",
        text=text.text if text else "",
        notice=notice and dump(notice),
        file=outbox_files.first_piece(message.file),
        options=dump(message.options),
        at=now,
    )
    if message.file:
        outbox_files.store_rest(tx, message.key, session, message.file, now)
    tx.signal(OutboxChanged(route, chat))


def restored(text: str, surface: Surface) -> Cleared:
    """Return a text that was cleared before it was stored as `Cleared` again."""
    return seal(text, surface)


def preview(running: TurnRunning) -> OutboxMessage:
    options = SendOptions(running.place, running.reply_to)
    return OutboxMessage(running.key, restored(running.text, "final"), options)


def take_head(tx: Tx, route: str, chat: str, known: Head | None = None) -> Head | None:
    """Return the chat's next row, which stays in the outbox until it is removed.

    If that is still the `known` one, its text and file are not read again.
    """
    first = "FROM outbox WHERE route = ? AND chat = ? ORDER BY ahead DESC, id LIMIT 1"
    if known:
        row = tx.row(f"SELECT id, max_messages, ahead {first}", route, chat)
        if row and row["id"] == known.id:
            return replace(
                known, max_messages=row["max_messages"], for_owner=row["ahead"] == FOR_OWNER
            )
    if (row := tx.row(f"SELECT * FROM outbox WHERE id = (SELECT id {first})", route, chat)) is None:
        return None
    if row["file"]:  # lock it, so that nobody removes its pieces while they are being read
        row = tx.row("SELECT * FROM outbox WHERE id = ? {share}", row["id"])
        if row is None:
            return take_head(tx, route, chat)
    notice = msgspec.json.decode(row["notice"], type=Notice) if row["notice"] else None
    if notice:
        tx.execute("UPDATE outbox SET tries = tries + 1 WHERE id = ?", row["id"])
    sent = sent_messages(tx, row["key"])
    message, for_owner = _message(tx, row), row["ahead"] == FOR_OWNER
    return Head(row["id"], message, sent, notice, row["tries"] + 1, row["max_messages"], for_owner)


def _message(tx: Tx, row: Row) -> OutboxMessage:
    text = restored(row["text"], row["surface"]) if row["surface"] else None
    options = msgspec.json.decode(row["options"], type=SendOptions)
    file = row["file"] and outbox_files.load(tx, row["key"], row["file"])
    return OutboxMessage(row["key"], text, options, file)


def settle_notice(tx: Tx, row: int, text: Cleared, options: SendOptions) -> None:
    """Put a notice's cleared text in its place."""
    tx.execute(
        "UPDATE outbox SET notice = NULL, surface = ?, text = ?, options = ? WHERE id = ?",
        *(text.surface, text.text, dump(options), row),
    )


def remove(tx: Tx, row: int, failure: str = "") -> Row | None:
    """Move a row to the transcript, as delivered or with the `failure` that it was given up for."""
    gone = tx.row(
        "DELETE FROM outbox WHERE id = ? RETURNING id, route, chat, session, turn, sender, key,"
        " surface, text, options, max_messages, at, length(file) AS bytes,"
        " CASE WHEN surface = 'notice' THEN file END AS answer",  # a file that Sluice has named
        row,
    )
    if gone is None:
        return None
    fate: transcript.Fate = "" if gone["max_messages"] is None else "stopped"
    fate = "undelivered" if failure else fate
    is_on_record = msgspec.json.decode(gone["options"], type=SendOptions).in_history and not fate
    if gone["session"] and gone["surface"] and not is_on_record:
        answer = gone["answer"] and outbox_files.load(tx, gone["key"], gone["answer"])
        transcript.add_sent(tx, gone, answer, fate, failure)
    if gone["bytes"]:
        outbox_files.remove_rest(tx, gone["key"])
    return gone


def drop_file(tx: Tx, row: int) -> None:
    if key := tx.value("UPDATE outbox SET file = NULL WHERE id = ? RETURNING key", row):
        outbox_files.remove_rest(tx, key)


def readdress(tx: Tx, row: int, options: SendOptions) -> None:
    tx.execute("UPDATE outbox SET options = ? WHERE id = ?", dump(options), row)


def send_as_text(tx: Tx, row: int, answer: bytes) -> None:
    """Turn an answer that was to go as a file back into its text."""
    drop_file(tx, row)
    tx.execute("UPDATE outbox SET surface = 'final', text = ? WHERE id = ?", answer.decode(), row)


def queues(tx: Tx, route: str) -> dict[str, str]:
    """Return each chat that has rows, with a mark that changes when they or their order do."""
    mark = "count(*) || ' ' || max(id) || ' ' || sum(ahead) || ' ' || count(max_messages)"
    rows = tx.rows(f"SELECT chat, {mark} AS mark FROM outbox WHERE route = ? GROUP BY chat", route)
    return {row["chat"]: row["mark"] for row in rows}


def sent_messages(tx: Tx, key: str) -> SentMessages:
    shown = tx.value("SELECT shown FROM sent_messages WHERE id = ?", key)
    return msgspec.json.decode(shown or "{}", type=SentMessages)


def save_sent(tx: Tx, key: str, sent: SentMessages) -> None:
    again = "ON CONFLICT (id) DO UPDATE SET shown = excluded.shown, at = excluded.at"
    tx.execute("INSERT INTO sent_messages VALUES (?, ?, {now}) " + again, key, dump(sent))


def forget_sent(tx: Tx, key: str) -> None:
    tx.execute("DELETE FROM sent_messages WHERE id = ?", key)


def backlog(tx: Tx, routes: Collection[str], now: float) -> tuple[int, float]:
    """Return how many rows wait, and the age of the oldest."""
    where = f"route IN ({marks(routes)})"
    row = tx.rows(f"SELECT count(*) AS depth, min(at) AS since FROM outbox WHERE {where}", *routes)
    return row[0]["depth"], now - (row[0]["since"] or now)
