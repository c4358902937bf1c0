"""Reads the audit trail for `sluice audit`. Its rows must go through `reports.filtered`."""

from collections.abc import Mapping

import msgspec
from msgspec import Struct

from gateway.store import inbox, sessions, transcript
from gateway.store.database import Row, Tx, marks
from gateway.store.reports import PAGE


class Selection(Struct, frozen=True):
    """Some of the decisions. The keys of `equal` are columns, never a user's words."""

    since: float = 0
    until: float = float("inf")
    equal: Mapping[str, str] = {}

    def condition(self) -> tuple[str, tuple[object, ...]]:
        where = "at >= ? AND at < ?" + "".join(f" AND {column} = ?" for column in self.equal)
        return where, (self.since, self.until, *self.equal.values())


class _Cause(Struct, frozen=True):
    """What set a piece of work off."""

    session: str = ""
    sender: str = ""
    asked: str = ""


def decisions(tx: Tx, last: Row | None, selection: Selection) -> list[Row]:
    """Return the page after `last`, newest first, with who asked what, and where."""
    where, values = selection.condition()
    rows = tx.rows(
        "SELECT id, at, hook, stage, surface, verdict, applied, seconds, platform, conversation,"
        " turn, detail, before_text AS before, after_text AS after FROM audit"
        f" WHERE id < ? AND {where} ORDER BY id DESC LIMIT {PAGE}",
        *(last["id"] if last else 2**62, *values),
    )
    causes = _causes(tx, sorted({row["turn"] for row in rows} - {""}))
    owners = _owners(tx, sorted({it["conversation"] for it in rows if it["turn"] not in causes}))
    described: dict[_Cause, Row] = {}
    for row in rows:
        cause = causes.get(row["turn"]) or owners.get(row["conversation"], _Cause())
        described[cause] = described.get(cause) or _describe(tx, cause)
        row |= {"applied": bool(row["applied"]), **described[cause]}
    return rows


def totals(tx: Tx, selection: Selection) -> list[Row]:
    """Count the decisions of each hook, surface and verdict, the most frequent first."""
    where, values = selection.condition()
    rows = tx.rows(
        "SELECT hook, surface, verdict, applied, count(*) AS decisions, sum(seconds) AS seconds"
        f" FROM audit WHERE {where} GROUP BY hook, surface, verdict, applied"
        " ORDER BY count(*) DESC, hook, surface, verdict, applied",
        *values,
    )
    return [row | {"applied": bool(row["applied"])} for row in rows]


def _causes(tx: Tx, turns: list[str]) -> dict[str, _Cause]:
    """Work is in the inbox until it ends, and then among the turns or in the transcript."""
    among, causes = f"IN ({marks(turns)})", {}
    for row in tx.rows(
        "SELECT turn, session, sender, CASE WHEN kind = ? THEN text ELSE '' END AS asked"
        f" FROM transcript WHERE turn {among} ORDER BY kind = ?",  # so that a command's line wins
        *(transcript.COMMAND, *turns, transcript.COMMAND),
    ):
        causes[row["turn"]] = _Cause(row["session"], row["sender"], row["asked"])
    for work in map(inbox.from_row, tx.rows(f"SELECT * FROM inbox WHERE turn {among}", *turns)):
        causes[work.turn] = _Cause(work.session, work.item.author.sender, work.item.author.text)
    for row in tx.rows(
        f"SELECT id, session, sender, inbound, steered FROM turns WHERE id {among}", *turns
    ):
        sent = [msgspec.json.decode(row["inbound"]), *msgspec.json.decode(row["steered"])]
        asked = "\n\n".join(it.get("text", "") for it in sent)
        causes[row["id"]] = _Cause(row["session"], row["sender"], asked)
    return causes


def _owners(tx: Tx, conversations: list[str]) -> dict[str, _Cause]:
    """Whose each conversation is, for a text that belongs to no work on record."""
    among = f"conversation IN ({marks(conversations)})"
    rows = tx.rows(f"SELECT id, member, conversation FROM sessions WHERE {among}", *conversations)
    return {row["conversation"]: _Cause(row["id"], row["member"]) for row in rows}


def _describe(tx: Tx, cause: _Cause) -> Row:
    row = tx.row(
        "SELECT route, chat, (SELECT name FROM speakers WHERE id = ?) AS name"
        " FROM sessions WHERE id = ?",
        *(f"{cause.session}:{cause.sender}", cause.session),
    )
    if row is None:
        return {"person": "", "name": "", "chat": "", "session": "", "asked": ""}
    return {
        "person": cause.sender and sessions.person(row["route"], cause.sender),
        "name": row["name"] or "",
        "chat": f"{sessions.platform_of(row['route'])}:{row['chat']}",
        "session": cause.session,
        "asked": cause.asked,
    }
