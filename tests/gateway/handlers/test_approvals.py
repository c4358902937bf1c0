import asyncio
import sqlite3
from contextlib import closing

import pytest

from tests.fakes.chat import Fault, until
from tests.fakes.model import Reply
from tests.gateway.chatting import (
    DOG_FILES,
    ECHO,
    TOOLS,
    WITH_DOG,
    calling,
    in_group,
    last_result,
    open_group,
    use,
)
from tests.gateway.world import GUEST, OTHER_OWNER, OWNER

TOOL = {
    "tools/launch.py": """
from pathlib import Path
from agent.tools import registry

def launch(args, **_):
    with Path(__file__).with_name("runs").open("a") as runs:
        print(args["what"], file=runs)
    return '{"launched": true}'

registry.register("launch", "risky", {"description": "Launch."}, launch, needs_approval=True)
"""
}
GATE = """
from hooks import Hook, HookResult

class NoRockets(Hook):
    def check(self, response, context):
        return HookResult("rocket" not in response)
"""
WARDEN = {
    "plugins/warden/plugin.yaml": "name: warden",
    "plugins/warden/__init__.py": """
def register(ctx):
    def check(args, **_):
        return {"action": args["content"], "message": "The warden has doubts."}
    ctx.register_hook("pre_tool_call", check)
""",
}


def runs(world):
    path = world.home / "tools/runs"
    return path.read_text().split() if path.exists() else []


def question(world, chat=OWNER):
    return next((it for it in world.chat(chat).messages.values() if it.buttons), None)


async def prompted(world, what="kite", user=OWNER, **how):
    calling(world, "launch", what=what)
    await world.say("please", user, **how)
    return await until(lambda: question(world, how.get("chat", user)))


async def press(world, label, user=OWNER, chat=OWNER):
    await world.platform.press(user, chat, label)
    await until(lambda: not question(world, chat))
    await world.settled()


async def test_a_button_runs_exactly_what_was_shown_once(each):
    await each.start(WITH_DOG, TOOL | DOG_FILES)
    asked = await prompted(each, "cat")
    assert '{"what": "cat"}' in asked.text  # no transform has touched it
    assert runs(each) == []
    buttons = dict(asked.buttons)
    await press(each, "Approve once")
    assert runs(each) == ["cat"]

    # The old button, on a screen that still shows it, does not answer the next question.
    (await prompted(each, "cat")).buttons["stale"] = buttons["Approve once"]
    await each.platform.press(OWNER, OWNER, "stale")
    await each.sees("nothing was run")
    await press(each, "Deny")
    assert runs(each) == ["cat"]
    assert "denied" in last_result(each)


@pytest.mark.parametrize(("command", "ran"), [("/approve", ["kite"]), ("/deny", [])])
async def test_a_command_answers_as_a_button_does(each, command, ran):
    await each.start(files=TOOL)
    await prompted(each)
    await each.say("/approve whatever")
    await each.sees("takes once, session")
    await each.ask(command)
    assert "nothing was run" in (await each.ask("/approve"))[0]
    assert (runs(each), question(each)) == (ran, None)


async def test_approve_typed_twice_does_not_answer_a_question_that_nobody_has_seen(world):
    await world.start(files=TOOL)
    calls = [("launch", {"what": what}) for what in ("kite", "kite")]
    world.model.replies(Reply(calls=calls), "Over.")
    await world.say("please")
    await until(lambda: question(world))
    for _ in range(4):  # which arrive together
        await world.say("/approve")
    await world.sees("nothing was run", times=3)
    await world.sees("Allow", times=2)
    await world.ask("/deny")
    assert runs(world) == ["kite"]


async def test_approval_for_the_session_covers_that_call_until_new(each):
    await each.start(files=TOOL)
    await prompted(each)
    await press(each, "For this session")
    assert "launched" in await use(each, "launch", what="kite")
    await prompted(each, "other")
    await press(each, "Deny")
    await each.ask("/new")
    await prompted(each)
    await press(each, "Deny")
    assert runs(each) == ["kite"] * 2


async def test_always_lasts_for_that_user_until_it_is_reset(each):
    await each.start(files=TOOL)
    await prompted(each)
    await each.ask("/approve always")
    await each.ask("/new")
    await each.restart()
    assert "launched" in await use(each, "launch", what="kite")
    await prompted(each, user=OTHER_OWNER)
    await press(each, "Deny", OTHER_OWNER, OTHER_OWNER)
    await each.ask("/approve reset")
    await prompted(each)
    await press(each, "Deny")
    assert runs(each) == ["kite"] * 2


async def test_only_an_owner_answers_for_a_guest_and_can_take_it_back(each):
    await each.start({"agent": {"guest_toolsets": ["risky"]}}, TOOL, open_group(each))
    here, group = in_group(each), each.platform.group
    await prompted(each, user=GUEST, **here)
    await each.platform.press(GUEST, group, "Approve once")
    await each.say("/approve", GUEST, **here)
    await each.sees("Only an owner", group, times=2)
    await each.say("/approve")  # in another chat
    await each.sees("nothing was run")
    assert runs(each) == []
    await press(each, "Always", OWNER, group)
    await each.ask("/approve reset")
    await prompted(each, user=GUEST, **here)
    await press(each, "Deny", OWNER, group)
    assert runs(each) == ["kite"]


async def test_a_timeout_or_a_stop_never_runs_it(each):
    await each.start(files=TOOL)
    await prompted(each)
    each.clock.skip(300)
    await each.sees("Nobody answered in time")
    await each.settled()
    await prompted(each)
    await each.ask("/stop")
    assert "nothing was run" in (await each.ask("/approve"))[0]
    assert (runs(each), question(each)) == ([], None)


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


@pytest.mark.parametrize(
    "config",
    [
        {"filters": {"patterns": ["rocket"]}},
        {"agent": {"post_response_hooks": [{"module": "gate"}]}},
    ],
)
async def test_a_prompt_that_would_be_changed_sends_the_call_to_review(each, config):
    await each.start(config, TOOL | {"hooks/gate.py": GATE})
    assert "not run yet" in await use(each, "launch", what="rocket")
    assert "sluice review list" in each.chat().text
    assert "rocket" not in "".join(each.chat().shown)
    assert runs(each) == []


async def test_a_plugin_can_block_a_call_or_have_the_owner_asked(each):
    await each.start({"plugins": {"enabled": ["warden"]}}, WARDEN)
    assert "has doubts" in await use(each, "write_file", path="a", content="block")
    calling(each, "write_file", path="a", content="approve")
    await each.say("please")
    assert "has doubts" in (await until(lambda: question(each))).text
    assert not (each.home / "workspace/a").exists()
    await press(each, "Approve once")
    assert (each.home / "workspace/a").read_text() == "approve"


async def test_a_typed_approve_does_not_answer_a_question_that_is_still_on_its_way(world):
    await world.start(files=TOOL)
    refused = Fault(429, retry_after=60)
    world.platform.fault = lambda it: refused if it.kind == "send" and "Allow" in it.raw else None
    calling(world, "launch", what="missile")
    await world.say("please")
    await until(lambda: any(it.status == 429 for it in world.platform.requests))
    unseen = "SELECT 1 FROM sent_messages JOIN approvals USING (id) WHERE shown NOT LIKE ?"
    await eventually(world, unseen, "%buttons_since%")
    await world.say("/approve")
    await eventually(world, "SELECT 1 FROM outbox WHERE text LIKE ?", "%nothing was run%")
    assert runs(world) == []


async def eventually(world, *query):
    async with asyncio.timeout(20):
        while not await world.query(*query):  # noqa: ASYNC110
            await asyncio.sleep(0.01)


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
