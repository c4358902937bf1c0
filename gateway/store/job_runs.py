"""What a job found the last time, read from the record of its turns."""

from msgspec import Struct

from gateway.store import conversation_marks, history
from gateway.store.database import Tx, dump
from gateway.store.work import JobRun, tag_of


class LastRun(Struct, frozen=True):
    """A job's newest run that went well."""

    at: float
    texts: list[str]  # its tools' results and the model's words, in order
    is_marked: bool  # its conversation held untrusted text
    ends_history: bool  # so the model reads it in any case


def message_id(job: int) -> str:
    """Return the id under which a job's runs are recorded."""
    return f"job:{job}"


def last(tx: Tx, session: str, job: int) -> LastRun | None:
    """Return None before the first run, and once retention has deleted the last."""
    run = tx.row(
        "SELECT id, at FROM turns WHERE session = ? AND kind = ? AND inbound LIKE ? ESCAPE '!'"
        " AND outcome IN ('answered', 'silent') ORDER BY at DESC LIMIT 1",
        *(session, tag_of(JobRun), history.like(f'"id":{dump(message_id(job))}')),
    )
    if run is None:
        return None
    texts = [
        it.message["content"]
        for it in history.of_turn(tx, run["id"])
        if it.message["content"] and (it.outcome == "ok" or it.message["role"] == "assistant")
    ]
    newest = "SELECT turn FROM messages WHERE session = ? AND live = 1 ORDER BY id DESC LIMIT 1"
    is_marked = conversation_marks.covers(tx, session, run["id"])
    ends_history = tx.value(newest, session) == run["id"]
    return LastRun(run["at"], texts, is_marked, ends_history) if texts else None
