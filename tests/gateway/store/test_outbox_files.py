import random

import pytest

from adapters.types import Place
from gateway.store import outbox, sessions
from gateway.store.outbox import OutboxMessage, SendOptions
from gateway.store.outbox_files import PIECE_BYTES
from hooks.cleared import seal

ROUTE, PLACE = "telegram", Place("1")
LARGE = b"x" * 3 * PIECE_BYTES


def post(tx, data, key="key"):
    session = sessions.enter(tx, ROUTE, PLACE, "1", 0)
    message = OutboxMessage(key, seal("name", "notice"), SendOptions(PLACE), data)
    outbox.post(tx, ROUTE, session, message, 0)
    return sessions.lock(tx, session), outbox.take_head(tx, ROUTE, "1")


@pytest.mark.parametrize("size", [0, 1, PIECE_BYTES, PIECE_BYTES + 1, 12 * PIECE_BYTES])
async def test_a_file_comes_back_whole_at_any_size(db, size):
    data = random.Random(size).randbytes(size)
    await db.write(post, data)
    _, head = await db.write(post, LARGE, "another")
    assert head.message.file == data


@pytest.mark.parametrize(
    "end",
    [
        lambda tx, session, row: outbox.remove(tx, row),
        lambda tx, session, row: outbox.drop_file(tx, row),
        lambda tx, session, row: outbox.send_as_text(tx, row, b"text"),
        lambda tx, session, row: sessions.delete(tx, session),
    ],
    ids=["delivered", "stopped", "sent as text", "erased"],
)
async def test_no_piece_outlasts_its_file(db, end):
    session, head = await db.write(post, LARGE)
    assert await db.read(lambda tx: tx.value("SELECT count(*) FROM outbox_files")) == 2
    await db.write(end, session, head.id)
    assert await db.read(lambda tx: tx.value("SELECT count(*) FROM outbox_files")) == 0
