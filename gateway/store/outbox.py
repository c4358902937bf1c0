"""What has been cleared for a chat and is not known to have arrived.

A *bubble* is all the messages that show one text. A preview, the finished text and any later
version of it share a key, so that each corrects the same messages, across a restart too.
"""

from collections.abc import Collection

import msgspec
from msgspec import Struct

from adapters.types import Button, Place, TurnEnd
from gateway.store.database import Row, Tx, dump, marks
from gateway.store.signals import OutboxChanged, TurnRunning
from hooks.cleared import Cleared, seal


class SendOptions(Struct, frozen=True, omit_defaults=True):
    place: Place
    reply_to: str = ""
    buttons: tuple[Button, ...] = ()
    revisable: bool = False  # a later version may follow, so the bubble is remembered
    end: TurnEnd | None = None


class OutboxMessage(Struct, frozen=True):
    """No text withdraws the bubble. With a file, the text is its name."""

    key: str
    text: Cleared | None
    envelope: SendOptions
    file: bytes | None = None


class SentMessages(Struct, omit_defaults=True):
    messages: list[tuple[str, str]] = []  # each one's id, and a digest if its text is finished
    sends: int = 0  # how many were ever made, which keys the next
    in_doubt: bool = False  # a send began and its outcome is unknown


def line_of(place: Place) -> str:
    """What `chat` holds here. Each thread keeps its own order, so that none waits for another."""
    return f"{place.chat}/{place.thread}" if place.thread else place.chat


def post(tx: Tx, route: str, session: str, letter: OutboxMessage, now: float) -> None:
    chat, text = line_of(letter.envelope.place), letter.text
    if letter.envelope.revisable:  # a version that is still waiting is not worth a call
        sql = "DELETE FROM outbox WHERE route = ? AND chat = ? AND key = ?"
        tx.execute(sql, route, chat, letter.key)
    tx.insert(
        "outbox",
        route=route,
        chat=chat,
        session=session,
        key=letter.key,
        surface=text.surface if text else "",
        text=text.text if text else "",
        file=letter.file,
        envelope=dump(letter.envelope),
        at=now,
    )
    tx.signal(OutboxChanged(route, chat))


def _letter(row: Row) -> OutboxMessage:
    text = seal(row["text"], row["surface"]) if row["surface"] else None
    envelope = msgspec.json.decode(row["envelope"], type=SendOptions)
    return OutboxMessage(row["key"], text, envelope, row["file"])


def preview(working: TurnRunning) -> OutboxMessage:
    envelope = SendOptions(working.place, working.reply_to)
    return OutboxMessage(working.key, seal(working.text, "final"), envelope)


def head(tx: Tx, route: str, chat: str) -> tuple[int, OutboxMessage, SentMessages] | None:
    row = tx.row(
        "SELECT * FROM outbox WHERE route = ? AND chat = ? ORDER BY id LIMIT 1", route, chat
    )
    return (row["id"], _letter(row), bubble(tx, row["key"])) if row else None


def remove(tx: Tx, number: int) -> None:
    tx.execute("DELETE FROM outbox WHERE id = ?", number)


def readdress(tx: Tx, number: int, envelope: SendOptions) -> None:
    tx.execute("UPDATE outbox SET envelope = ? WHERE id = ?", dump(envelope), number)


def unfile(tx: Tx, number: int, answer: bytes) -> None:
    """Turn an answer that was to go as a file back into its text."""
    sql = "UPDATE outbox SET surface = 'final', text = ?, file = NULL WHERE id = ?"
    tx.execute(sql, answer.decode(), number)


def chats(tx: Tx, route: str) -> list[str]:
    return [r["chat"] for r in tx.rows("SELECT DISTINCT chat FROM outbox WHERE route = ?", route)]


def bubble(tx: Tx, key: str) -> SentMessages:
    shown = tx.value("SELECT shown FROM bubbles WHERE id = ?", key)
    return msgspec.json.decode(shown or "{}", type=SentMessages)


def save_bubble(tx: Tx, key: str, shown: SentMessages) -> None:
    again = "ON CONFLICT (id) DO UPDATE SET shown = excluded.shown, at = excluded.at"
    tx.execute("INSERT INTO bubbles VALUES (?, ?, {now}) " + again, key, dump(shown))


def forget_bubble(tx: Tx, key: str) -> None:
    tx.execute("DELETE FROM bubbles WHERE id = ?", key)


def waiting(tx: Tx, routes: Collection[str], now: float) -> tuple[int, float]:
    """How many letters wait, and the age of the oldest."""
    where = f"route IN ({marks([*routes])})"
    row = tx.rows(f"SELECT count(*) AS depth, min(at) AS since FROM outbox WHERE {where}", *routes)
    return row[0]["depth"], now - (row[0]["since"] or now)
