"""The tables of the search index, which are the only ones that differ by database.

The index is derived data, so a copy between databases leaves it out and it is built again. The
database itself deletes an entry with the session, message or note that it came from, so no code
that erases one needs to know of the index. Like a migration, this is never edited once released.
"""

from gateway.store.database import Tx
from gateway.store.sqlite import SqliteTx

_TABLES = [
    """CREATE TABLE search_sources (
        id {id}, kind TEXT NOT NULL, owner TEXT NOT NULL, name TEXT NOT NULL,
        version TEXT NOT NULL, salt TEXT NOT NULL, session TEXT, note BIGINT,
        next_position BIGINT NOT NULL DEFAULT 0, passages BIGINT NOT NULL DEFAULT 0,
        last_message BIGINT NOT NULL DEFAULT 0, finished DOUBLE PRECISION,
        problem TEXT NOT NULL DEFAULT '', seen DOUBLE PRECISION NOT NULL)""",
    "CREATE UNIQUE INDEX search_sources_by_name ON search_sources (owner, name, version)",
    "CREATE INDEX search_sources_by_session ON search_sources (session)",
    "CREATE INDEX search_sources_by_note ON search_sources (note)",
    # The id is exactly INTEGER in SQLite, which makes it the row's own number, of 64 bits.
    """CREATE TABLE search_passages (
        id {id}, source BIGINT NOT NULL, message BIGINT, start BIGINT NOT NULL,
        chars BIGINT NOT NULL, label TEXT NOT NULL, header TEXT NOT NULL, text TEXT NOT NULL,
        tokens TEXT NOT NULL)""",
    "CREATE INDEX search_passages_by_source ON search_passages (source)",
    "CREATE INDEX search_passages_by_message ON search_passages (message)",
]
# A table, its column, and the table whose rows it is deleted with.
_REFERENCES = [
    ("search_sources", "session", "sessions"),
    ("search_sources", "note", "notes"),
    ("search_passages", "source", "search_sources"),
    ("search_passages", "message", "messages"),
]
_SQLITE = [
    """CREATE VIRTUAL TABLE search_index USING fts5(
        tokens, content=search_passages, content_rowid=id, tokenize=ascii, detail=none,
        columnsize=0)""",
    """CREATE TRIGGER search_index_add AFTER INSERT ON search_passages BEGIN
        INSERT INTO search_index (rowid, tokens) VALUES (new.id, new.tokens); END""",
    """CREATE TRIGGER search_index_remove AFTER DELETE ON search_passages BEGIN
        INSERT INTO search_index (search_index, rowid, tokens)
        VALUES ('delete', old.id, old.tokens); END""",
    # Triggers, since a foreign key holds only on connections that ask for it.
    *(
        f"CREATE TRIGGER {table}_follow_{parent} AFTER DELETE ON {parent} BEGIN"
        f" DELETE FROM {table} WHERE {column} = old.id; END"
        for table, column, parent in _REFERENCES
    ),
]
TSVECTOR = "array_to_tsvector(string_to_array(tokens, ' '))"
_POSTGRES = [
    # With `fastupdate`, each look-up would read through a list of everyone's newest entries.
    f"CREATE INDEX search_index ON search_passages USING gin ({TSVECTOR}) WITH (fastupdate = off)",
    # ANALYZE would copy tokens into the statistics, where no deletion reaches them.
    "ALTER INDEX search_index ALTER COLUMN 1 SET STATISTICS 0",
    *(
        f"ALTER TABLE {table} ADD FOREIGN KEY ({column}) REFERENCES {parent} ON DELETE CASCADE"
        for table, column, parent in _REFERENCES
    ),
]


def create(tx: Tx) -> None:
    """Add the empty index. It takes no longer for a full store than for a new one."""
    for statement in (*_TABLES, *(_SQLITE if isinstance(tx, SqliteTx) else _POSTGRES)):
        tx.execute(statement)
