"""What happened in a chat and is not in `turns`: commands, and all that left the outbox.

An ordinary turn adds nothing here. Its question is in `turns` and its one answer in history, so a
turn that sent the chat nothing according to this table is read from there, as are all the turns of
the first release. For any other turn, these lines are what the chat got.

A line is its `sender`'s, on its session's platform: they wrote it, or it answers them. A notice can
also speak of someone else, as a list of reviews does, and then has their `PLATFORM:ID` in its text.
"""

from typing import Literal

from adapters.types import Inbound
from gateway.store.database import Row, Tx

# How a line ended. A message is `skipped` if no turn answers it, and `stopped` is by /stop or /new.
Fate = Literal["", "undelivered", "stopped", "skipped"]
COMMAND, MESSAGE, FAILURE = "command", "message", "failure"  # the other kinds are surfaces
SKIPPED_CHARS = 4000
CAUSE_CHARS = 2000


def add_command(tx: Tx, session: str, turn: str, typed: Inbound, now: float) -> None:
    _put(tx, turn, session, turn, typed.sender, COMMAND, typed.text, now, position=-1)


def commands_since(tx: Tx, session: str, sender: str, since: float) -> list[str]:
    """Return the commands that a sender has given in a session, newest first."""
    sql = "SELECT text FROM transcript WHERE session = ? AND at > ? AND sender = ? AND kind = ?"
    rows = tx.rows(f"{sql} ORDER BY at DESC", session, since, sender, COMMAND)
    return [row["text"] for row in rows]


def add_skipped(tx: Tx, session: str, line: str, sent: Inbound, now: float) -> None:
    """Record a message that no turn will answer. It may be over the limit, and is then cut."""
    text = _shortened(sent.text, SKIPPED_CHARS)
    _put(tx, line, session, "", sent.sender, MESSAGE, text, now, position=-1, fate="skipped")


def add_failure(tx: Tx, session: str, turn: str, sender: str, cause: str, now: float) -> None:
    """Record for the operator why work failed, of which its chat is told less."""
    _put(tx, f"{turn}-failure", session, turn, sender, FAILURE, _shortened(cause, CAUSE_CHARS), now)


def add_sent(tx: Tx, row: Row, answer: bytes | None, fate: Fate, cause: str) -> None:
    """Record a row that leaves the outbox. `answer` is its file, if that is an answer's text.

    A later version of the same key takes the place of the earlier one's text.
    """
    name = row["text"] if row["bytes"] is not None else ""
    text = answer.decode() if answer else "" if name else row["text"]
    _put(
        *(tx, row["key"], row["session"], row["turn"], row["sender"], row["surface"], text),
        at=row["at"],
        position=row["id"],
        chat=f"{row['route']}:{row['chat']}",
        file=name,
        fate=fate,
        cause=_shortened(cause, CAUSE_CHARS),
    )


def _put(
    tx: Tx,
    line: str,
    session: str,
    turn: str,
    sender: str,
    kind: str,
    text: str,
    at: float,
    *,
    position: int = 0,
    chat: str = "",
    file: str = "",
    fate: Fate = "",
    cause: str = "",
) -> None:
    """`position` orders the lines of one commit, and `chat` is where a sent one went."""
    tx.execute(
        "INSERT INTO transcript (id, session, turn, sender, kind, text, at, position, chat, file,"
        " fate, cause) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE"
        " SET text = excluded.text, fate = excluded.fate, cause = excluded.cause",
        *(line, session, turn, sender, kind, text, at, position, chat, file, fate, cause),
    )


def _shortened(text: str, limit: int) -> str:
    """Cut at a space, since the start of a secret would get past the filters."""
    if len(text) <= limit:
        return text
    kept = text[:limit].rpartition(" ")[0]
    return f"{kept} [Cut: {len(text) - len(kept):,} more characters.]".lstrip()
