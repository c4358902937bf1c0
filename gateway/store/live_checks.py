"""The requests of `sluice doctor --live`, and what has come of them.

The command writes a row and reads it until it is done. The node that holds the platform carries
it out, since only that node may listen there, or use the adapter's keys.
"""

import re
from typing import Literal

import msgspec
from msgspec import Struct

from adapters.types import Finding, Inbound
from gateway.store.database import Row, Tx, dump
from gateway.store.sessions import new_id, person
from gateway.store.signals import LiveCheckAsked

_ANSWER = re.compile(r"/doctor_([0-9a-f]{6})( pressed)?\s*")


class LiveCheck(Struct, frozen=True):
    id: str
    route: str
    person: str  # the owner in whose chat it runs
    state: Literal["asked", "running", "done"]
    answer: Literal["", "pressed", "typed"]
    findings: list[Finding]
    until: float  # when it stops waiting for the owner

    @property
    def command(self) -> str:
        """The name of the command that answers it. It is one word, which any prefix lets by."""
        return f"doctor_{self.id}"


def ask(tx: Tx, route: str, owner: str, until: float) -> str:
    check_id = new_id()[:6]
    sql = "INSERT INTO live_checks VALUES (?, ?, ?, 'asked', '', '[]', ?)"
    tx.execute(sql, check_id, route, person(route, owner), until)
    tx.signal(LiveCheckAsked(route))
    return check_id


def take(tx: Tx, route: str, now: float) -> list[LiveCheck]:
    """Return the checks that wait for this route's holder, each only once."""
    sql = (
        "UPDATE live_checks SET state = 'running' WHERE route = ? AND state = 'asked' AND until > ?"
    )
    return [*map(_from_row, tx.rows(f"{sql} RETURNING *", route, now))]


def get(tx: Tx, check_id: str) -> LiveCheck | None:
    row = tx.row("SELECT * FROM live_checks WHERE id = ?", check_id)
    return _from_row(row) if row else None


def report(tx: Tx, check_id: str, findings: list[Finding], *, done: bool = False) -> bool:
    """Record all the findings so far, and tell whether the command still waits for them."""
    sql = "UPDATE live_checks SET findings = ?, state = ? WHERE id = ?"
    return bool(tx.execute(sql, dump(findings), "done" if done else "running", check_id))


def take_answer(tx: Tx, route: str, inbound: Inbound) -> bool:
    """Record the message if it is the owner's answer to a check, and tell whether it was."""
    if not (answer := _ANSWER.fullmatch(inbound.text)):
        return False
    how, who = "pressed" if answer[2] else "typed", person(route, inbound.sender)
    sql = "UPDATE live_checks SET answer = ? WHERE id = ? AND person = ?"
    return bool(tx.execute(sql, how, answer[1], who))


def remove(tx: Tx, check_id: str) -> None:
    tx.execute("DELETE FROM live_checks WHERE id = ?", check_id)


def _from_row(row: Row) -> LiveCheck:
    return msgspec.convert(row | {"findings": msgspec.json.decode(row["findings"])}, LiveCheck)
