"""A turn that waits for an approval: what it outlasts, and what goes on meanwhile."""

import sqlite3
from contextlib import closing

from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.gateway.chatting import (
    ECHO,
    TOOLS,
    last_result,
    use,
)
from tests.gateway.handlers.approving import TOOL, eventually, press, prompted, question, runs
from tests.gateway.world import OTHER_OWNER


async def killed_while_asking(world):
    await world.spawn(files=TOOL)
    await prompted(world)
    with closing(sqlite3.connect(world.home / "sluice.db")) as db:  # or the question is sent again
        await until(lambda: not db.execute("SELECT 1 FROM outbox").fetchall())
    await world.kill()


async def test_a_question_outlasts_a_crash_and_its_answer_runs_the_call_once(each):
    await killed_while_asking(each)
    await each.start()
    await each.settled()
    assert runs(each) == [] and each.chat().text.count("Allow") == 1
    await press(each, "Approve once")
    await each.restart()
    await each.settled()
    assert runs(each) == ["kite"] and "launched" in last_result(each)


async def test_an_answer_that_was_sent_while_the_gateway_was_down_counts(each):
    await killed_while_asking(each)
    await each.say("/approve")
    await each.start()
    await each.sees("Over.")
    assert runs(each) == ["kite"]


async def test_a_question_that_expired_while_the_gateway_was_down_takes_no_answer(world):
    await killed_while_asking(world)
    world.clock.skip(301)
    await world.say("/approve")
    await world.start()
    await world.sees("Nobody answered in time")
    await world.settled()
    assert (runs(world), question(world)) == ([], None)


async def test_a_turn_that_waits_for_an_answer_holds_no_slot_and_keeps_its_place(world):
    await world.start({"limits": {"concurrent_turns": 1}}, TOOL)
    await prompted(world)
    await world.say("later")
    world.model.script = lambda ask: Reply("Over." if ask.after_tool else f"re {ask.last_user}")
    await world.say("hello", OTHER_OWNER)
    await world.sees("re hello", OTHER_OWNER)
    await until(lambda: not world.node.dispatcher.running)
    await press(world, "Deny")
    assert world.chat().texts[-2:] == ["Over.", "re later"]


async def test_other_calls_run_meanwhile_and_each_result_goes_to_its_own_call(world):
    await world.start(files=TOOL | TOOLS)
    world.model.replies(Reply(calls=[("launch", {"what": "kite"}), *ECHO]), "Over.")
    await world.say("please")
    await until(lambda: question(world))
    await eventually(world, "SELECT 1 FROM messages WHERE role = 'tool'")
    await world.restart()
    await press(world, "Approve once")
    results = [it["content"] for it in world.model.asks[-1].messages[-2:]]
    assert results == ['{"launched": true}', '{"echo": 1}']


async def test_a_denial_holds_even_if_a_reload_has_taken_the_question_away(world):
    await world.start(files=TOOL)
    await prompted(world)
    world.write({name: it.replace("=True", "=False") for name, it in TOOL.items()})
    await world.ask("/reload")
    await press(world, "Deny")
    assert runs(world) == [] and "denied" in last_result(world)


async def test_a_follow_up_interrupts_a_turn_that_waits_for_an_answer(world):
    await world.start({"agent": {"busy": "interrupt"}}, TOOL)
    await prompted(world)
    await until(lambda: not world.node.dispatcher.running)
    world.model.replies("Never mind, then.")
    await world.say("leave it")
    await world.sees("Never mind")
    assert (runs(world), question(world)) == ([], None)


async def test_a_reminder_does_not_wait_for_a_turn_that_waits(world):
    await world.start(files=TOOL)
    await use(world, "schedule", action="add", when="in 1m", text="pills")
    await prompted(world)
    world.clock.skip(61)
    await world.sees("⏰ pills")
    await press(world, "Approve once")
    assert runs(world) == ["kite"]
    assert "launched" in last_result(world)


async def test_the_model_is_told_that_a_call_which_was_stopped_while_it_waited_did_not_run(world):
    await world.start(files=TOOLS)
    world.model.replies(Reply(calls=[("risky", {})]), "Very well.")
    for text in ("do it", "/stop", "never mind"):
        await world.ask(text)
    assert "not run" in world.model.asks[-1].messages[-2]["content"]
