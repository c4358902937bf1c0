"""The tables. A released migration is never edited: a change is a new entry at the end."""

import re
from collections.abc import Iterator

from gateway.store import migration_2_ledger, migration_2_work, search_schema
from gateway.store.database import Row, StoreError, Tx

MIGRATIONS = [
    """
    CREATE TABLE schema_version (version BIGINT NOT NULL);
    INSERT INTO schema_version VALUES (0);

    CREATE TABLE nodes (
        id TEXT PRIMARY KEY, seat TEXT NOT NULL, hooks TEXT NOT NULL,
        expires DOUBLE PRECISION NOT NULL);
    CREATE TABLE holders (route TEXT PRIMARY KEY, node TEXT NOT NULL, fence BIGINT NOT NULL);

    CREATE TABLE sessions (
        id TEXT PRIMARY KEY, route TEXT NOT NULL, chat TEXT NOT NULL, thread TEXT NOT NULL,
        member TEXT NOT NULL, private BIGINT NOT NULL, conversation TEXT NOT NULL,
        model TEXT, goal TEXT, served DOUBLE PRECISION NOT NULL,
        UNIQUE (route, chat, thread, member));

    CREATE TABLE seen (id TEXT PRIMARY KEY, at DOUBLE PRECISION NOT NULL);
    CREATE INDEX seen_by_age ON seen (at);
    CREATE TABLE cursors (
        id TEXT PRIMARY KEY, route TEXT NOT NULL, name TEXT NOT NULL, value TEXT NOT NULL,
        at DOUBLE PRECISION NOT NULL);
    CREATE TABLE inbox (
        id {id}, turn TEXT NOT NULL, session TEXT NOT NULL, route TEXT NOT NULL,
        kind TEXT NOT NULL, urgent BIGINT NOT NULL, priority BIGINT NOT NULL,
        sender TEXT NOT NULL, inbound TEXT NOT NULL, about TEXT NOT NULL,
        at DOUBLE PRECISION NOT NULL, due DOUBLE PRECISION NOT NULL,
        node TEXT, fence BIGINT NOT NULL DEFAULT 0, crashes BIGINT NOT NULL DEFAULT 0,
        stopped BIGINT NOT NULL DEFAULT 0, progress TEXT);
    CREATE INDEX inbox_by_lane ON inbox (session, urgent);

    CREATE TABLE turns (
        id TEXT PRIMARY KEY, session TEXT NOT NULL, conversation TEXT NOT NULL, kind TEXT NOT NULL,
        sender TEXT NOT NULL, inbound TEXT NOT NULL, outcome TEXT NOT NULL, model TEXT NOT NULL,
        input_tokens BIGINT NOT NULL, output_tokens BIGINT NOT NULL,
        at DOUBLE PRECISION NOT NULL, seconds DOUBLE PRECISION NOT NULL);
    CREATE INDEX turns_by_session ON turns (session, at);
    CREATE INDEX turns_by_age ON turns (at);
    CREATE TABLE messages (
        id {id}, session TEXT NOT NULL, turn TEXT NOT NULL, role TEXT NOT NULL,
        text TEXT NOT NULL, rest TEXT NOT NULL, outcome TEXT, seconds DOUBLE PRECISION,
        live BIGINT NOT NULL, original BIGINT NOT NULL, at DOUBLE PRECISION NOT NULL);
    CREATE INDEX messages_by_session ON messages (session, live, id);
    CREATE INDEX messages_by_turn ON messages (turn);
    CREATE INDEX messages_by_age ON messages (at);

    CREATE TABLE outbox (
        id {id}, route TEXT NOT NULL, chat TEXT NOT NULL, session TEXT NOT NULL, key TEXT NOT NULL,
        surface TEXT NOT NULL, text TEXT NOT NULL, file {blob}, envelope TEXT NOT NULL,
        at DOUBLE PRECISION NOT NULL);
    CREATE INDEX outbox_by_chat ON outbox (route, chat, id);
    CREATE TABLE bubbles (id TEXT PRIMARY KEY, shown TEXT NOT NULL, at DOUBLE PRECISION NOT NULL);

    CREATE TABLE jobs (
        id {id}, session TEXT NOT NULL, route TEXT NOT NULL, person TEXT NOT NULL,
        inbound TEXT NOT NULL, agent BIGINT NOT NULL, schedule TEXT NOT NULL,
        due DOUBLE PRECISION, paused BIGINT NOT NULL, failures BIGINT NOT NULL);
    CREATE INDEX jobs_by_due ON jobs (paused, due);
    CREATE INDEX jobs_by_person ON jobs (person);

    CREATE TABLE approvals (
        id TEXT PRIMARY KEY, session TEXT NOT NULL, turn TEXT NOT NULL, answer TEXT,
        at DOUBLE PRECISION NOT NULL);
    CREATE TABLE grants (id TEXT PRIMARY KEY, scope TEXT NOT NULL, at DOUBLE PRECISION NOT NULL);
    CREATE TABLE paired (id TEXT PRIMARY KEY, name TEXT NOT NULL, role TEXT NOT NULL);
    CREATE TABLE pairing_codes (
        id TEXT PRIMARY KEY, name TEXT NOT NULL, code TEXT NOT NULL,
        at DOUBLE PRECISION NOT NULL, told DOUBLE PRECISION NOT NULL);
    CREATE TABLE counters (
        id TEXT PRIMARY KEY, amount BIGINT NOT NULL, at DOUBLE PRECISION NOT NULL);

    CREATE TABLE notes (
        id {id}, keeper TEXT NOT NULL, text TEXT NOT NULL, at DOUBLE PRECISION NOT NULL);
    CREATE INDEX notes_by_keeper ON notes (keeper);

    CREATE TABLE audit (
        id {id}, conversation TEXT NOT NULL, turn TEXT NOT NULL, platform TEXT NOT NULL,
        hook TEXT NOT NULL, stage TEXT NOT NULL, surface TEXT NOT NULL, verdict TEXT NOT NULL,
        applied BIGINT NOT NULL, seconds DOUBLE PRECISION NOT NULL, detail TEXT NOT NULL,
        before_text TEXT NOT NULL, after_text TEXT NOT NULL, at DOUBLE PRECISION NOT NULL);
    CREATE INDEX audit_by_turn ON audit (turn);
    CREATE INDEX audit_by_age ON audit (at);
    """,
    """
    ALTER TABLE inbox ADD COLUMN item TEXT NOT NULL DEFAULT '';
    ALTER TABLE inbox ADD COLUMN overtakes BIGINT NOT NULL DEFAULT 0;
    ALTER TABLE inbox ADD COLUMN waiting_since DOUBLE PRECISION;
    ALTER TABLE inbox ADD COLUMN task TEXT NOT NULL DEFAULT '';
    ALTER TABLE inbox ADD COLUMN ready_at DOUBLE PRECISION NOT NULL DEFAULT 0;
    ALTER TABLE inbox ADD COLUMN guest BIGINT NOT NULL DEFAULT 0;
    CREATE INDEX inbox_in_line ON inbox (
        urgent, guest, (CASE WHEN due > ready_at THEN due ELSE ready_at END), id)
        WHERE node IS NULL;
    CREATE INDEX inbox_taken ON inbox (node) WHERE node IS NOT NULL;
    CREATE INDEX inbox_by_due ON inbox (due);
    CREATE INDEX inbox_model_waits ON inbox (route, session, waiting_since)
        WHERE waiting_since IS NOT NULL;
    CREATE INDEX inbox_reviews ON inbox (turn) WHERE kind = 'review';
    ALTER TABLE turns ADD COLUMN steered TEXT NOT NULL DEFAULT '[]';
    ALTER TABLE approvals ADD COLUMN details TEXT NOT NULL DEFAULT '';

    ALTER TABLE outbox RENAME COLUMN envelope TO options;
    ALTER TABLE outbox ADD COLUMN notice TEXT;
    ALTER TABLE outbox ADD COLUMN tries BIGINT NOT NULL DEFAULT 0;
    ALTER TABLE outbox ADD COLUMN turn TEXT NOT NULL DEFAULT '';
    ALTER TABLE outbox ADD COLUMN sender TEXT NOT NULL DEFAULT '';
    ALTER TABLE outbox ADD COLUMN ahead BIGINT NOT NULL DEFAULT 0;
    ALTER TABLE outbox ADD COLUMN max_messages BIGINT;
    CREATE TABLE outbox_files (
        id {id}, key TEXT NOT NULL, session TEXT NOT NULL, data {blob} NOT NULL,
        at DOUBLE PRECISION NOT NULL);
    CREATE INDEX outbox_files_by_key ON outbox_files (key);
    CREATE TABLE sent_messages (
        id TEXT PRIMARY KEY, shown TEXT NOT NULL, at DOUBLE PRECISION NOT NULL);
    INSERT INTO sent_messages SELECT * FROM bubbles;
    DROP TABLE bubbles;

    CREATE INDEX sessions_by_member ON sessions (member);
    CREATE TABLE time_zones (id TEXT PRIMARY KEY, timezone TEXT NOT NULL);
    CREATE TABLE blocks (id TEXT PRIMARY KEY);
    CREATE TABLE links (
        id TEXT PRIMARY KEY, person TEXT NOT NULL, position BIGINT NOT NULL, name TEXT NOT NULL,
        role TEXT NOT NULL);
    CREATE INDEX links_by_person ON links (person);
    CREATE TABLE link_requests (
        id TEXT PRIMARY KEY, code TEXT NOT NULL, account TEXT NOT NULL, name TEXT NOT NULL,
        session TEXT NOT NULL, others TEXT NOT NULL, confirmed BIGINT NOT NULL,
        at DOUBLE PRECISION NOT NULL);

    CREATE TABLE live_checks (
        id TEXT PRIMARY KEY, route TEXT NOT NULL, person TEXT NOT NULL, state TEXT NOT NULL,
        answer TEXT NOT NULL, findings TEXT NOT NULL, until DOUBLE PRECISION NOT NULL);

    CREATE TABLE conversations (
        id TEXT PRIMARY KEY, session TEXT NOT NULL, shelved TEXT,
        heard BIGINT NOT NULL DEFAULT 0, at DOUBLE PRECISION NOT NULL);
    CREATE INDEX conversations_by_session ON conversations (session);
    CREATE TABLE group_talk (
        id {id}, route TEXT NOT NULL, chat TEXT NOT NULL, thread TEXT NOT NULL,
        message TEXT NOT NULL, sender TEXT NOT NULL, inbound TEXT NOT NULL,
        for_bot BIGINT NOT NULL, at DOUBLE PRECISION NOT NULL,
        UNIQUE (route, chat, thread, message));

    CREATE TABLE edits (
        id TEXT PRIMARY KEY, session TEXT NOT NULL, conversation TEXT NOT NULL,
        inbound TEXT NOT NULL, at DOUBLE PRECISION NOT NULL);
    CREATE INDEX edits_by_session ON edits (session);

    CREATE TABLE masks (
        id {id}, session TEXT NOT NULL, person TEXT NOT NULL, fingerprint TEXT NOT NULL,
        kind TEXT NOT NULL, value TEXT NOT NULL, placeholder TEXT NOT NULL,
        at DOUBLE PRECISION NOT NULL, UNIQUE (session, fingerprint));
    CREATE INDEX masks_by_fingerprint ON masks (fingerprint);

    CREATE TABLE marks (
        id TEXT PRIMARY KEY, session TEXT NOT NULL, source TEXT NOT NULL, turn TEXT NOT NULL,
        step BIGINT NOT NULL, at DOUBLE PRECISION NOT NULL);
    CREATE INDEX marks_by_session ON marks (session);
    ALTER TABLE notes ADD COLUMN mark TEXT NOT NULL DEFAULT '';
    ALTER TABLE notes ADD COLUMN conversation TEXT NOT NULL DEFAULT '';
    ALTER TABLE jobs ADD COLUMN mark TEXT NOT NULL DEFAULT '';

    CREATE TABLE ledger (
        id TEXT PRIMARY KEY, at DOUBLE PRECISION NOT NULL, model TEXT NOT NULL,
        person TEXT NOT NULL, chat TEXT NOT NULL, private BIGINT NOT NULL,
        conversation TEXT NOT NULL, turn TEXT NOT NULL, calls BIGINT NOT NULL,
        input_tokens BIGINT NOT NULL, output_tokens BIGINT NOT NULL, cached_tokens BIGINT NOT NULL,
        cache_write_tokens BIGINT NOT NULL, cost BIGINT NOT NULL, unpriced BIGINT NOT NULL);
    CREATE INDEX ledger_by_age ON ledger (at);
    CREATE INDEX ledger_by_conversation ON ledger (conversation);
    CREATE TABLE ledger_sums (
        id TEXT PRIMARY KEY, scope TEXT NOT NULL, at DOUBLE PRECISION NOT NULL,
        person TEXT NOT NULL, chat TEXT NOT NULL, private BIGINT NOT NULL, model TEXT NOT NULL,
        calls BIGINT NOT NULL,
        input_tokens BIGINT NOT NULL, output_tokens BIGINT NOT NULL, cached_tokens BIGINT NOT NULL,
        cache_write_tokens BIGINT NOT NULL, cost BIGINT NOT NULL, unpriced BIGINT NOT NULL);
    CREATE INDEX ledger_sums_by_age ON ledger_sums (scope, at, person);

    CREATE TABLE transcript (
        id TEXT PRIMARY KEY, session TEXT NOT NULL, turn TEXT NOT NULL, sender TEXT NOT NULL,
        kind TEXT NOT NULL, text TEXT NOT NULL, at DOUBLE PRECISION NOT NULL,
        position BIGINT NOT NULL, chat TEXT NOT NULL, file TEXT NOT NULL, fate TEXT NOT NULL,
        cause TEXT NOT NULL);
    CREATE INDEX transcript_by_session ON transcript (session, at);
    CREATE INDEX transcript_by_turn ON transcript (turn);
    CREATE INDEX transcript_by_age ON transcript (at);
    CREATE INDEX transcript_undelivered ON transcript (at, turn) WHERE fate = 'undelivered';
    CREATE INDEX transcript_commands ON transcript (at) WHERE kind = 'command';
    CREATE INDEX turns_not_answered ON turns (at, outcome) WHERE outcome <> 'answered';
    CREATE INDEX audit_by_hook ON audit (hook, stage, at, seconds);
    CREATE INDEX audit_objected ON audit (at, hook, stage, verdict, applied, seconds, turn)
        WHERE verdict <> 'pass';
    CREATE TABLE speakers (
        id TEXT PRIMARY KEY, session TEXT NOT NULL, sender TEXT NOT NULL, person TEXT NOT NULL,
        name TEXT NOT NULL, at DOUBLE PRECISION NOT NULL);
    CREATE INDEX speakers_by_session ON speakers (session);
    CREATE INDEX speakers_by_person ON speakers (person);

    CREATE TABLE overheard (
        id TEXT PRIMARY KEY, session TEXT NOT NULL, person TEXT NOT NULL, name TEXT NOT NULL,
        at DOUBLE PRECISION NOT NULL);
    CREATE INDEX overheard_by_session ON overheard (session);
    CREATE TABLE erasures (
        id TEXT PRIMARY KEY, digests TEXT NOT NULL, plan TEXT NOT NULL, asker TEXT NOT NULL,
        conversations TEXT NOT NULL, compacted BIGINT NOT NULL, due DOUBLE PRECISION NOT NULL,
        at DOUBLE PRECISION NOT NULL);
    ALTER TABLE audit ADD COLUMN person TEXT NOT NULL DEFAULT '';
    ALTER TABLE notes ADD COLUMN author TEXT NOT NULL DEFAULT '';

    CREATE TABLE probes (data {blob} NOT NULL);
    """,
]
VERSION = len(MIGRATIONS)
# What the SQL of a format cannot say in one form for both databases. It runs after that SQL.
_STEPS = {2: (migration_2_work.convert, migration_2_ledger.carry_over, search_schema.create)}
_NOT_COPIED = {"schema_version", "nodes", "holders", "probes"}
_PAGE = 500


def known(version: object) -> int:
    """Return a store's format, or raise `StoreError` if this release cannot read it."""
    if not isinstance(version, int):
        raise StoreError("the store is damaged: it does not say which format it has")
    if version > VERSION:
        raise StoreError(
            f"the store has format {version}, from a newer release; this one reads up to "
            f"{VERSION}. Upgrade Sluice or restore an older backup. Nothing was changed."
        )
    return version


def migrate(tx: Tx, current: int, target: int) -> None:
    for version, migration in enumerate(MIGRATIONS[current:target], current + 1):
        for statement in filter(str.strip, migration.split(";")):
            tx.execute(statement)
        for step in _STEPS.get(version, ()):
            step(tx)
    tx.execute("UPDATE schema_version SET version = ?", target)


def tables(version: int = VERSION) -> dict[str, bool]:
    """Return the tables that a copy carries, and whether each numbers its rows in its `id`."""
    sql = "".join(MIGRATIONS[:version])
    found = re.findall(r"CREATE TABLE (\w+) \(\s*(id \{id\})?", sql)
    left_out = {*_NOT_COPIED, *re.findall(r"DROP TABLE (\w+)", sql)}
    return {name: bool(numbered) for name, numbered in found if name not in left_out}


def pages(tx: Tx, table: str) -> Iterator[list[Row]]:
    page = tx.rows(f"SELECT * FROM {table} ORDER BY id LIMIT {_PAGE}")
    while page:
        yield page
        following = f"SELECT * FROM {table} WHERE id > ? ORDER BY id LIMIT {_PAGE}"
        page = tx.rows(following, page[-1]["id"])


def copy(source: Tx, target: Tx, version: int = VERSION) -> None:
    for table in tables(version):
        for page in pages(source, table):
            target.insert_many(table, page[0].keys(), [row.values() for row in page])
