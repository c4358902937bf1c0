"""The ledger: one row for each model call, and the sums that are read in its place.

A call and its sums are written in one transaction, so they never disagree. `ledger_sums` has three
scopes, each of which counts every call:

- `hour` has a row for each hour and model, which serves the totals of any period.
- `day` has one for each day, person, chat and model.
- `limit` has one for each day and spender, under a digest of who that is. It is all that the daily
  limits read, and `detach` leaves it alone, so that an erasure resets no limit.

Rows that many sessions add to are kept once for each writing thread, and readers add them up. So
no commit waits for another session's. Days are UTC, and costs are billionths of a US dollar.
"""

import hashlib
import secrets
import threading
from collections.abc import Iterable, Sequence

from msgspec import Struct
from msgspec.structs import asdict, astuple

from gateway.schedule import DAY
from gateway.store.database import Row, Tx, marks
from gateway.store.sessions import folder_name

HOUR = 3600
DOLLAR = 10**9
WHOLE_BOT, ALL_GUESTS = "*", "*guests"
ERASED = "(erased)"  # in the place of a person, or of their private chat
SHARDS = 64
_FIRST_SHARD = secrets.randbelow(SHARDS)  # since containers number their threads alike


class Spent(Struct, frozen=True):
    """What some calls took."""

    calls: int = 0
    input_tokens: int = 0  # those read from and written to the cache included
    output_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    cost: int = 0  # of the calls whose price is known
    unpriced: int = 0  # how many calls are missing from `cost`

    def __add__(self, other: "Spent") -> "Spent":
        return Spent(*map(int.__add__, astuple(self), astuple(other)))

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def dollars(self) -> float | None:
        """The known part of the cost, or None if no call had a price."""
        return None if self.unpriced and self.unpriced == self.calls else self.cost / DOLLAR

    @property
    def cost_text(self) -> str:
        """The cost in words, such as "$0.0312", "unknown" or "$1.20 + unknown"."""
        if self.dollars is None:
            return "unknown"
        return money(self.dollars) + " + unknown" * bool(self.unpriced)

    def as_row(self) -> Row:
        """Return it for a report, in which `cost_usd` is None if it is unknown."""
        row = asdict(self)
        del row["cost"], row["unpriced"]
        known = {"cost_usd": self.dollars, "unpriced_calls": self.unpriced}
        return row | known | {"cost": self.cost_text}


class Payer(Struct, frozen=True):
    """For whom a call was made, and where. All is empty for a call of the bot's own."""

    person: str = ""
    chat: str = ""
    private: bool = False
    conversation: str = ""
    turn: str = ""
    guest: bool = False

    @property
    def spenders(self) -> tuple[str, ...]:
        """Those whose daily limits its calls count against."""
        return tuple(filter(None, (self.person, ALL_GUESTS if self.guest else "", WHOLE_BOT)))


class LedgerEntry(Struct, frozen=True):
    """One call."""

    id: str
    at: float
    model: str
    spent: Spent


class _Key(Struct, frozen=True):
    """What a row of `ledger_sums` is the sum of."""

    scope: str
    at: float
    person: str = ""
    chat: str = ""
    private: int = 0
    model: str = ""


AMOUNTS = Spent.__struct_fields__
SUMS = ", ".join(f"sum({it}) AS {it}" for it in AMOUNTS)
_WHOSE = ("person", "chat", "private", "conversation", "turn")  # the stored fields of a `Payer`
_INSERT_CALL = (
    f"INSERT INTO ledger (id, at, model, {', '.join(_WHOSE + AMOUNTS)})"
    f" VALUES (?, ?, ?, {marks(_WHOSE + AMOUNTS)}) ON CONFLICT (id) DO NOTHING"
)
_SUM_COLUMNS = ("id", *_Key.__struct_fields__, *AMOUNTS)
_ADD = ", ".join(f"{it} = ledger_sums.{it} + excluded.{it}" for it in AMOUNTS)


def money(dollars: float) -> str:
    """Write an amount so that no small one reads as zero."""
    if 0 < dollars < 0.0001:
        return "<$0.0001"
    return f"${dollars:,.2f}" if dollars >= 1 or round(dollars, 2) == dollars else f"${dollars:.4f}"


def spent_of(row: Row) -> Spent:
    """Read a row that has the columns of `SUMS`."""
    return Spent(*(int(row[it] or 0) for it in AMOUNTS))


def record(tx: Tx, payer: Payer, entries: Iterable[LedgerEntry]) -> None:
    """Add the calls that are not in the ledger yet, so a write in doubt can be repeated.

    It locks rows that other sessions use too, so it comes last in its transaction.
    """
    sums: list[tuple[_Key, Spent]] = []
    whose = [getattr(payer, it) for it in _WHOSE]
    for it in entries:
        if tx.execute(_INSERT_CALL, it.id, it.at, it.model, *whose, *astuple(it.spent)):
            day = it.at // DAY * DAY
            keys = [
                _Key("hour", it.at // HOUR * HOUR, model=it.model),
                _Key("day", day, payer.person, payer.chat, int(payer.private), it.model),
                *(_Key("limit", day, folder_name(who)) for who in payer.spenders),
            ]
            sums += [(key, it.spent) for key in keys]
    _add(tx, sums)


def today(tx: Tx, spenders: Sequence[str], now: float) -> list[Spent]:
    """Return what each has spent against its daily limits."""
    digests = [folder_name(who) for who in spenders]
    rows = tx.rows(
        f"SELECT person, {SUMS} FROM ledger_sums"
        f" WHERE scope = 'limit' AND at = ? AND person IN ({marks(digests)}) GROUP BY person",
        *(now // DAY * DAY, *digests),
    )
    found = {row["person"]: spent_of(row) for row in rows}
    return [found.get(it, Spent()) for it in digests]


def detach(tx: Tx, person: str) -> None:
    """Take a person, and their private chats, out of the ledger. Every total stays as it is."""
    theirs = "SELECT DISTINCT chat FROM ledger_sums WHERE person = ? AND private = 1"
    # The one chat of a local reader, which has no id, is other people's too.
    chats = [person, *(it["chat"] for it in tx.rows(theirs, person) if ":" in it["chat"])]
    where = f"(person = ? OR chat IN ({marks(chats)}))"
    anonymous = (
        f"CASE WHEN person = ? THEN '{ERASED}' ELSE person END",
        f"CASE WHEN chat IN ({marks(chats)}) THEN '{ERASED}' ELSE chat END",
    )
    tx.execute(
        f"UPDATE ledger SET person = {anonymous[0]}, chat = {anonymous[1]} WHERE {where}",
        *(person, *chats) * 2,
    )
    # They are added anew, since a row's id is made from whose it is.
    for row in tx.rows(
        f"DELETE FROM ledger_sums WHERE scope = 'day' AND {where} RETURNING *", person, *chats
    ):
        who = ERASED if row["person"] == person else row["person"]
        chat = ERASED if row["chat"] in chats else row["chat"]
        _add(tx, [(_Key("day", row["at"], who, chat, row["private"], row["model"]), spent_of(row))])


def _add(tx: Tx, amounts: Iterable[tuple[_Key, Spent]]) -> None:
    """Add to the sums in one statement, in the order of their ids so that no two deadlock."""
    shard = (_FIRST_SHARD + threading.get_native_id()) % SHARDS
    sums: dict[_Key, Spent] = {}
    for key, spent in amounts:
        sums[key] = sums[key] + spent if key in sums else spent
    rows = sorted((_id(key, shard), *astuple(key), *astuple(it)) for key, it in sums.items())
    tx.insert_many("ledger_sums", _SUM_COLUMNS, rows, f"ON CONFLICT (id) DO UPDATE SET {_ADD}")


def _id(key: _Key, shard: int) -> str:
    """Return the id of a row of sums.

    It begins with the time, which keeps the rows in use together in the index.
    """
    # A row of one person in one chat is one session's. A local reader's chat holds many sessions.
    is_shared = key.scope != "day" or ":" not in key.chat
    digest = hashlib.blake2s(repr(astuple(key)).encode(), digest_size=10).hexdigest()
    return f"{int(key.at)}:{digest}:{shard * is_shared}"
