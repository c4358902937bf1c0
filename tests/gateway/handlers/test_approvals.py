"""Asking an owner about a call, and what each answer allows."""

import pytest

from tests.fakes.chat import Fault, until
from tests.fakes.model import Reply
from tests.gateway.chatting import (
    DOG_FILES,
    WITH_DOG,
    calling,
    in_group,
    last_result,
    open_group,
    use,
)
from tests.gateway.handlers.approving import TOOL, eventually, press, prompted, question, runs
from tests.gateway.world import GUEST, OTHER_OWNER, OWNER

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
