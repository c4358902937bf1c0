"""How long each table keeps its rows, and the workspace its attachments."""

import asyncio

from gateway.config.settings import Config, StorageSettings
from gateway.schedule import DAY
from gateway.store import history, outbox, sessions
from gateway.store.attachments import AttachmentFiles
from gateway.store.database import Database, Tx

BATCH = 500
TALK_DAYS = 7
SUM_DAYS = 397  # 13 months, so that a month's cost can be compared with that of a year before
UNSERVED_DAYS = 30  # for work and messages of a platform that is gone from the config

_UNUSED_SESSION = " AND ".join(
    f"NOT EXISTS (SELECT 1 FROM {table} WHERE {table}.{column} = sessions.id)"
    for table, column in [
        ("messages", "session"),
        ("transcript", "session"),
        ("inbox", "session"),
        ("jobs", "session"),
        ("notes", "keeper"),
    ]
)
_NOTHING_SAID = " AND ".join(
    f"NOT EXISTS (SELECT 1 FROM {table} t WHERE t.session = speakers.session"
    " AND t.sender = speakers.sender)"
    for table in ("turns", "transcript")
)
# An erasure goes by these rows, so they stay while a history may hold the person's words.
_NONE_OVERDUE = (
    "NOT EXISTS (SELECT 1 FROM messages m WHERE m.session = speakers.session"
    f" AND m.live = {history.LIVE} AND m.at < ?)"
)
_NOTHING_RETOLD = (
    "NOT EXISTS (SELECT 1 FROM messages m WHERE m.session = overheard.session AND m.original = 0)"
)
# Live history goes only once its whole session has been idle for as long.
_IDLE = (
    f"(live IN ({history.PAST}, {history.TASK_PAST}) OR session IN"
    " (SELECT id FROM sessions WHERE served < ? EXCEPT SELECT session FROM inbox))"
)
# A conversation's mark stays while that can go on, or a search can find a turn of it.
_ENDED_AND_GONE = (
    "id NOT IN (SELECT conversation FROM sessions WHERE sessions.id = marks.session)"
    " AND id NOT IN (SELECT conversation FROM turns WHERE turns.session = marks.session)"
)


def talk_days(settings: StorageSettings) -> float:
    """Return how long a group's talk is kept for `group_context`."""
    return min(TALK_DAYS, settings.history_days or TALK_DAYS)


def prune(tx: Tx, settings: StorageSettings, now: float) -> int:
    """Delete some of what has expired, few enough to hold up no turn. Return how many."""
    sum_days = settings.history_days and max(settings.history_days, SUM_DAYS)
    rules: list[tuple[str, str, float | None]] = [
        ("seen", "at < ?", 7),  # platforms redeliver for a day at most
        ("counters", "at < ?", 2),
        ("ledger_sums", "scope = 'limit' AND at < ?", 2),
        ("ledger_sums", "scope IN ('hour', 'day') AND at < ?", sum_days),
        ("ledger", "at < ?", settings.history_days),
        ("link_requests", "at < ?", 1),
        ("live_checks", "until < ?", 1),  # of a command that was killed
        ("group_talk", "at < ?", talk_days(settings)),
        ("sent_messages", "at < ?", UNSERVED_DAYS),
        ("approvals", "at < ?", UNSERVED_DAYS),
        ("inbox", "at < ? AND due < ?", UNSERVED_DAYS),
        ("outbox_files", "at < ? AND key NOT IN (SELECT key FROM outbox)", UNSERVED_DAYS),
        ("nodes", "expires < ?", 1),
        ("audit", "at < ?", settings.audit_days),
        ("cursors", "at < ?", 365),  # a chat without one is not caught up after a restart
        ("grants", "at < ?", settings.history_days),
        ("masks", "at < ?", settings.history_days),
        ("edits", "at < ?", settings.history_days),
        ("conversations", "at < ?", settings.history_days),
        ("turns", "at < ?", settings.history_days),
        ("transcript", "at < ?", settings.history_days),
        ("speakers", f"at < ? AND {_NOTHING_SAID} AND {_NONE_OVERDUE}", settings.history_days),
        ("overheard", f"at < ? AND {_NOTHING_RETOLD}", settings.history_days),
        ("erasures", "at < ? AND compacted = 1", 1),
        ("messages", f"at < ? AND {_IDLE}", settings.history_days),
        ("marks", f"at < ? AND {_ENDED_AND_GONE}", settings.history_days),
        ("sessions", f"served < ? AND {_UNUSED_SESSION}", settings.history_days),
    ]
    tx.execute(
        "DELETE FROM holders WHERE route LIKE ? AND node NOT IN (SELECT id FROM nodes)", "%@%"
    )
    expired = f"SELECT id FROM outbox WHERE at < ? LIMIT {BATCH} {{lock_or_skip}}"
    for row in (unsent := tx.rows(expired, now - UNSERVED_DAYS * DAY)):
        outbox.remove(tx, row["id"], f"It could not be sent for {UNSERVED_DAYS} days.")
    # A locked row is in use: a long-idle session may be getting a message at this moment.
    return len(unsent) + sum(
        tx.execute(
            f"DELETE FROM {table} WHERE id IN"
            f" (SELECT id FROM {table} WHERE {old} LIMIT {BATCH} {{lock_or_skip}})",
            *[now - days * DAY] * old.count("?"),
        )
        for table, old, days in rules
        if days is not None
    )


async def prune_attachments(db: Database, config: Config, now: float) -> None:
    """Delete the attachments that have expired, and those whose session has gone."""
    files = await asyncio.to_thread(AttachmentFiles, config)
    # Listed before the store is asked, so that a session that begins meanwhile is not among them.
    gone = await db.read(sessions.missing, await asyncio.to_thread(files.sessions))
    await asyncio.to_thread(files.erase_sessions, gone)
    await asyncio.to_thread(files.expire, now)
