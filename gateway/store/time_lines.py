"""What it takes to bring the time on a stored message up to date, when its turn has waited."""

from agent.messages import Message
from gateway.store.database import Tx, dump
from gateway.store.history import live_rows
from gateway.store.work import Work


def last_written(tx: Tx, work: Work) -> float:
    """Return when the work's history last grew, or 0 if it is empty."""
    where, values = live_rows(work.session, work.task)
    sql = f"SELECT at FROM messages WHERE {where} ORDER BY id DESC LIMIT 1"
    return float(tx.value(sql, *values) or 0)


def amend(tx: Tx, work: Work, message: Message) -> None:
    """Store `message` over the work's newest user message, whose text it must share."""
    rest = {key: message[key] for key in message if key not in ("role", "content")}
    where, values = live_rows(work.session, work.task)
    newest = f"SELECT max(id) FROM messages WHERE {where} AND role = 'user'"
    tx.execute(f"UPDATE messages SET rest = ? WHERE id = ({newest})", dump(rest), *values)
