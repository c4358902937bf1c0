"""Decisions that do not reach the audit trail are counted in the log."""

from gateway.runtime import audit as writer
from gateway.store import audit
from gateway.store.database import StoreError
from hooks.outcome import Decision, Origin

PASS = Decision("guard", "gate", "final", "pass", 0.0)
MISSING = "missing from the audit trail"


async def decide(world, times):
    world.node.config.pipeline.on_decisions(Origin(), [PASS] * times)
    await world.node.audit.flush()


async def test_those_that_find_no_room_are_counted(world, monkeypatch, caplog):
    monkeypatch.setattr(writer, "MAX_WAITING", 2)
    await world.start()
    await decide(world, 5)
    assert len(await world.query("SELECT 1 FROM audit")) == 2
    [line] = (it for it in caplog.messages if MISSING in it)
    assert "count=3" in line


async def test_those_that_the_store_refuses_are_counted(world, monkeypatch, caplog):
    def refuse(tx, decisions):
        raise StoreError("the disk is full")

    await world.start()
    monkeypatch.setattr(audit, "record", refuse)
    await decide(world, 4)
    [line] = (it for it in caplog.messages if MISSING in it)
    assert "count=4" in line
