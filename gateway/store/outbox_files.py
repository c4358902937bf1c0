"""Keeps an outbox row's file in pieces.

Either database copies a value two or three times on its way in and out, and a connection to
PostgreSQL never gives back its largest buffer. So the row itself holds only the first piece.
"""

import io

from gateway.store.database import Tx

PIECE_BYTES = 512 * 1024


def first_piece(file: bytes | None) -> bytes | None:
    return file and file[:PIECE_BYTES]


def store_rest(tx: Tx, key: str, session: str, file: bytes, now: float) -> None:
    for start in range(PIECE_BYTES, len(file), PIECE_BYTES):
        piece = file[start : start + PIECE_BYTES]
        tx.insert("outbox_files", key=key, session=session, data=piece, at=now)


def load(tx: Tx, key: str, first: bytes) -> bytes:
    """Return the whole file, given the piece that its outbox row holds."""
    whole = io.BytesIO()
    whole.write(first)
    for row in tx.rows("SELECT id FROM outbox_files WHERE key = ? ORDER BY id", key):
        whole.write(tx.value("SELECT data FROM outbox_files WHERE id = ?", row["id"]))
    return whole.getvalue()


def remove_rest(tx: Tx, key: str) -> None:
    tx.execute("DELETE FROM outbox_files WHERE key = ?", key)
