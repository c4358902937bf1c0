"""On SQLite, a decision crosses between a gateway and `sluice chat`, which share no signals."""

import asyncio
import json

import pexpect

from gateway.store import review_decisions
from tests.gateway.review.reviewing import DRAFT, WAIT, held, setup, shop, start
from tests.gateway.world import GUEST, SLUICE


async def test_a_gateway_is_woken_by_a_decision_in_the_terminal_and_never_polls(world, monkeypatch):
    monkeypatch.setattr("gateway.runtime.waking.LOOK_SECONDS", 3600)
    polls = []
    monkeypatch.setattr(review_decisions, "is_awaited", polls.append)
    await start(world)
    review = await held(world)
    _, said, _ = await world.sluice("chat", stdin=f"/review approve {review}\n".encode())
    assert "approved" in said
    await world.sees(DRAFT, GUEST)
    assert polls == []


async def test_the_terminal_notices_a_decision_that_the_command_line_has_made(world):
    world.configure(*setup())
    world.model.script = shop
    env = world.env | {"TERM": "xterm"}
    with pexpect.spawn(SLUICE, ["chat"], env=env, encoding="utf-8", dimensions=(40, 200)) as chat:
        await asyncio.to_thread(chat.expect_exact, "\x1b[?2004h")  # the prompt is reading keys
        chat.send("money back?\r")
        await asyncio.to_thread(chat.expect_exact, WAIT)
        [row] = json.loads((await world.sluice("review", "list", "--json"))[1])
        await world.sluice("review", "edit", row["id"], "You get a voucher.")
        await asyncio.to_thread(chat.expect_exact, "You get a voucher.")
