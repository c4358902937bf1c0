"""Erasures that are under way, and a short record of those that have ended.

A row's `plan` says whom to erase, and is emptied when that is done. What stays for a day or two is
a digest of each account, by which a write that comes late knows that its person has gone.
"""

from collections.abc import Sequence

import msgspec
from msgspec import Struct

from adapters.types import Place
from gateway.store.database import Row, Superseded, Tx, dump
from gateway.store.sessions import folder_name, new_id, parse_address
from gateway.store.signals import ErasureChanged

STALLED_SECONDS = 10  # without a commit, after which any node may carry an erasure on


class Presence(Struct, frozen=True):
    """How a person came to be in a session that is not theirs alone."""

    since: float
    names: frozenset[str]

    def joined(self, other: "Presence | None") -> "Presence":
        return Presence(min(self.since, other.since), self.names | other.names) if other else self


class Plan(Struct, frozen=True):
    """All that must be known to go on after a crash, when the rows that told it may be gone."""

    accounts: tuple[str, ...]
    names: frozenset[str] = frozenset()
    present_in: dict[str, Presence] = {}  # by session
    quoted_files: frozenset[str] = frozenset()  # theirs, kept among other people's attachments


class Asker(Struct, frozen=True):
    """The chat that is told when the erasure has ended."""

    route: str
    place: Place
    reply_to: str


class Erasure(Struct, frozen=True):
    id: str
    plan: Plan | None  # None once their rows and files are gone
    asker: Asker | None  # None once they have been told
    conversations: list[str]  # in which their terminal commands may be running
    compacted: bool  # no byte of theirs is left in the store's files

    @property
    def is_over(self) -> bool:
        return self.compacted and not self.asker


def begin(tx: Tx, accounts: Sequence[str], asker: Asker | None = None) -> Erasure:
    """Record an erasure. A node takes up one that a chat asked for, and the caller any other."""
    if not all(parse_address(it).id for it in accounts):
        raise ValueError("an account needs an id")  # or it would stand for every shared session
    row = tx.rows(
        "INSERT INTO erasures VALUES (?, ?, ?, ?, '[]', 0, {now} + ?, {now}) RETURNING *",
        *(new_id(), " ".join(map(folder_name, accounts)), dump(Plan(tuple(accounts)))),
        *(dump(asker), 0 if asker else STALLED_SECONDS),
    )[0]
    tx.signal(ErasureChanged())
    return _from_row(row)


def recent(tx: Tx) -> list[Erasure]:
    return [*map(_from_row, tx.rows("SELECT * FROM erasures ORDER BY at"))]


def take(tx: Tx, erasure: str) -> Erasure | None:
    """Take an erasure up, unless another process is busy with it."""
    sql = "UPDATE erasures SET due = {now} + ? WHERE id = ? AND due <= {now} RETURNING *"
    row = tx.row(sql, STALLED_SECONDS, erasure)
    return _from_row(row) if row else None


def hold(tx: Tx, erasure: str) -> Plan:
    """Lock an erasure for one step. Raises `Superseded` if another process has finished it.

    So a slow process cannot erase what the person has written since.
    """
    sql = "UPDATE erasures SET due = {now} + ? WHERE id = ? AND plan <> 'null' RETURNING plan"
    if not (plan := tx.value(sql, STALLED_SECONDS, erasure)):
        raise Superseded
    return msgspec.json.decode(plan, type=Plan)


def add_to_plan(tx: Tx, erasure: str, found: Plan) -> Plan:
    """Save what a search found, beside what any other process has found, and return the whole."""
    plan = hold(tx, erasure)
    present = dict(plan.present_in)
    for session, presence in found.present_in.items():
        present[session] = presence.joined(present.get(session))
    files = plan.quoted_files | found.quoted_files
    plan = Plan(plan.accounts, plan.names | found.names, present, files)
    tx.execute("UPDATE erasures SET plan = ? WHERE id = ?", dump(plan), erasure)
    return plan


def note_conversations(tx: Tx, erasure: str, conversations: Sequence[str]) -> None:
    sql = "UPDATE erasures SET conversations = ? WHERE id = ? AND conversations = '[]'"
    tx.execute(sql, dump(conversations), erasure)


def mark_erased(tx: Tx, erasure: str) -> None:
    tx.execute("UPDATE erasures SET plan = 'null', at = {now} WHERE id = ?", erasure)
    tx.signal(ErasureChanged())


def mark_compacted(tx: Tx, erasures: Sequence[str]) -> None:
    for erasure in erasures:
        tx.execute("UPDATE erasures SET compacted = 1 WHERE id = ?", erasure)


def take_asker(tx: Tx, erasure: str) -> Asker | None:
    """Return the chat that is still to be told, only once."""
    asker = tx.value("SELECT asker FROM erasures WHERE id = ? {lock}", erasure)
    tx.execute("UPDATE erasures SET asker = 'null' WHERE id = ?", erasure)
    found: Asker | None = msgspec.json.decode(asker or "null", type=Asker | None)
    return found


def has_taken(tx: Tx, account: str, turn: str) -> bool:
    """Tell whether the account was erased lately, and has no such turn any more."""
    if not tx.value("SELECT 1 FROM erasures WHERE digests LIKE ?", f"%{folder_name(account)}%"):
        return False
    return not any(
        tx.value(
            f"SELECT 1 FROM {table} WHERE {column} = ? AND sender = ?",
            *(turn, parse_address(account).id),
        )
        for table, column in (("turns", "id"), ("inbox", "turn"), ("transcript", "turn"))
    )


def _from_row(row: Row) -> Erasure:
    decoded = {it: msgspec.json.decode(row[it]) for it in ("plan", "asker", "conversations")}
    return msgspec.convert(row | decoded, Erasure, strict=False)
