"""The model's `delegate`: its turn waits for the result, unless the chat has to go on."""

import json

import pytest

from gateway.config.limits import MAX_TASKS
from gateway.handlers.delegation import MAX_FOR_A_TURN
from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.gateway.chatting import blocking, gate, use
from tests.gateway.masking.planted import WITH_API, over_http
from tests.gateway.tasks.working import command, history, is_task, left, runs, start
from tests.gateway.world import OTHER_OWNER

OWN_TOOL = """
from agent.tools import registry
registry.register({!r}, {!r}, {{"description": "Mine."}}, lambda args, **_: "my own")
"""


async def test_a_turn_gets_the_results_of_tasks_that_ran_side_by_side(everywhere):
    world = everywhere
    model = await start(world)
    await world.say("delegate hold a + use note; hold b")
    await model.holds("a", "b")
    await until(lambda: world.node.dispatcher.running == 2)  # the turn has no worker
    model.release("a")
    await until(lambda: world.node.dispatcher.running == 1)
    model.release("b")
    await world.sees("did b")
    assert await left(world) == []
    assert world.chat().texts in (["did did a & did b"], ["did did b & did a"])
    assert len(model.asks(in_task=False)) == 2


async def test_a_waiting_turn_holds_no_slot(world):
    await start(world, {"limits": {"concurrent_turns": 1}})
    assert await world.ask("delegate delegate say deep") == ["did did deep"]


@pytest.mark.parametrize("busy", ["queue", "steer", "interrupt"])
async def test_a_message_ends_the_wait_and_the_result_then_comes_by_itself(either, busy):
    world = either
    model = await start(world, {"agent": {"busy": busy}})
    await world.say("delegate hold it")
    await model.holds("it")
    await command(world, "say meanwhile", "meanwhile")
    model.release("it")
    await world.sees("did it")
    assert await left(world) == []
    assert world.chat().texts[-2:] == ["Task 1 “hold it” has finished.", "did it"]
    known = await history(world)
    assert "goes on in the background" in known
    assert known.count("did it") == 1


async def test_a_result_that_its_turn_never_takes_still_arrives(world):
    model = await start(world)
    await world.say("delegate hold task then hold turn")
    await model.holds("task")
    await world.say("say later")
    await model.holds("turn")
    model.release("task")
    await until(lambda: world.node.dispatcher.running == 1)
    model.release("turn")
    await world.sees("did task")
    assert await left(world) == []
    assert world.chat().text.count("did task") == 1


async def test_stop_ends_a_waiting_turn_with_its_tasks_and_theirs(either):
    world = either
    model = await start(world)
    await world.say("delegate hold a + delegate hold b")
    await model.holds("a", "b")
    await command(world, "/stop", "Stopped.")
    assert await left(world) == []
    assert world.chat().texts == ["Stopped."]
    assert (await history(world)).count("the task was stopped") == 2


async def test_a_turn_is_told_of_a_task_that_failed_or_was_stopped(world):
    model = await start(world)
    [answer] = await world.ask("delegate fail")
    assert "the task has failed" in answer
    await world.say("delegate hold it")
    await model.holds("it")
    await command(world, "/tasks stop 2", "the user has stopped this task")


async def test_depth_and_number_are_capped(world):
    model = await start(world)
    [answer] = await world.ask("delegate delegate delegate say too deep")
    assert "2 deep" in answer
    [answer] = await world.ask(f"delegate {' + '.join(['say x'] * (MAX_FOR_A_TURN + 1))}")
    assert (answer.count("x"), answer.count("tasks in one turn")) == (MAX_FOR_A_TURN, 1)
    for _ in range(MAX_TASKS):
        await command(world, "/background hold it", "has started")
    await command(world, "delegate say more", "which is the limit")
    model.release("it")
    assert await left(world) == []
    assert "more" not in [it.last_user for it in model.asks(in_task=True)]


async def test_a_blank_task_is_refused(world):
    await start(world)
    assert "must have 1 to" in await use(world, "delegate", task=" ")


async def test_calls_that_share_an_id_across_steps_are_separate_tasks(world, monkeypatch):
    monkeypatch.setattr(world.model, "_ids", iter(lambda: 1, None))
    await start(world)
    assert await world.ask("delegate say a then delegate say b") == ["did a & b"]


async def test_an_owner_is_asked_once_about_a_call_that_then_waits(world):
    doubt = "return HookResult(context['tool'] != 'delegate', 'review', 'Sure?')"
    model = await start(world, *gate(doubt, surfaces=["call"]))
    await command(world, "delegate hold it", "Allow delegate")
    await world.say("/approve")
    await model.holds("it")
    await world.restart()
    model.release("it")
    await world.sees("did did it")
    assert world.chat().text.count("Allow delegate") == 1


async def test_a_result_that_a_gate_keeps_from_the_model_goes_nowhere_else(world):
    await start(world, *blocking("poison", surfaces=["result"]))
    assert await world.ask("delegate say poison") == ["did No."]


async def test_an_answer_beside_the_last_call_is_the_result(world):
    await start(world)
    in_chat = world.model.script
    saving = Reply("Found it.", calls=[("memory", {"action": "save", "text": "It is here."})])
    world.model.script = lambda ask: (
        in_chat(ask) if not is_task(ask) else Reply("") if ask.after_tool else saving
    )
    assert await world.ask("delegate look") == ["did Found it."]


async def test_a_request_waits_for_its_tasks_and_has_no_background(world):
    await start(world, WITH_API)
    answer = str(await over_http(world, "delegate use note; say found + use pay"))
    assert "did " in answer
    assert "found" in answer
    assert "denied" in answer
    assert json.loads(answer)["usage"]["total_tokens"] == 110 * len(world.model.asks)
    assert runs(world) == ["note"]
    assert await left(world) == []
    status, out, _ = await world.sluice("chat", "-q", "delegate say found")
    assert (status, out) == (0, "did found\n")
    status, _, error = await world.sluice("chat", "-q", "/background say it")
    assert status
    assert "ends with its answer" in error


@pytest.mark.parametrize(("name", "toolset"), [("delegate", "own"), ("todo", "tasks")])
async def test_a_users_tool_or_toolset_keeps_its_name(world, name, toolset):
    files = {"tools/own.py": OWN_TOOL.format(name, toolset)}
    await start(world, {"agent": {"guest_toolsets": []}}, files)
    assert await world.ask(f"use {name}", OTHER_OWNER) == ["On it.", "did my own"]
    assert world.model.asks[0].tools.count("delegate") == (name == "delegate")
    assert world.node.config.problems() == []
