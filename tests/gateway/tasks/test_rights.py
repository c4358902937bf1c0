"""A task has no more than its creator has, and every check holds inside it."""

import pytest

from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.gateway.chatting import gate, verdict
from tests.gateway.review.reviewing import waiting
from tests.gateway.tasks.working import command, history, is_task, left, runs, setup, start
from tests.gateway.world import GUEST

ASKING = {"tools": {"guard": "ask"}}


async def test_a_guests_task_has_only_a_guests_tools(world):
    model = await start(world, {"agent": {"guest_toolsets": []}})
    await world.ask("/background use note", GUEST)
    assert model.asks(in_task=True)[0].tools == []
    assert "not enabled" in world.chat(GUEST).text
    assert runs(world) == []


async def test_a_task_loses_what_its_creator_loses_and_gains_nothing(world):
    model = await start(world, {"agent": {"toolsets": ["mine", "memory"]}})
    await world.ask("/background use pay then say done")
    world.configure(*setup({"agent": {"toolsets": ["mine", "files"]}}))
    await world.ask("/reload")
    await world.ask("/approve")
    assert set(model.asks(in_task=True)[-1].tools) == {"note", "hang", "pay", "mail", "browse"}


async def test_a_running_task_ends_at_its_next_step_once_its_creator_has_no_access(world):
    model = await start(world)
    script = world.model.script

    def then_a_call(ask):
        reply = script(ask)
        reply.calls = [("note", {})]
        return reply

    world.model.script = then_a_call
    await world.say("/background hold it", GUEST)
    await model.holds("it")
    await world.query("DELETE FROM paired RETURNING id")
    model.release("it")
    await world.sees("no longer have access", GUEST)
    assert await left(world) == []
    assert len(world.model.asks) == 1


async def test_a_task_spends_its_creators_tokens_and_ends_at_their_limit(either):
    world = either
    await start(world, {"limits": {"user_tokens_per_day": 150}})
    await world.ask(f"/background {' then '.join(['use note'] * 9)}")
    assert len(world.model.asks) == 2
    assert "has failed" in world.chat().texts[-2]
    for text in ("/background say more", "say more"):
        assert "limit of 150 tokens" in (await world.ask(text))[0]
    assert "limit of 150 tokens" in world.chat().texts[-3]


async def test_a_goals_budget_counts_the_tasks_that_its_turn_waited_for(world):
    await start(world)
    in_task = world.model.script
    delegating = Reply(calls=[("delegate", {"task": " then ".join(["use note"] * 9)})])

    def script(ask):
        if is_task(ask):
            return in_task(ask)
        return delegating if ask.tools and not ask.after_tool else Reply(verdict())

    world.model.script = script
    await world.ask("/goal --max-tokens 900 work")
    assert len(runs(world)) == 9
    assert "paused" in world.chat().texts[-1]


async def test_a_call_waits_for_approval_while_the_chat_goes_on(either):
    world = either
    await start(world)
    await world.ask("/background use pay")
    assert "waiting for approval" in (await world.ask("/tasks"))[0]
    assert await world.ask("say meanwhile") == ["meanwhile"]
    await world.restart()
    assert runs(world) == []
    assert (await world.ask("/approve"))[-1] == "did pay ran"
    assert runs(world) == ["pay"]


@pytest.mark.parametrize(("decision", "ran"), [("approve", ["pay"]), ("reject", [])])
async def test_a_guests_task_waits_for_the_review_of_each_call(either, decision, ran):
    world = either
    await start(world)
    await world.ask("/background use pay + pay", GUEST)
    await world.ask("/new", GUEST)
    for _ in range(2):
        assert "has finished" not in world.chat(GUEST).text
        [review] = await waiting(world)
        await world.ask(f"/review {decision} {review}")
    assert runs(world) == ran * 2
    assert world.chat(GUEST).texts[-1].count("pay ran" if ran else "denied") == 2
    assert await left(world) == []


async def test_a_review_ends_with_its_task_and_a_task_goes_on_when_its_review_expires(world):
    await start(world)
    await world.ask("/background use pay", GUEST)
    await world.ask("/tasks stop 1", GUEST)
    assert await left(world) == []
    await world.ask("/background use pay", GUEST)
    world.clock.skip(86_401)
    await world.sees("Task 2 “use pay” has finished", GUEST)
    assert await left(world) == []
    assert runs(world) == []


async def test_a_doubted_result_reaches_the_chat_and_the_conversation_once_approved(world):
    await start(world, *gate("return HookResult('refund' not in response, 'review', 'Wait.')"))
    await world.ask("/background say a refund", GUEST)
    assert world.chat(GUEST).texts[-2:] == ["Task 1 has finished.", "Wait."]
    await world.ask(f"/review approve {(await waiting(world))[0]}")
    assert world.chat(GUEST).texts[-1] == "a refund"
    assert '"content": "a refund"' in await history(world, GUEST)


async def test_a_doubted_command_starts_its_task_once_approved(world):
    doubt = "return HookResult('refund' not in response, 'review', 'Wait.')"
    await start(world, *gate(doubt, surfaces=["message"]))
    assert await world.ask("/background say a refund", GUEST) == ["Wait."]
    await world.ask(f"/review approve {(await waiting(world))[0]}")
    assert world.chat(GUEST).texts[-1] == "a refund"


@pytest.mark.parametrize(
    "messages",
    [
        ["/background use browse then use mail"],
        ["use browse then delegate use mail"],
        ["use browse then delegate delegate use mail"],
        ["delegate use browse then use mail"],
        ["delegate delegate use browse then use mail"],
        ["/background use browse", "use mail"],
    ],
)
async def test_untrusted_text_keeps_its_mark_into_a_task_and_out_of_it(world, messages):
    await start(world, ASKING)
    for text in messages:
        await world.ask(text)
    assert "untrusted text, from a result of browse" in world.chat().texts[-1]
    assert runs(world) == ["browse"]


async def test_a_task_and_the_chat_are_not_marked_by_what_they_have_not_read(world):
    model = await start(world, ASKING)
    await world.say("/background use browse then hold it")
    await model.holds("it")
    await command(world, "delegate use mail then use mail", "did ")
    await until(lambda: runs(world) == ["browse", "mail", "mail"])
    await command(world, "use browse", "did browse ran")
    await command(world, "/background use mail", "“use mail” has finished")
