"""Tasks, which run beside a session's chat.

A task is a row of the inbox in a lane of its own, so it is claimed, parked, resumed and erased like
any other work. One id names its lane, its turn and its conversation.

The commit that ends a task puts a `TaskResult` in its lane. While the turn that started the task is
under way, that row is not due, and is the turn's to take. The commit that ends the turn removes
what it took and makes the rest due. So a result goes to the turn or to the chat, and never to both.
"""

from msgspec.structs import replace

from gateway.store import inbox, parking
from gateway.store.database import Tx
from gateway.store.sessions import Session
from gateway.store.signals import WorkChanged
from gateway.store.work import Task, TaskResult, Work, tag_of

UNTIL_WOKEN = 30 * 86_400  # seconds, for a wait that only another commit is meant to end


def session_for(work: Work, session: Session) -> Session:
    """Return the session as this work sees it. A task has a conversation of its own."""
    return replace(session, conversation=work.task) if work.task else session


def add(tx: Tx, session: Session, task_id: str, task: Task, now: float) -> None:
    inbox.add(tx, session.id, session.route, task, now, turn=task_id, task=task_id)


def next_number(tx: Tx, session: str) -> int:
    """Return a number that none of the session's tasks has, running or on record."""
    sql = "SELECT count(*) FROM turns WHERE session = ? AND kind = ?"
    taken = [task.number for _, task in _of_session(tx, session)]
    return max([int(tx.value(sql, session, tag_of(Task))) + len(taken), *taken]) + 1


def running(tx: Tx, session: str) -> list[tuple[Work, Task]]:
    """Return the session's tasks that have neither ended nor been told to, oldest first."""
    return [(work, task) for work, task in _of_session(tx, session) if not work.stopped]


def count_for(tx: Tx, route: str, sender: str) -> int:
    """Count the tasks that one person has running, in all their chats."""
    sql = "SELECT count(*) FROM inbox WHERE kind = ? AND route = ? AND sender = ? AND stopped = 0"
    return int(tx.value(sql, tag_of(Task), route, sender))


def find(tx: Tx, session: str, task_id: str) -> Work | None:
    """Return the row of a task, or of its result, or None once that has been passed on."""
    row = tx.row("SELECT * FROM inbox WHERE session = ? AND task = ?", session, task_id)
    return inbox.from_row(row) if row else None


def add_result(tx: Tx, session: Session, task_id: str, result: TaskResult, now: float) -> None:
    """Keep a result for the turn that started its task, or queue it for the chat.

    It is dropped if that turn is gone and nobody else is to have it.
    """
    parent = result.task.parent
    is_awaited = bool(parent) and inbox.holds(tx, session.id, parent)
    if is_awaited or result.is_for_chat:
        due = now + UNTIL_WOKEN if is_awaited else 0
        inbox.add(tx, session.id, session.route, result, now, due=due, task=task_id)
    if is_awaited:
        parking.wake_turn(tx, session.id, parent)


def release_result(tx: Tx, result: Work) -> None:
    """Queue a result for the chat that was being kept for a turn."""
    tx.execute("UPDATE inbox SET due = 0 WHERE id = ?", result.id)
    tx.signal(WorkChanged(result.session))


def _of_session(tx: Tx, session: str) -> list[tuple[Work, Task]]:
    rows = sorted(inbox.of_kind(tx, session, Task), key=lambda it: it.id)
    return [(it, it.item) for it in rows if isinstance(it.item, Task)]
