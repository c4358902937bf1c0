"""Rewrites the JSON of format 1's waiting work, as a step of the migration to format 2.

It works on plain data and imports no type, since the types go on changing and it must not.
"""

import json

from gateway.store.database import Row, Tx


def convert(tx: Tx) -> None:
    """Give each piece of work its type, and move notices on to the outbox."""
    for row in tx.rows(
        "SELECT i.*, s.conversation, s.model FROM inbox i JOIN sessions s ON s.id = i.session"
        " ORDER BY i.id"
    ):
        if row["kind"] in ("notice", "refusal", "excess"):
            _move_notice(tx, row)
        else:
            sql = "UPDATE inbox SET item = ?, progress = ? WHERE id = ?"
            tx.execute(sql, json.dumps(_item(row)), _progress(row), row["id"])
    tx.execute("DELETE FROM inbox WHERE item = ''")
    _note_overtaken_commands(tx)
    _list_speakers(tx)
    for column in ("inbound", "about"):
        tx.execute(f"ALTER TABLE inbox DROP COLUMN {column}")
    # Format 1 does not record which call a question was about, so each counts as expired.
    for row in tx.rows("SELECT id, session FROM approvals"):
        details = row | {"call_id": "", "grants": {}, "question": "", "expires": 0}
        sql = "UPDATE approvals SET details = ?, answer = NULL WHERE id = ?"
        tx.execute(sql, json.dumps(details), row["id"])


def _note_overtaken_commands(tx: Tx) -> None:
    """Record in each goal the waiting commands that were sent before it.

    In format 1 a goal's id is that of its command's row, which gives the order.
    """
    for row in tx.rows("SELECT id, goal FROM sessions WHERE goal IS NOT NULL"):
        goal = json.loads(row["goal"])
        earlier = "SELECT turn FROM inbox WHERE session = ? AND kind = 'command' AND id < ?"
        goal["overtook"] = [it["turn"] for it in tx.rows(earlier, row["id"], int(goal["id"]))]
        tx.execute("UPDATE sessions SET goal = ? WHERE id = ?", json.dumps(goal), row["id"])


def _list_speakers(tx: Tx) -> None:
    """Format 1 has people's names only in their turns and their work. Each gets the latest."""
    finished = tx.rows(
        "SELECT l.*, s.route, (SELECT inbound FROM turns WHERE session = l.session AND at = l.at"
        " AND sender = l.sender LIMIT 1) AS inbound FROM (SELECT session, sender, max(at) AS at"
        " FROM turns GROUP BY session, sender) l JOIN sessions s ON s.id = l.session"
    )
    waiting = tx.rows("SELECT session, sender, at, route, inbound FROM inbox ORDER BY id")
    latest = {f"{row['session']}:{row['sender']}": row for row in (*finished, *waiting)}
    for speaker, row in latest.items():
        tx.insert(
            "speakers",
            id=speaker,
            session=row["session"],
            sender=row["sender"],
            person=f"{row['route'].partition('@')[0]}:{row['sender']}",
            name=json.loads(row["inbound"]).get("sender_name", ""),
            at=row["at"],
        )


def _item(row: Row) -> Row:
    inbound, about = json.loads(row["inbound"]), row["about"]
    fields: Row = {"inbound": inbound}
    match row["kind"]:
        case "goal":
            fields = {"creator": inbound, "missing": about}
        case "judge":
            fields = {"creator": inbound, "turn": about}
        case "job" | "reminder":
            firing = {"job": int(about), "text": inbound["text"], "due": inbound["at"]}
            fields = {"creator": inbound | {"text": ""}, **firing}
    return {"kind": row["kind"], **fields}


def _progress(row: Row) -> str | None:
    if row["progress"] is None:
        return None
    progress = json.loads(row["progress"])
    return json.dumps(
        {"segment_number": progress.pop("bubbles", 0), "began": row["at"], **progress}
    )


def _move_notice(tx: Tx, row: Row) -> None:
    inbound = json.loads(row["inbound"])
    place = inbound["place"]
    notice = {"text": row["about"], "conversation": row["conversation"], "model": row["model"]}
    tx.insert(
        "outbox",
        route=row["route"],
        chat="/".join(filter(None, (place["chat"], place.get("thread")))),
        session=row["session"],
        key=row["turn"],
        surface="",
        text="",
        notice=json.dumps(notice),
        options=json.dumps({"place": place, "reply_to": inbound.get("ref", "")}),
        at=row["at"],
    )
