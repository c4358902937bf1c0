"""`/forget` erases whoever answers its question, and nobody else."""

import pytest

from tests.gateway.chatting import in_group
from tests.gateway.linking import link
from tests.gateway.privacy.traces import ANN, BOB, WORD, forget, history_of, start, traces
from tests.gateway.world import OTHER_OWNER, OWNER

NOTHING = "I have erased nothing"


async def test_it_asks_first_and_then_leaves_nothing(either):
    await start(either)
    await either.ask(f"note: likes the {WORD}", ANN)
    assert "cannot be undone" in (await either.ask("/forget", ANN))[0]
    assert "notes" in await traces(either)
    await either.platform.press(ANN, ANN, "Erase")
    await either.sees("I have erased what", ANN)
    await either.settled()
    assert await traces(either) == {}
    assert await either.query("SELECT 1 FROM sessions UNION ALL SELECT 1 FROM transcript") == []
    assert await history_of(either, ANN) == "and now?"


@pytest.mark.parametrize("case", ["unasked", "cancelled", "late", "elsewhere"])
async def test_an_answer_needs_an_open_question_in_the_same_chat(world, case):
    await start(world)
    await world.ask(f"hello {WORD}", ANN)
    if case != "unasked":
        await world.ask("/forget", ANN, **in_group(world) if case == "elsewhere" else {})
    if case == "cancelled":
        await world.ask("/forget cancel", ANN)
    world.clock.skip(601 if case == "late" else 0)
    assert NOTHING in (await world.ask("/forget confirm", ANN))[0]
    assert WORD in await history_of(world, ANN)


async def test_a_forward_neither_asks_nor_answers(world):
    await start(world)
    origin = {"forward_origin": {"type": "hidden_user", "date": 1, "sender_user_name": "Eve"}}
    await world.ask(f"hello {WORD}", ANN)
    await world.ask("/forget", ANN)
    await world.ask("/forget confirm", ANN, **origin)
    assert WORD in await history_of(world, ANN)
    assert await world.query("SELECT 1 FROM erasures") == []


async def test_in_a_group_it_concerns_only_the_asker(world):
    await start(world, shared_session=True)
    group, how = world.platform.group, in_group(world)
    await world.ask("my own wombat", BOB, **how)
    await world.ask(f"hello {WORD}", ANN, **how)
    await world.ask("/forget", ANN, **how)
    for times, user in enumerate((BOB, OWNER), 1):
        await world.platform.press(user, group, "Erase")
        await world.sees(NOTHING, group, times)
    assert await world.query("SELECT 1 FROM erasures") == []
    await world.platform.press(ANN, group, "Erase")
    await world.sees("I have erased what", group)
    assert await traces(world) == {}
    assert "my own wombat" in await history_of(world, **how)


@pytest.mark.parametrize("is_demoted", [False, True])
async def test_it_reaches_linked_accounts_only_while_their_roles_are_equal(world, is_demoted):
    await start(world)
    await world.ask("my own wombat", OWNER)
    await link(world)
    if is_demoted:
        world.configure(platform={"public": True, "allowed_users": [OWNER]})
        await world.ask("/reload")
    await forget(world, OTHER_OWNER)
    assert ("my own wombat" in await history_of(world, OWNER)) == is_demoted
    assert await world.query("SELECT 1 FROM links") == []


async def test_it_works_in_the_terminal(world):
    world.configure()
    typed = f"hello {WORD}\n/forget\n/forget confirm\n".encode()
    status, out, _ = await world.sluice("chat", stdin=typed)
    assert status == 0 and "I have erased what" in out
    await world.start()
    assert await traces(world) == {}


async def test_its_last_notice_passes_the_filters_like_any_other(world):
    await start(world, {"filters": {"patterns": ["platform's"]}})
    await forget(world)
    assert "shows are the ‹redacted›" in world.chat(ANN).texts[-1]
