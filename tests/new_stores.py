"""Stores whose tables are made once for each test process, and then copied.

Migrating an empty store costs more than most tests do. A gateway in a process of its own, and any
test that opens a store in an empty folder or an empty database, still migrates one.
"""

import functools
import tempfile
from pathlib import Path

from gateway.store import schema
from gateway.store.opening import FILE
from gateway.store.sqlite import SqliteTx, connected


@functools.cache
def new_sqlite_store():
    """Return the bytes of a store that has every table and no rows."""
    with tempfile.TemporaryDirectory() as folder:
        with connected(path := Path(folder, FILE)) as connection:
            schema.migrate(SqliteTx(connection), 0, schema.VERSION)
        return path.read_bytes()


def put_store_in(home):
    """Give a home a new store, unless it has one."""
    if not (path := home / FILE).exists():
        path.touch(0o600)
        path.write_bytes(new_sqlite_store())
