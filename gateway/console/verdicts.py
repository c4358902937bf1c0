"""What hooks decided, as the console tells it.

A verdict that took no effect, such as a shadow gate's block, is a word of its own: `would_block`.
"""

import difflib
import re
from collections.abc import Sequence
from typing import Literal

from gateway.store import audit
from gateway.store.database import Row, Tx, marks
from hooks.filters import Filters

Effect = Literal[
    "pass", "rewrite", "redact", "nudge", "review", "block", "error",
    "would_rewrite", "would_redact", "would_nudge", "would_review", "would_block",
]  # fmt: skip
# The queries spell it just so, or SQLite would not use the index of these rows.
OBJECTED = "verdict <> 'pass'"


def effect(decision: Row) -> str:
    return audit.effect(decision["verdict"], decision["applied"])


def condition(wanted: Effect | Literal["objected"]) -> str:
    """Return the SQL for the audit rows with this effect, or with any but a pass."""
    if wanted in ("pass", "objected"):
        return OBJECTED if wanted == "objected" else "verdict = 'pass'"
    verdict = wanted.removeprefix("would_")
    applied = "" if verdict == "error" else f" AND applied = {verdict == wanted:d}"
    return f"{OBJECTED} AND verdict = '{verdict}'{applied}"


def of_turns(tx: Tx, turns: Sequence[str]) -> dict[str, list[str]]:
    """Return the effects in each turn that has any, passes aside."""
    found: dict[str, set[str]] = {}
    turns = [*filter(None, turns)]  # a notice may belong to none
    among = f"turn IN ({marks(turns) or 'NULL'})"
    for row in tx.rows(f"SELECT turn, verdict, applied FROM audit WHERE {among}", *turns):
        if row["verdict"] != "pass":
            found.setdefault(row["turn"], set()).add(effect(row))
    return {turn: sorted(effects) for turn, effects in found.items()}


def hooks(tx: Tx) -> list[tuple[str, str]]:
    """Return each hook and stage in the audit trail, by one step through its index for each."""
    found: list[tuple[str, str]] = []
    first = "SELECT hook, stage FROM audit WHERE {} ORDER BY hook, stage LIMIT 1"
    row = tx.row(first.format("hook >= ''"))
    while row:
        found.append((row["hook"], row["stage"]))
        same_hook = tx.row(first.format("hook = ? AND stage > ?"), *found[-1])
        row = same_hook or tx.row(first.format("hook > ?"), row["hook"])
    return found


def step(filters: Filters, decision: Row, *texts: str) -> Row:
    """Return a `Decision`'s fields, and its texts before and after as kept and changed runs.

    The texts pass the filters first, since a part of a secret would get past them afterwards.
    """
    before, after = (filters.redact_data(text)[: audit.MAX_CHARS] for text in texts)
    old, new = (re.findall(r"\S+\s*|\s+", text) for text in (before or after, after or before))
    runs = []
    for change, a, b, c, d in difflib.SequenceMatcher(None, old, new).get_opcodes():
        was, now = "".join(old[a:b]), "".join(new[c:d])
        runs += [{"kept": was}] if change == "equal" else [{"removed": was, "added": now}]
    fields = {name: decision[name] for name in (*audit.FIELDS, "detail")}
    return fields | {"effect": effect(decision), "diff": runs}
