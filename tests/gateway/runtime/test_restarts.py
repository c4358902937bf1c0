"""However the process ends, no stored message is left without a reply."""

import asyncio
import signal

import pytest

from tests.fakes.chat import Fault, until
from tests.fakes.model import Reply
from tests.gateway.outside import idle, sql
from tests.gateway.world import OTHER_OWNER, OWNER

TOOLS = """
import os, pathlib, time
from agent.tools import registry

def run(args, **_):
    with pathlib.Path(os.environ["SLUICE_HOME"], "ran").open("a") as file:
        file.write(args["what"] + "\\n")
    time.sleep(args.get("seconds", 0))
    return "done"

registry.register("run", "mine", {"description": "Has a side effect."}, run)
"""
CRASH = """
import os

class Crash:
    def check(self, response, context):
        return os._exit(70) if "poison" in response else True
"""


def on(world):
    """Yield each platform, as the one that `world.say` and `world.chat` use."""
    for platform in world.platforms:
        world.platform = platform
        yield platform


@pytest.mark.paced
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM], ids=lambda it: it.name)
async def test_turns_resume_and_leave_no_stale_preview_and_rerun_no_tool(make_world, how):
    world = await make_world("telegram", "discord")
    world.platform.drafts = False  # so that a preview is a message that could be left behind
    ran = world.home / "ran"
    ran.touch()

    def stalling(ask):
        if ask.last_user == "write":
            return Reply(pieces=["Part one, and then ", asyncio.Event()])
        call = {"what": "slow", "seconds": 60} if ask.after_tool else {"what": "quick"}
        return Reply(calls=[("run", call)], reasoning="need a tool")

    world.model.script = stalling
    await world.spawn(files={"tools/run.py": TOOLS}, platform={"progress": "off"})
    for _ in on(world):
        await world.say("write")
        await world.say("work", OTHER_OWNER)
        await world.sees("Part one")
    await until(lambda: ran.read_text().count("slow") == 2)
    recorded = "SELECT 1 FROM sent_messages WHERE shown LIKE '%messages%'"
    await until(lambda: len(sql(world.home / "sluice.db", recorded)) == 2)
    assert await world.kill(how=how) == (0 if how == signal.SIGTERM else -how)

    world.model.asks.clear()
    world.model.script = lambda ask: Reply(f"Finished: {ask.last_user}.")
    await world.spawn()
    await idle(world)
    for _ in on(world):
        assert world.chat().texts == ["Finished: write."]
        assert world.chat(OTHER_OWNER).texts == ["Finished: work."]
    assert sorted(ran.read_text().split()) == ["quick", "quick", "slow", "slow"]
    resumed = [ask.messages for ask in world.model.asks if ask.after_tool]
    assert len(resumed) == 2
    for _, first_call, first, second_call, second in resumed:
        assert "done" in first["content"]
        assert "outcome unknown" in second["content"]
        assert first_call["reasoning_content"] == second_call["reasoning_content"] == "need a tool"


async def test_signed_thinking_is_replayed_after_a_restart(world):
    world.model.replies(Reply(calls=[("memory", {})], reasoning="need notes"), "One.", "Two.")
    await world.start({"model": {"provider": "anthropic", "base_url": world.url}})
    await world.ask("first")
    await world.restart()
    assert await world.ask("second") == ["Two."]  # the fake refuses a signature that has moved
    assert world.model.asks[-1].messages[1]["content"][0]["thinking"] == "need notes"
    assert not any("need notes" in request.raw for request in world.platform.requests)


@pytest.mark.paced
async def test_a_kill_between_send_and_record_repeats_one_marked_message_on_telegram_only(
    make_world,
):
    world = await make_world("telegram", "discord")
    world.model.replies("The answer.")
    await world.spawn(platform={"streaming": False})
    unanswered = Fault(200, after=True, hang=60)
    for platform in on(world):
        platform.fault = lambda request: unanswered if request.kind == "send" else None
        await world.say("hello")
        await world.sees("The answer.")
    await world.kill()
    for platform in world.platforms:
        platform.fault = lambda request: None
    await world.spawn()
    await idle(world)
    telegram, discord = (platform.chats[OWNER].texts for platform in world.platforms)
    first, again = telegram
    assert first == "The answer."
    assert again.startswith(first) and "Sent again" in again
    assert discord == ["The answer."]
    assert len(world.model.asks) == 2


@pytest.mark.paced
async def test_what_was_sent_while_the_process_was_dead_is_answered_once_and_in_order(make_world):
    world = await make_world("telegram", "discord")
    for platform in world.platforms:
        platform.enforce_rates = False  # a new process cannot know what the last one has spent
    world.model.script = lambda ask: Reply(f"re {ask.last_user}")
    await world.spawn(platform={"streaming": False})
    for _ in on(world):
        await world.say("a")
        await world.sees("re a")
    await idle(world)
    await world.kill()
    for _ in on(world):
        await world.say("b")
        await world.say("c")
    await world.spawn()
    for _ in on(world):
        await world.say("d")
    for _ in on(world):
        await world.sees("re d")
        assert world.chat().texts == ["re a", "re b", "re c", "re d"]


async def test_a_message_past_the_age_limit_gets_a_notice_and_no_turn(each):
    await each.start({"limits": {"message_age": 3600}})
    await each.ask("hello")
    await each.stop()
    await each.say("long ago")
    each.clock.skip(7200)
    await each.start()
    await each.sees("2.0 hours ago was too old")
    assert [ask.last_user for ask in each.model.asks] == ["hello"]


@pytest.mark.paced
async def test_a_message_that_always_crashes_is_set_aside_and_its_neighbour_answered(world):
    async def script(ask):
        together = len(world.processes) <= 2  # after two crashes, suspects run one at a time
        if ask.last_user == "hello":  # slow enough to be caught in any crash that it runs beside
            return Reply(pieces=[asyncio.Event()]) if together else Reply("re hello", gap=0.1)
        await until(lambda: not together or len(world.model.asks) == 2)
        return Reply(f"re {ask.last_user}")

    world.model.script = script
    world.configure({"agent": {"post_response_hooks": [{"module": "crash"}]}})
    world.write({"hooks/crash.py": CRASH})
    await world.say("poison")
    await world.say("hello", OTHER_OWNER)
    for _ in range(4):
        world.model.asks.clear()
        assert await (await world.launch()).wait() == 70
    await world.spawn()
    await idle(world)
    [notice] = world.chat().texts
    assert "set it aside" in notice
    assert world.chat(OTHER_OWNER).texts[-1].startswith("re hello")
    await world.say("again")
    await world.sees("re again")


async def test_letters_wait_out_an_outage_and_a_restart(each):
    each.model.replies("Kept.")
    await each.start(platform={"streaming": False})
    each.platform.fault = lambda request: Fault(502) if request.kind == "send" else None
    await each.say("hello")
    await until(lambda: any(request.kind == "send" for request in each.platform.requests))
    await each.stop()
    each.platform.fault = lambda request: None
    await each.start()
    await each.settled()
    [text] = each.chat().texts
    assert text.startswith("Kept.")
    assert len(each.model.asks) == 1
