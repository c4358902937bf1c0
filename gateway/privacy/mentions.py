"""What speaks of a person outside the sessions that they were in: notices, decisions and talk."""

from collections.abc import Sequence
from functools import partial

from gateway.privacy import other_sessions
from gateway.privacy.redaction import NOTICE, Redactor, Subject, any_word_of
from gateway.store import transcript
from gateway.store.database import Row, Tx, marks
from gateway.store.erasures import Plan
from gateway.store.history import like
from gateway.store.ledger import ERASED
from gateway.store.work import DecidedReview, tag_of

# For each table, the text in which an account may stand, and the rows to look in.
_PLACES = {
    "transcript": ("text", f"kind NOT IN ('{transcript.COMMAND}', '{transcript.MESSAGE}')"),
    "outbox": ("text || coalesce(notice, '')", "surface IN ('', 'notice')"),
    "audit": ("detail || before_text || after_text", "(stage = 'review' OR surface = 'notice')"),
    "inbox": ("item", f"kind = '{tag_of(DecidedReview)}'"),
}


def find(tx: Tx, plan: Plan) -> list[tuple[str, list[str | int]]]:
    """Return the rows of each table that may have to change."""
    found = []
    for table, (text, where) in _PLACES.items():
        matches = " OR ".join([f"{text} LIKE ? ESCAPE '!'"] * len(plan.accounts))
        sql = f"SELECT id FROM {table} WHERE {where} AND ({matches})"
        found.append((table, tx.rows(sql, *map(like, plan.accounts))))
    forwards = tx.rows("SELECT id FROM group_talk WHERE inbound LIKE ?", '%"forwards":%')
    return [
        (table, [it["id"] for it in rows]) for table, rows in (*found, ("group_talk", forwards))
    ]


def remove(tx: Tx, plan: Plan, table: str, ids: Sequence[str | int]) -> None:
    """Take the person's ids out of these rows of a table.

    A notice is replaced whole, since one that has their id may have their name and words too.
    """
    by_id = any_word_of(plan.accounts)

    def without_id(text: str) -> str:
        return by_id.sub(ERASED, text)

    def notice(text: str) -> str:
        return NOTICE if by_id.search(text) else text

    for row in tx.rows(f"SELECT * FROM {table} WHERE id IN ({marks(ids)}) {{lock}}", *ids):
        rewrite = partial(other_sessions.rewrite, tx, table, row)
        match table:
            case "transcript":
                rewrite(text=notice if row["kind"] == "notice" else without_id)
            case "outbox":
                waiting = other_sessions.as_json(lambda it: it | {"text": notice(it["text"])})
                rewrite(text=notice, notice=waiting)
            case "audit" if row["stage"] != "review":
                rewrite(detail=notice, before_text=notice, after_text=notice)
            case "audit" if by_id.search(row["detail"]):  # they decided, and wrote any edit
                rewrite(detail=without_id)
                if row["verdict"] == "rewrite":
                    rewrite(after_text=lambda _: ERASED)
            case "inbox":
                _leave_decision(tx, row, plan)
            case "group_talk":
                redactor = Redactor(Subject(plan.accounts, row["route"], plan.names), set())
                if redactor.subject.senders:
                    rewrite(inbound=other_sessions.as_json(redactor.data))


def _leave_decision(tx: Tx, row: Row, plan: Plan) -> None:
    """Take the person's id off a decision that is still to be carried out, and let it stand."""

    def anonymous(item: Row) -> Row:
        is_theirs = item["ruling"].get("by") in plan.accounts
        return item | {"ruling": item["ruling"] | {"by": ERASED}} if is_theirs else item

    if other_sessions.rewrite(tx, "inbox", row, item=other_sessions.as_json(anonymous)):
        other_sessions.interrupt(tx, row["session"], "id = ?", row["id"])
