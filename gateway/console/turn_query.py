"""The SQL that finds turns, newest first.

A command or a notice is no turn, but a hook can stop it and a platform can refuse it. So where the
operator asks for those things, such lines of the transcript are found beside the turns.
"""

import math
from dataclasses import dataclass, replace
from typing import Annotated, Literal

from msgspec import Meta, Struct

from gateway.console import verdicts
from gateway.store import history, posts
from gateway.store.database import Row, Tx
from gateway.store.sessions import parse_address

FOREVER = 1e12
FEW = 2000  # up to so many matches are fetched and sorted; more are met soon by reading in order
WENT_WELL = ("answered", "silent", "undone")
# As with `verdicts.OBJECTED`, each of these two has an index of its rows.
NOT_ANSWERED, UNDELIVERED = "outcome <> 'answered'", "fate = 'undelivered'"
Text = Annotated[str, Meta(max_length=500)]
Moment = Annotated[float, Meta(ge=0, le=FOREVER)]
OutcomeFilter = Literal[
    "", "answered", "unanswered", "undelivered", "failed", "refused", "stopped", "empty",
    "step_limit", "silent", "undone",
]  # fmt: skip


class TurnSearch(Struct):
    """`before` and `before_id` are the last turn of the previous page."""

    words: Text = ""
    session: Text = ""
    person: Text = ""
    platform: Text = ""
    outcome: OutcomeFilter = ""
    verdict: verdicts.Effect | Literal["", "objected"] = ""
    hook: Text = ""
    since: Text = ""
    until: Text = ""
    before: Moment = FOREVER
    before_id: Text = ""


@dataclass(frozen=True, slots=True)
class TurnSource:
    """A table, as `t`, and the conditions on its rows."""

    table: str
    columns: str
    turn: str  # the column that holds a turn's id
    conditions: tuple[str, ...] = ()
    values: tuple[object, ...] = ()
    # Conditions that no index serves, and which are therefore tried on one row after another.
    probes: tuple[str, ...] = ()
    probe_values: tuple[object, ...] = ()
    # Kept apart, since SQLite reads an index between the first bounds that it finds.
    first: float = 0
    last: float = FOREVER

    def where(self, condition: str, *values: object) -> "TurnSource":
        return replace(self, conditions=(*self.conditions, condition), values=self.values + values)

    def probing(self, condition: str, *values: object) -> "TurnSource":
        every = self.probe_values + values
        return replace(self, probes=(*self.probes, condition), probe_values=every)

    def between(self, first: float = 0, last: float = FOREVER) -> "TurnSource":
        return replace(self, first=max(first, self.first), last=min(last, self.last))

    def newest(self, tx: Tx, limit: int) -> list[Row]:
        route = "(SELECT route FROM sessions WHERE id = t.session) AS route"
        rows = " AND ".join((self._from, *self.probes))
        sql = f"SELECT {self.columns}, {route} {rows} ORDER BY t.at DESC, t.id DESC LIMIT ?"
        return tx.rows(sql, self.first, self.last, *self.values, *self.probe_values, limit)

    def time_of(self, tx: Tx, number: int) -> float:
        """Return the time of the row that so many probes would reach, or 0 if there are fewer."""
        sql = f"SELECT t.at {self._from} ORDER BY t.at DESC LIMIT 1 OFFSET ?"
        return tx.value(sql, self.first, self.last, *self.values, number) or 0

    def having(self, tx: Tx, column: str, table: str, key: str, *condition: object) -> "TurnSource":
        """Keep the rows whose `column` is the `key` of a row in `table` that meets a condition."""
        where, *values = condition
        matches = f"SELECT {key} FROM {table} WHERE {where}"
        if not tx.row(f"{matches} LIMIT 1 OFFSET {FEW}", *values):
            return self.where(f"t.{column} IN ({matches})", *values)
        return self.probing(_exists(table, f"{key} = t.{column} AND {where}"), *values)

    @property
    def _from(self) -> str:
        return f"FROM {self.table} t WHERE t.at BETWEEN ? AND ? AND {' AND '.join(self.conditions)}"


TURNS = TurnSource("turns", "t.*, t.id AS turn", "id").where(f"t.outcome <> '{posts.TOLD}'")
LINES = TurnSource("transcript", "t.*", "turn").where("t.kind <> 'progress'")
OF_NO_TURN = "(SELECT 1 FROM turns WHERE id = t.turn) IS NULL"


def sources(tx: Tx, search: TurnSearch, since: float, until: float) -> list[TurnSource]:
    """Return the turns that meet all of `search` but its position, and any lines."""
    found = [_with_outcome(tx, search.outcome)]
    if search.outcome == "undelivered":
        found.append(LINES.where(f"{UNDELIVERED} AND {OF_NO_TURN}"))
    elif not search.outcome and (search.verdict or search.hook):
        found.append(LINES.where("kind = 'command'"))
    elif not search.outcome and search.words.strip():
        found.append(LINES)  # of which `_with_words` leaves out the turns' own
    found = [_narrowed(tx, it, search, since, until) for it in found]
    words = search.words.lower().split()
    return [_with_words(it, words) for it in found] if words else found


def _with_words(source: TurnSource, words: list[str]) -> TurnSource:
    """Keep the rows with a text that may hold all the words. It reads every text."""
    patterns = [history.like(word) for word in words[:8]]

    def holds(column: str) -> str:
        return " AND ".join([f"lower({column}) LIKE ? ESCAPE '!'"] * len(patterns))

    if source.table != TURNS.table:
        return source.probing(f"{holds('t.text')} AND {OF_NO_TURN}", *patterns)
    places = [
        f"outcome <> 'answered' AND {holds('t.inbound')}",  # history may not have its message
        _exists("messages", f"turn = t.id AND original = 1 AND role <> 'tool' AND {holds('text')}"),
        _exists("transcript", f"turn = t.id AND {holds('text')}"),
    ]
    return source.probing(f"({' OR '.join(places)})", *patterns * len(places))


def _with_outcome(tx: Tx, outcome: OutcomeFilter) -> TurnSource:
    if outcome == "undelivered":
        return TURNS.having(tx, "id", "transcript", "turn", UNDELIVERED)
    if outcome in ("answered", "unanswered"):
        lost = f"t.id IN (SELECT turn FROM transcript WHERE {UNDELIVERED})"
        went_well = f"outcome IN {WENT_WELL} AND NOT {lost}"
        if outcome == "answered":
            return TURNS.where(went_well)
        unanswered = (
            f"(SELECT id AS turn FROM turns WHERE {NOT_ANSWERED} AND outcome NOT IN {WENT_WELL}"
            f" UNION ALL SELECT turn FROM transcript WHERE {UNDELIVERED}) unanswered"
        )
        if tx.row(f"SELECT 1 FROM {unanswered} LIMIT 1 OFFSET {FEW}"):
            return TURNS.probing(f"NOT ({went_well})")
        return TURNS.where(f"t.id IN (SELECT turn FROM {unanswered})")
    return TURNS.where(f"{NOT_ANSWERED} AND outcome = ?", outcome) if outcome else TURNS


def _narrowed(
    tx: Tx, source: TurnSource, search: TurnSearch, since: float, until: float
) -> TurnSource:
    if search.session:
        source = source.where("t.session = ?", search.session)
    if search.person:
        theirs = "t.session IN (SELECT session FROM speakers WHERE person = ?) AND t.sender = ?"
        source = source.where(theirs, search.person, parse_address(search.person).id)
    if search.platform:
        on_it = "(route = ? OR route LIKE ? ESCAPE '!')"
        local = history.like(f"{search.platform}@").removeprefix("%")
        joined = f"sessions s CROSS JOIN {source.table} r"  # in this order, for SQLite
        on_it += " AND r.session = s.id"
        source = source.having(tx, "id", joined, "r.id", on_it, search.platform, local)
    source = source.between(last=math.nextafter(until, 0))
    if not (search.verdict or search.hook):
        return source.between(first=since)
    # The period is that of the verdict, as on the Overview, though its turn may have begun before.
    decided = [verdicts.condition(search.verdict)] if search.verdict else []
    # Objections are the rarer, so an expression keeps SQLite from reading by the hook's index.
    hook = "hook = ?" if search.verdict in ("", "pass") else "hook || '' = ?"
    decided += [hook] * bool(search.hook) + ["audit.at >= ? AND audit.at < ?"]
    values = [*[search.hook] * bool(search.hook), since, until]
    return source.having(tx, source.turn, "audit", "turn", " AND ".join(decided), *values)


def _exists(table: str, where: str) -> str:
    """Write the test for a row. PostgreSQL may turn EXISTS into a scan of the whole table."""
    return f"(SELECT 1 FROM {table} WHERE {where} LIMIT 1) = 1"
