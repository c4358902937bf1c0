"""What it takes to bring the time on a stored message up to date, when its turn has waited."""

from agent.messages import Message
from gateway.store.database import Tx, dump

_LIVE = "FROM messages WHERE session = ? AND live = 1"


def last_written(tx: Tx, session: str) -> float:
    """Return when the session's history last grew, or 0 if it is empty."""
    return float(tx.value(f"SELECT at {_LIVE} ORDER BY id DESC LIMIT 1", session) or 0)


def amend(tx: Tx, session: str, message: Message) -> None:
    """Store `message` over the session's newest user message, whose text it must share."""
    rest = {key: message[key] for key in message if key not in ("role", "content")}
    newest = f"SELECT max(id) {_LIVE} AND role = 'user'"
    tx.execute(f"UPDATE messages SET rest = ? WHERE id = ({newest})", dump(rest), session)
