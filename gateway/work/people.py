"""Finds and describes the people whom the bot knows, for the console and `sluice people`.

A person is known if they have written, are paired, ask to be, are blocked or are named in the
config. A page is in the order of ids, so the next begins where it ended, whoever has come since.
"""

import re
from typing import Literal

from msgspec import Struct

from adapters.types import Place
from gateway.config.settings import Settings
from gateway.store import jobs, known_people, ledger_reports, links, reviews, tasks
from gateway.store.database import Row, Tx
from gateway.store.ledger import Spent
from gateway.store.sessions import parse_address
from gateway.work import access

PAGE = 50
Status = Literal["owner", "guest", "blocked", "waiting", "none"]


class UnknownPerson(Exception):
    """What was given names nobody, or several people. The message is a sentence."""


class Person(Struct, frozen=True):
    """One account. `none` is the status of someone whom neither the config nor the store admits."""

    id: str
    name: str  # which they chose themselves, so it is untrusted
    status: Status
    paired: bool  # so their access can be revoked
    blocked_by_config: bool  # so no command can unblock them
    linked: list[str]  # their other accounts
    last_seen: float | None  # when a chat of theirs was last served


def search(
    tx: Tx,
    settings: Settings,
    now: float,
    words: str = "",
    after: str = "",
    limit: int = PAGE,
    *,
    blocked_only: bool = False,
) -> list[Person]:
    """Return the people whose name or id holds `words`, beginning past the id `after`."""
    words = words.strip().lower()
    named = access.listed_as_blocked(settings)
    named += [] if blocked_only else access.listed_owners(settings)
    ids = known_people.search(tx, words, after, limit, named, now, blocked_only=blocked_only)
    return [find(tx, settings, it, now) for it in ids]


def find(tx: Tx, settings: Settings, who: str, now: float) -> Person:
    """Describe an account, which need not be known."""
    accounts, (name, places, last_seen) = links.of_person(tx, who), known_people.seen(tx, who)
    return Person(
        id=who,
        name=name,
        status=_status(tx, settings, who, places, now),
        paired=any(it.paired for it in accounts if it.id == who),
        blocked_by_config=any(access.is_blocked_by_config(settings, it.id) for it in accounts),
        linked=sorted(it.id for it in accounts if it.id != who),
        last_seen=last_seen,
    )


def activity(tx: Tx, who: str, now: float) -> Row:
    """Return where an account has written, what it has under way and what it has spent."""
    route, sender = parse_address(who)

    def spent(since: float) -> Row:
        total = ledger_reports.totals(tx, (), since, only={"person": who})
        return total.get((), Spent()).as_row()

    return {
        "chats": known_people.chats(tx, who),
        "queued": known_people.count_queued(tx, route, sender),
        "goals": known_people.count_goals(tx, who),
        "jobs": len(jobs.of_person(tx, who)),
        "tasks": tasks.count_for(tx, route, sender),
        "reviews": reviews.count_for(tx, route, sender),
        "spent_today": spent(now),
        "spent": spent(0),
    }


def resolve(tx: Tx, settings: Settings, given: str, platform: str = "") -> str:
    """Return the account that `PLATFORM:ID`, a bare id or a mention names.

    A bare id is on `platform` if there is one, and must otherwise be known on exactly one. A name
    is never taken, since anyone can choose another's. Raises `UnknownPerson`.
    """
    given = given.strip()
    if mention := re.fullmatch(r"<@!?([^>|]+)(?:\|[^>]*)?>", given):
        given = mention[1]
    prefix, rest = parse_address(given)
    if rest and prefix.lower() in settings.platforms:
        platform, given = prefix.lower(), rest
    choices = [f"{name}:{given}" for name in ([platform] if platform else settings.platforms)]
    known = [it for it in choices if is_known(tx, settings, it)]
    if len(known) > 1:
        raise UnknownPerson(f"That could be {' or '.join(known)}.")
    bot = access.bot_of(settings, choices[0]) if platform else None
    if known or (bot and bot.user_id.matches(given)):
        return (known or choices)[0]
    if bot:
        raise UnknownPerson(f"That is nobody's id: {platform} has {bot.user_id.description}.")
    raise UnknownPerson("Nobody has that id. A person is written PLATFORM:ID, as in telegram:1234.")


def is_known(tx: Tx, settings: Settings, who: str) -> bool:
    is_named = who in access.listed_owners(settings) or access.is_blocked_by_config(settings, who)
    return is_named or known_people.has(tx, who)


def _status(tx: Tx, settings: Settings, who: str, places: list[Place], now: float) -> Status:
    if not access.bot_of(settings, who):
        return "none"
    if access.is_blocked(tx, settings, who):
        return "blocked"
    route, sender = parse_address(who)
    for place in (Place(""), *(it for it in places if not it.private)):
        if role := access.role_in(tx, settings, route, sender, place):
            return role
    return "waiting" if known_people.is_waiting(tx, who, now) else "none"
