"""Which accounts belong to one person. An account is written `PLATFORM:ID`.

Linking moves nothing. Each note, job, message and file stays under the account that it came
through, and a link only widens what is read. So undoing a link deletes a row, and each account
keeps its own. A link grants no right and pools no limit, but a block follows it.

Only accounts of equal role share. `role` is what the account had when work of its person was last
admitted, so during that work it is the present one.
"""

from collections.abc import Sequence

from msgspec import Struct, convert

from adapters.types import Role
from gateway.store.database import Tx, marks

_OF_PERSON = "FROM links WHERE person = (SELECT person FROM links WHERE id = ?)"
_ACCOUNTS = f"(SELECT CAST(? AS TEXT) AS id UNION SELECT id {_OF_PERSON})"  # takes one id twice


class Account(Struct, frozen=True):
    id: str
    name: str  # as it was shown when the link was confirmed
    role: str  # in its private chat, and empty if it has no access
    timezone: str | None = None  # the one that was chosen through it
    paired: Role | None = None  # the role that pairing gave it
    blocked: bool = False


def of_person(tx: Tx, account: str) -> list[Account]:
    """Return all accounts of the person who has this one, whatever their roles, oldest link first.

    One that is not linked comes alone, without a name or a role.
    """
    rows = tx.rows(
        "SELECT a.id, coalesce(l.name, '') AS name, coalesce(l.role, '') AS role, timezone,"
        f" paired.role AS paired, blocks.id IS NOT NULL AS blocked FROM {_ACCOUNTS} a"
        " LEFT JOIN links l ON l.id = a.id LEFT JOIN time_zones z ON z.id = a.id"
        " LEFT JOIN paired ON paired.id = a.id LEFT JOIN blocks ON blocks.id = a.id"
        " ORDER BY position",
        *(account, account),
    )
    return convert(rows, list[Account], strict=False)


def sharing(accounts: Sequence[Account], own: str) -> list[Account]:
    """Return those of a person's accounts whose notes, past and jobs `own` may use, itself too."""
    role = next(it.role for it in accounts if it.id == own)
    return [it for it in accounts if it.id == own or (role and it.role == role)]


def lock(tx: Tx, account: str) -> None:
    """Keep others from changing a person's links until the transaction ends."""
    tx.rows(f"SELECT 1 {_OF_PERSON} ORDER BY id {{lock}}", account)


def set_role(tx: Tx, account: str, role: str) -> None:
    tx.execute("UPDATE links SET role = ? WHERE id = ?", role, account)


def join(tx: Tx, accounts: Sequence[Account], person: str) -> None:
    """Make these accounts, which must be all of their people's, one person with a random id."""
    tx.execute(f"DELETE FROM links WHERE id IN ({marks(accounts)})", *(it.id for it in accounts))
    for position, it in enumerate(accounts):
        tx.insert("links", id=it.id, person=person, position=position, name=it.name, role=it.role)


def leave(tx: Tx, account: str) -> None:
    """Take an account out of its link. If that leaves only one, it is not linked either."""
    person = tx.value("DELETE FROM links WHERE id = ? RETURNING person", account)
    alone = "(SELECT count(*) FROM links WHERE person = ?) = 1"
    tx.execute(f"DELETE FROM links WHERE person = ? AND {alone}", person, person)
