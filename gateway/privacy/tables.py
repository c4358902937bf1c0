"""What erasure and export do with each table. A test fails for a table that is not listed.

A condition selects one account's rows. `select` turns its `$` names into parameters.
"""

import re
from dataclasses import dataclass

from gateway.store.database import Row, Tx
from gateway.store.sessions import TRIGGER, folder_name, parse_address

ON_PLATFORM = "(route = $platform OR route LIKE $readers)"
_PRIVATE_CHATS = (
    f"SELECT chat FROM sessions WHERE {ON_PLATFORM} AND member = $sender AND private = 1"
)
# What a trigger has posted to their private chat is in a session of the trigger's.
OWN_SESSION = (
    f"{ON_PLATFORM} AND (member = $sender"
    f" OR member LIKE '{TRIGGER}%' AND chat IN ({_PRIVATE_CHATS}))"
)
OWN = f"(SELECT id FROM sessions WHERE {OWN_SESSION})"
IN_OWN = f"session IN {OWN}"
PLATFORM_SESSIONS = f"(SELECT id FROM sessions WHERE {ON_PLATFORM})"
SENT = f"({IN_OWN} OR sender = $sender AND session IN {PLATFORM_SESSIONS})"
_TURNS = f"(SELECT id FROM turns WHERE {SENT} UNION SELECT turn FROM inbox WHERE {SENT})"
_CONVERSATIONS = (
    f"(SELECT conversation FROM sessions WHERE {OWN_SESSION}"
    f" UNION SELECT conversation FROM turns WHERE {IN_OWN})"
)
_AUDITED = f"(person = $account OR conversation IN {_CONVERSATIONS} OR turn IN {_TURNS})"
_NOTED = f"(keeper = $account OR author = $account OR keeper IN {OWN})"
_INDEXED = f"(owner = $account OR owner = $digest OR owner IN {OWN} OR {IN_OWN})"
IS_TALK = 'rest LIKE \'%"native":{{"authors":%\''  # of a message that tells of a group's talk
TALKED = "route = $platform AND sender = $sender"


@dataclass(frozen=True, slots=True)
class Rows:
    """An account's rows of one table. Only an export goes by `columns`."""

    where: str
    columns: str = ""


@dataclass(frozen=True, slots=True)
class Treatment:
    """Each is the rows that are deleted or exported, or else says what happens instead."""

    erasure: Rows | str
    export: Rows | str


def _both(where: str, columns: str) -> Treatment:
    return Treatment(Rows(where), Rows(where, columns))


_IMPERSONAL = Treatment("It holds nothing about a person.", "It holds nothing about a person.")
_WITH_SESSION = "They go with their session, and in a shared one with their turn."
_WITH_WORK = "They go when the person's work is withdrawn."
_DERIVED = "It is made from what is exported."

# Rows are deleted in this order, so a table comes before those that its condition reads.
TABLES = {
    "group_talk": _both(TALKED, "chat, thread, at, inbound"),
    "audit": Treatment(
        Rows(_AUDITED),
        Rows(f"verdict <> 'pass' AND {_AUDITED}", "turn, at, hook, surface, verdict, applied"),
    ),
    "search_passages": Treatment(
        Rows(f"source IN (SELECT id FROM search_sources WHERE {_INDEXED})"), _DERIVED
    ),
    "search_sources": Treatment(Rows(_INDEXED), _DERIVED),
    "search_index": Treatment("The database deletes an entry with its passage.", _DERIVED),
    "notes": _both(_NOTED, "at, text"),
    "masks": Treatment(Rows(f"(person = $account OR {IN_OWN})"), _DERIVED),
    "messages": Treatment(
        Rows(IN_OWN),
        Rows(
            f"original = 1 AND ({IN_OWN} OR turn IN {_TURNS})",
            "session, turn, at, role, text, rest, outcome",
        ),
    ),
    "transcript": _both(SENT, "session, turn, at, kind, text, file, fate"),
    "turns": Treatment(
        Rows(IN_OWN), Rows(SENT, "id, session, at, kind, outcome, model, inbound, steered")
    ),
    "jobs": _both("person = $account", "session, inbound, schedule, due, paused"),
    "speakers": _both("person = $account", "session, name, at"),
    "overheard": Treatment(Rows("person = $account"), "Their lines are taken from `messages`."),
    "time_zones": _both("id = $account", "timezone"),
    "pairing_codes": _both("id = $account", "name, at"),
    "link_requests": Treatment(
        Rows("code IN (SELECT code FROM link_requests WHERE account = $account)"),
        Rows("account = $account", "name, at"),
    ),
    "live_checks": _both("person = $account", "state, answer"),
    "grants": Treatment(Rows("scope = $account"), "A row holds only a digest."),
    "sessions": Treatment(
        "Their own are deleted last, and their goal in any other is dropped.",
        Rows(
            f"({OWN_SESSION} OR id IN (SELECT session FROM speakers WHERE person = $account))",
            "id, route, chat, thread, private, member, goal",
        ),
    ),
    "inbox": Treatment(_WITH_WORK, Rows(SENT, "session, turn, at, kind, item")),
    "outbox": Treatment(_WITH_WORK, Rows(SENT, "session, turn, at, surface, text, notice")),
    "outbox_files": Treatment(_WITH_WORK, "A file that waits to be sent is a copy."),
    "approvals": Treatment(_WITH_WORK, "The call is in `messages`."),
    "edits": Treatment(_WITH_WORK, Rows(f"session IN {PLATFORM_SESSIONS}", "session, inbound")),
    "conversations": Treatment(_WITH_SESSION, "It holds only ids of messages."),
    "marks": Treatment(_WITH_SESSION, "It holds only the kind of an untrusted text."),
    "links": Treatment("The accounts are unlinked.", Rows("id = $account", "name, role")),
    "paired": Treatment("The name goes, and the role stays.", Rows("id = $account", "name, role")),
    "blocks": Treatment("A block stays.", Rows("id = $account", "id")),
    "ledger": Treatment(
        "The calls stay, without the person and their private chats.",
        Rows("person = $account", "turn, at, model, input_tokens, output_tokens, cost, unpriced"),
    ),
    "ledger_sums": Treatment("As `ledger`. What the limits read is under a digest.", _DERIVED),
    "counters": Treatment("They stay for two days, so that no limit is reset.", _DERIVED),
    "seen": Treatment("They stay, or a platform could deliver a message again.", _DERIVED),
    "cursors": Treatment("They stay, or catching up would fetch the messages again.", _DERIVED),
    "erasures": Treatment("A finished one holds only digests.", "It holds only digests."),
    "sent_messages": _IMPERSONAL,
    "schema_version": _IMPERSONAL,
    "nodes": _IMPERSONAL,
    "holders": _IMPERSONAL,
    "probes": _IMPERSONAL,
}


def select(tx: Tx, /, sql: str, account: str, **more: object) -> list[Row]:
    """Run a statement in which each `$name` is a parameter: a part of `account`, or in `more`."""
    platform, sender = parse_address(account)
    values = {
        "account": account,
        "platform": platform,
        "readers": f"{platform}@%",
        "sender": sender,
        "digest": folder_name(account),
        **more,
    }
    names = re.findall(r"\$(\w+)", sql)
    return tx.rows(re.sub(r"\$\w+", "?", sql), *(values[it] for it in names))


def ids(tx: Tx, table: str, where: str, account: str, order: str = "id") -> list[str | int]:
    sql = f"SELECT id FROM {table} WHERE {where} ORDER BY {order}"
    return [row["id"] for row in select(tx, sql, account)]
