"""Carries the token counts of format 1 into the ledger, as a step of the migration to format 2.

That format has neither an address nor a count of calls, so each turn is one call of unknown price.
It imports no type, since the types go on changing and it must not.
"""

import hashlib
import json

from gateway.store.database import Tx

_INSERT_CALL = (
    "INSERT INTO ledger (id, at, model, person, chat, private, conversation, turn, calls,"
    " input_tokens, output_tokens, cached_tokens, cache_write_tokens, cost, unpriced)"
)
_INSERT_SUM = (
    "INSERT INTO ledger_sums (id, scope, at, person, chat, private, model, calls,"
    " input_tokens, output_tokens, cached_tokens, cache_write_tokens, cost, unpriced)"
)
_SUMS = "count(*), sum(input_tokens), sum(output_tokens), 0, 0, 0, count(*)"

# PostgreSQL rounds where SQLite cuts off, which would move a call into the next hour or day.
_WHOLE_SECONDS = "(CAST(at AS BIGINT) - CASE WHEN CAST(at AS BIGINT) > at THEN 1 ELSE 0 END)"


def carry_over(tx: Tx) -> None:
    for platform, is_local in _platforms(tx):
        tx.execute(
            f"{_INSERT_CALL} SELECT t.id, t.at, t.model, ? || t.sender,"
            " ? || CASE WHEN ? = 1 THEN '' ELSE ':' || s.chat END, s.private, t.conversation, t.id,"
            " 1, t.input_tokens, t.output_tokens, 0, 0, 0, 1"
            " FROM turns t JOIN sessions s ON s.id = t.session"
            " WHERE t.input_tokens + t.output_tokens > 0 AND substr(s.route || '@', 1, ?) = ?",
            *(f"{platform}:", platform, is_local, len(platform) + 1, f"{platform}@"),
        )
    _carry_unfinished_turns(tx)
    for scope, seconds, whose in (("hour", 3600, ""), ("day", 86_400, "person, chat, private, ")):
        columns = whose or "'', '', 0, "
        start = f"{_WHOLE_SECONDS} / {seconds} * {seconds}"
        tx.execute(
            f"{_INSERT_SUM} SELECT '{scope}:' || min(id), '{scope}', {start},"
            f" {columns}model, {_SUMS} FROM ledger GROUP BY {start}, {whose}model"
        )
    _carry_limits(tx)


def _platforms(tx: Tx) -> list[tuple[str, bool]]:
    """Return each platform that has a session, and whether its readers are local."""
    routes = (row["route"] for row in tx.rows("SELECT DISTINCT route FROM sessions"))
    return list({route.partition("@")[0]: "@" in route for route in routes}.items())


def _carry_unfinished_turns(tx: Tx) -> None:
    for row in tx.rows(
        "SELECT i.turn, i.at, i.sender, i.progress, s.route, s.chat, s.private, s.conversation"
        " FROM inbox i JOIN sessions s ON s.id = i.session WHERE i.progress IS NOT NULL"
    ):
        usage = json.loads(row["progress"]).get("usage", {})
        tokens = usage.get("input_tokens", 0), usage.get("output_tokens", 0)
        platform, is_local, _ = row["route"].partition("@")
        if any(tokens):
            tx.execute(
                f"{_INSERT_CALL} VALUES (?, ?, '', ?, ?, ?, ?, ?, 1, ?, ?, 0, 0, 0, 1)",
                *(row["turn"], row["at"], f"{platform}:{row['sender']}"),
                platform if is_local else f"{platform}:{row['chat']}",
                *(row["private"], row["conversation"], row["turn"], *tokens),
            )


def _carry_limits(tx: Tx) -> None:
    """Move the daily token counters into the ledger, as the sums that limits go by.

    The counters have all that was spent, where a turn has only its own tokens.
    """
    for row in tx.rows("DELETE FROM counters WHERE id LIKE ? RETURNING id, amount", "tokens:%"):
        _, day, spender = row["id"].split(":", 2)
        digest = hashlib.sha256(spender.encode()).hexdigest()[:16]
        tx.execute(
            f"{_INSERT_SUM} VALUES (?, 'limit', ?, ?, '', 0, '', 1, ?, 0, 0, 0, 0, 1)",
            *(f"limit:{day}:{digest}", int(day) * 86_400, digest, row["amount"]),
        )
