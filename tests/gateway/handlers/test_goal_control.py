"""What people do to a goal while it runs: commands, subgoals and messages of their own."""

import asyncio

import pexpect
import pytest

from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.gateway.chatting import Cast, verdict
from tests.gateway.handlers.goals import DONE, GO_ON
from tests.gateway.world import OTHER_OWNER, SLUICE


def held(text):
    """A reply that waits for the event."""
    return (go := asyncio.Event()), Reply(pieces=[go, text])


async def test_stop_pauses_at_once_and_partial_output_is_not_judged(each):
    await each.start()
    cast = Cast(each, ["one", Reply(pieces=["half a ", asyncio.Event()]), "hi"])
    await each.say("/goal tidy")
    await until(lambda: len(cast.turns) == 2)
    assert f"⏸ Goal paused — user-interrupted. {GO_ON}" in await each.ask("/stop")
    assert await each.ask("hello") == ["hi"]
    assert await each.ask("/goal") == ["⏸ Goal (paused, 1/20 turns — user-interrupted): tidy"]
    assert len(cast.judged) == 1


async def test_ctrl_c_in_the_terminal_pauses_the_goal(world):
    world.configure()
    cast = Cast(world, ["one", Reply(pieces=[asyncio.Event()])])
    env = world.env | {"TERM": "xterm"}
    with pexpect.spawn(SLUICE, ["chat"], env=env, encoding="utf-8", dimensions=(40, 200)) as chat:
        await asyncio.to_thread(chat.expect_exact, "\x1b[?2004h")  # the prompt is reading keys
        chat.send("/goal tidy\r")
        await until(lambda: len(cast.turns) == 2)
        chat.sendintr()
        await asyncio.to_thread(chat.expect_exact, "Goal paused — user-interrupted")
        chat.sendeof()
        await asyncio.to_thread(chat.expect, pexpect.EOF)
        assert await asyncio.to_thread(chat.wait) == 0
    assert len(cast.judged) == 1


async def test_a_users_message_goes_ahead_of_a_continuation(world):
    await world.start()
    go, late = held(verdict())
    cast = Cast(world, judge=[late, DONE])
    await world.say("/goal tidy")
    await until(lambda: cast.judged)
    await world.say("mind the vase")
    await world.say("/status")
    await world.sees("1 queued")
    go.set()
    await world.sees("✓ Goal done (2/20 turns)")
    assert [ask.last_user for ask in cast.turns] == ["tidy", "mind the vase"]


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("/goal pause", "⏸ Goal (paused, 1/20 turns — user-paused): old"),
        ("/stop", "⏸ Goal (paused, 1/20 turns — user-interrupted): old"),
        ("/goal clear", "No goal is set. /goal TEXT sets one."),
        ("/goal --max-turns 1 new", "⏸ Goal (paused, 1/1 turns — turn budget used): new"),
    ],
)
async def test_a_late_verdict_changes_nothing(world, command, status):
    await world.start()
    go, late = held(DONE)
    cast = Cast(world, judge=[late, verdict()])
    await world.say("/goal old")
    await until(lambda: cast.judged)
    await world.ask(command)
    go.set()
    assert await world.ask("/goal") == [status]
    assert "✓" not in world.chat().text


async def test_a_subgoal_added_while_the_judge_thinks_is_judged_too(world):
    await world.start()
    go, late = held(DONE)
    cast = Cast(world, judge=[late, DONE])
    await world.say("/goal tidy")
    await until(lambda: cast.judged)
    await world.say("/subgoal dust")
    await world.sees("Added subgoal 1")
    go.set()
    await world.sees("✓ Goal done (2/20 turns)")
    assert "1. dust" in cast.judged[1].last_user


async def test_subgoals_of_a_goal_paused_in_its_first_turn_reach_the_agent_and_the_judge(world):
    await world.start()
    go, first = held("one")
    cast = Cast(world, [first, "two"], [DONE])
    await world.say("/goal tidy")
    await until(lambda: cast.turns)
    await world.say("/goal pause")
    await world.sees("⏸ Goal paused — user-paused")
    go.set()
    for text in ("mop", "clear", "dust", "iron", "sweep", "remove 2"):
        await world.ask(f"/subgoal {text}")
    [listed] = await world.ask("/subgoal status")
    assert "1. dust\n2. sweep" in listed
    await world.ask("/goal resume")
    [judged] = cast.judged
    assert all("1. dust\n2. sweep" in ask.last_user for ask in (cast.turns[1], judged))


async def test_a_wrong_command_says_what_was_wrong_and_changes_nothing(world):
    await world.start()
    cast = Cast(world)
    for text in ("/subgoal x", "/subgoal", "/subgoal clear", "/goal pause", "/goal resume"):
        assert await world.ask(text) == ["No goal is set. /goal TEXT sets one."]
    await world.ask("/goal --max-turns 1 tidy")
    await world.ask("/subgoal dust")
    before = await world.query("SELECT goal FROM sessions")
    for text, complaint in {
        "/goal --max-turns 0 x": "at least 1",
        "/goal --max-turns -2 x": "at least 1",
        "/goal --max-turns many x": "whole number",
        "/goal --max-turns": "whole number",
        "/goal --max-turns 5": "text is missing",
        "/goal --turns 5 x": "no option --turns",
        "/goal stop": "There is no /goal stop",
        "/subgoal remove 9": "no subgoal 9",
        "/subgoal remove 0": "no subgoal 0",
        "/subgoal remove": "needs a number",
    }.items():
        [answer] = await world.ask(text)
        assert complaint in answer
    assert await world.query("SELECT goal FROM sessions") == before
    assert len(cast.turns) == 1


async def test_a_goal_stops_when_its_creator_loses_access(world):
    await world.start()
    cast = Cast(world, judge=[verdict(wait_seconds=600)])
    await world.ask("/goal tidy")
    world.configure(platform={"allowed_users": [OTHER_OWNER]})
    await world.ask("/reload", OTHER_OWNER)
    world.clock.skip(600)
    await world.sees("⏸ Goal paused — ")
    assert len(cast.turns) == 1


async def test_a_goal_keeps_its_place_among_messages_that_arrive_with_it(world):
    await world.start()
    await world.stop()
    cast = Cast(world, judge=[verdict(wait_seconds=600)])
    for text in ("before", "/goal write a poem", "make it about cats"):
        await world.say(text)
    await world.start()
    await until(lambda: len(cast.turns) == 3)
    assert [it.last_user for it in cast.turns] == ["before", "write a poem", "make it about cats"]


async def test_stopping_the_judge_leaves_a_queued_message_to_be_answered(world):
    await world.start()
    cast = Cast(world, ["tidied", "hello to you"], [Reply(pieces=[asyncio.Event()])])
    await world.say("/goal tidy")
    await until(lambda: cast.judged)
    await world.say("hello")
    await world.say("/stop")
    await world.sees("hello to you")
    assert "user-interrupted" in world.chat().text


async def test_interruptions_are_not_held_against_a_goal(world):
    await world.start(platform={"busy": "interrupt"})
    cast = Cast(world, [*[Reply(pieces=[asyncio.Event()])] * 3, "tidied"], [DONE])
    await world.say("/goal tidy")
    for number in (1, 2, 3):
        await until(lambda number=number: len(cast.turns) == number)
        await world.say(f"also {number}")
    await world.sees("✓ Goal done (1/20 turns)")
