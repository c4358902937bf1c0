"""What keeps large inputs from holding memory or the event loop. `checks/stalls.py` times them."""

import asyncio
import gc
import weakref

import pytest

from agent.providers.text.scanner import TextScanner
from gateway.handlers.turn import TurnHandler
from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.gateway.chatting import TOOLS, use
from tests.hooks.filters.samples import make


@pytest.fixture
def no_collector():
    """The gateway collects seldom, so whatever is in a cycle stays for many turns."""
    gc.disable()
    yield
    gc.enable()


async def test_a_turn_is_freed_with_its_history_when_it_ends(world, monkeypatch, no_collector):
    run, turns = TurnHandler.run, []
    monkeypatch.setattr(TurnHandler, "run", lambda it: turns.append(weakref.ref(it)) or run(it))
    await world.start(files=TOOLS)
    await use(world, "echo")
    [turn] = turns
    await until(lambda: turn() is None)


def test_a_number_of_no_country_does_not_keep_the_filtered_text(no_collector):
    class Text(str):
        pass

    kept = weakref.ref(text := Text("Ticket +999 1234 5678 is closed."))
    assert make(pii=["phone"]).scan(text)[1] == []
    del text
    assert kept() is None


async def test_other_work_goes_on_while_one_huge_delta_is_read(world, monkeypatch):
    feed, unbroken = TextScanner.feed, [0]

    def counted(scanner, delta):
        unbroken[-1] += len(delta)
        asyncio.get_running_loop().call_soon(unbroken.append, 0)
        return feed(scanner, delta)

    monkeypatch.setattr(TextScanner, "feed", counted)
    await world.start()
    world.model.replies(Reply(pieces=["[" * 20_000]))
    await world.say("hello")
    await until(lambda: sum(unbroken) == 20_000)
    assert max(unbroken) < 5000
