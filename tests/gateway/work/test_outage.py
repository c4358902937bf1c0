"""Work waits for a model that is unavailable, and is answered in order when it is back."""

import asyncio
import json

import aiohttp
import pytest

from tests.fakes.chat import until
from tests.fakes.model import NAME, Reply
from tests.gateway.chatting import ECHO, TOOLS, blocking, echo, use

ONCE = {"model": {"retries": 0}}
DOWN = Reply("Overloaded", status=503)
TOLD = "The model is unavailable"
ARRIVED = "SELECT 1 FROM seen"


async def waiting(world, *texts, failure=DOWN):
    world.model.script = lambda ask: failure
    before = len(await world.query(ARRIVED))
    for text in texts:
        await world.say(text)
    await world.sees(TOLD)
    while len(await world.query(ARRIVED)) < before + len(texts):
        await world.settled()
    await world.settled()


async def later(world, seconds):
    world.clock.skip(seconds)
    await world.settled()


async def health(world):
    url = f"http://127.0.0.1:{world.node.port}/healthz"
    async with aiohttp.ClientSession() as http, http.get(url) as response:
        return response.status, (await response.json())["checks"]["model"]


async def test_messages_are_answered_in_order_when_the_model_is_back(either):
    await either.start(ONCE)
    await waiting(either, "one", "two", "three")
    await either.restart()
    await later(either, 600)
    assert await until(lambda: not either.node.dispatcher.running)
    either.model.script = echo
    await later(either, 60)
    told, *answers = either.chat().texts
    assert "Overloaded" in told and answers == ["re one", "re two", "re three"]


@pytest.mark.parametrize(
    "failure",
    [
        Reply(status=429, headers={"retry-after": "40"}),
        Reply(status=500),
        Reply("Half an ans", broken="reset", gap=0.05),
    ],
    ids=["limited", "broken", "cut off"],
)
async def test_each_kind_of_outage_is_waited_out_and_leaves_no_half_answer(world, failure):
    world.platform.drafts = False
    await world.start(ONCE)
    await waiting(world, "one", failure=failure)
    world.model.script = echo
    await later(world, 60)
    assert world.chat().texts[1:] == ["re one"]


@pytest.mark.parametrize("failure", [Reply(status=401), Reply(raw=[b"data: {oops\n\n"])])
async def test_what_waiting_would_not_mend_fails_at_once(world, failure):
    await world.start(ONCE)
    world.model.replies(failure)
    [notice] = await world.ask("hello")
    assert TOLD not in notice and await world.query("SELECT 1 FROM inbox") == []


async def test_a_turn_goes_on_from_its_last_step(world):
    await world.start(ONCE, TOOLS, {"progress": "off"})
    world.model.replies(Reply("Looking.", ECHO), DOWN, "Found it.")
    await world.ask("look")
    await later(world, 60)
    assert [text[:9] for text in world.chat().texts] == ["Looking.", TOLD[:9], "Found it."]
    assert len(world.model.asks) == 3 and world.model.asks[-1].after_tool


async def test_health_and_status_show_the_wait(world):
    await world.start(ONCE)
    await waiting(world, "one")
    assert "waiting for the model" in (await world.ask("/status"))[0]
    await later(world, 60)
    status, state = await health(world)
    assert status == 503 and state.startswith("unavailable for 6")
    world.model.script = echo
    await later(world, 60)
    assert await health(world) == (200, "ok")


async def test_stop_ends_the_first_wait_and_the_chat_is_not_told_again(world):
    await world.start(ONCE)
    await waiting(world, "one", "two")
    assert await world.ask("/stop") == ["Stopped."]
    world.model.script = echo
    await later(world, 60)
    assert world.chat().texts[2:] == ["re one\n\ntwo"]


async def test_model_goes_ahead_and_what_waits_tries_the_new_one(world):
    await world.start(ONCE)
    world.model.pages["/v1/models"]["data"].append({"id": "spare"})
    await waiting(world, "one", "two")
    world.model.script = lambda ask: DOWN if ask.body["model"] == NAME else echo(ask)
    assert (await world.ask("/model spare"))[1:] == ["re one", "re two"]


@pytest.mark.parametrize("sent", ["before the wait began", "during it"])
async def test_new_goes_ahead_and_says_what_it_dropped(world, sent):
    await world.start(ONCE)
    early = sent != "during it"
    await waiting(world, "one", "two", *["/new"] * early)
    if not early:
        await world.say("/new")
    await world.sees("Started a new conversation.")
    assert "One message that was waiting" in world.chat().text and "Stopped." in world.chat().text
    world.model.script = echo
    assert await world.ask("three") == ["re three"]
    assert len(world.model.asks[-1].messages) == 1


async def test_after_an_hour_a_notice_names_each_message_that_was_given_up(world):
    config, files = blocking("BIRD")
    await world.start(ONCE | config, files)
    await waiting(world, "water the ferns", "feed the BIRD")
    await later(world, 3601)
    _, first, second = world.chat().texts
    assert "“water the ferns”" in first and "given up" in first and "Overloaded" in first
    assert "Your message from" in second and "BIRD" not in second
    await world.say("again")
    await world.sees(TOLD, times=2)


async def test_a_one_off_job_waits_too_and_is_named_if_it_is_given_up(world):
    await world.start(ONCE)
    for text in ("Check the oven.", "Check the door."):
        await use(world, "schedule", action="add", when="in 1m", text=text, agent=True)
    world.model.script = lambda ask: Reply("All is well.") if "door" in ask.last_user else DOWN
    await later(world, 61)
    await world.sees(TOLD)
    assert len(await world.query("SELECT 1 FROM jobs")) == 2
    await later(world, 3601)
    assert "Job 1 “Check the oven.” was given up" in world.chat().text
    assert world.chat().texts[-1] == "All is well."


async def test_a_goal_waits_without_using_its_turns_or_its_strikes(world):
    def script(ask):
        judging = "You judge" in ask.system
        if down.pop(0):
            return DOWN
        return Reply(json.dumps({"done": True}) if judging else "Painted.")

    down = [True] * 4 + [False] + [True] * 4 + [False]
    await world.start(ONCE)
    world.model.script = script
    await world.ask("/goal Paint the fence.")
    while down:
        await later(world, 61)
    assert world.chat().texts[-1] == "✓ Goal done (1/20 turns): Paint the fence."


async def test_a_judge_that_is_down_holds_up_no_message(world):
    await world.start(ONCE)
    world.model.script = lambda ask: DOWN if "You judge" in ask.system else echo(ask)
    await world.ask("/goal Paint the fence.")
    assert "re hello" in await world.ask("hello")


async def test_a_goal_that_is_cleared_while_it_waits_does_not_run_later(world):
    await world.start(ONCE)
    await waiting(world, "/goal Paint the fence.")
    await world.ask("/goal clear")
    world.model.script = echo
    await later(world, 60)
    assert world.chat().texts[-1] == "Goal cleared."


async def test_a_query_still_fails_at_once(world):
    world.configure(ONCE)
    world.model.replies(DOWN)
    status, _, error = await world.sluice("chat", "-q", "hello")
    assert status == 1 and "HTTP 503" in error


@pytest.mark.parametrize(
    "order", [("/goal Paint.", "/new"), ("/new", "/goal Paint.")], ids=" ".join
)
async def test_new_and_a_goal_that_arrive_together_during_a_wait_keep_their_order(world, order):
    await world.start(ONCE)
    await waiting(world, "one")
    await world.stop()
    for text in order:
        await world.say(text)
    await world.start()
    await world.sees("Started a new conversation.")
    await world.settled()
    assert ("Paint." in (await world.ask("/goal status"))[0]) == (order[0] == "/new")


async def test_the_wait_is_over_for_all_that_is_queued_once_the_model_responds(world):
    await world.start(ONCE, TOOLS)
    await waiting(world, "one", "two", "three")
    await world.ask("/stop")
    world.model.replies(Reply(calls=[("risky", {})]))
    await later(world, 60)
    await world.sees("/approve")
    assert await health(world) == (200, "ok")
    assert "waiting for the model" not in (await world.ask("/status"))[0]


@pytest.mark.parametrize("first", ["answered", "stopped"])
async def test_work_after_a_wait_that_has_ended_is_not_taken_for_waiting(world, first):
    await world.start(ONCE, TOOLS)
    await waiting(world, "one", "two", "three")
    await world.ask("/stop")
    hangs = Reply(pieces=[asyncio.Event()])
    world.model.replies(*(["Done."] if first == "answered" else [Reply(calls=ECHO), hangs]), hangs)
    asks = len(world.model.asks)
    world.clock.skip(60)
    await until(lambda: len(world.model.asks) == asks + 2)
    if first == "stopped":
        await world.say("/stop")
    await until(lambda: world.model.asks[-1].last_user.endswith("three"))
    assert await health(world) == (200, "ok")
