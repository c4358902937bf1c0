"""What real models and servers do, as a chat sees it."""

import asyncio
import json

import pytest

from tests.fakes.model import NAME, Reply
from tests.gateway.chatting import ECHO, TOOLS, blocking
from tests.gateway.world import OWNER

SAVE = [("memory", {"action": "save", "text": "likes quince"})]
RESPONSES = {"model": {"protocol": "responses"}}


async def outcomes(world):
    return [row["outcome"] for row in await world.query("SELECT outcome FROM turns ORDER BY at")]


@pytest.mark.parametrize("word", ["NO_REPLY", "[SILENT]", "\n**NO_REPLY**.\n"])
async def test_a_silence_word_sends_nothing_and_is_recorded(each, word):
    await each.start()
    each.model.replies(Reply(pieces=list(word), gap=0.01), "NO_REPLY is what I say for silence.")
    await each.say("no need to answer")
    assert await each.ask("what was that?") == ["NO_REPLY is what I say for silence."]
    assert all("is what" in shown or shown.startswith("NO_REPLY ") for shown in each.chat().shown)
    assert await outcomes(each) == ["silent", "answered"]


async def test_a_program_gets_the_silence_word_as_it_is(world):
    world.configure()
    world.model.replies("NO_REPLY")
    assert (await world.sluice("chat", "-q", "hello"))[:2] == (0, "NO_REPLY\n")


@pytest.mark.parametrize("commentary", [True, False])
async def test_nothing_need_follow_an_answer_beside_a_saved_note(world, commentary):
    await world.start(platform={"commentary": commentary, "progress": "off"})
    world.model.replies(Reply("Quince it is.", SAVE), "")
    assert await world.ask("I like quince") == ["Quince it is."]
    assert (await outcomes(world), len(world.model.asks)) == (["answered"], 2)


@pytest.mark.parametrize(
    "first",
    [
        Reply("", SAVE),
        Reply("Let me look.", [("memory", {"action": "search", "text": "quince"})]),
        Reply("Forgotten.", [("memory", {"action": "forget", "text": "9"})]),
        Reply("Noted, and let me look.", [*SAVE, *ECHO]),
    ],
    ids=["no text", "a search", "a failure", "another tool"],
)
async def test_any_other_empty_response_is_asked_for_again(world, first):
    await world.start(files=TOOLS)
    world.model.replies(first, "", "Here.")
    assert (await world.ask("hello"))[-1] == "Here."


async def test_reasoning_on_responses_outlives_a_restart(world):
    await world.start(RESPONSES, TOOLS)
    world.model.replies(Reply("Looking.", ECHO, reasoning="a"), Reply("Done.", reasoning="b"))
    await world.ask("hello")
    await world.restart()
    await world.ask("again")
    assert json.dumps(world.model.asks[-1].body["input"]).count("encrypted_content") == 2


@pytest.mark.parametrize("commentary", [True, False])
async def test_a_messages_phase_decides_its_surface(world, commentary):
    config, files = blocking("BIRD", surfaces=["final"], stream="sentence")
    await world.start(config | RESPONSES, files, {"commentary": commentary})
    world.model.replies(Reply("It is a BIRD.", commentary=["Is it a BIRD?"]))
    assert await world.ask("hello") == ["Is it a BIRD?"] * commentary + ["No."]


async def test_commentary_is_delivered_while_its_response_goes_on(world):
    await world.start(RESPONSES)
    go = asyncio.Event()
    world.model.replies(Reply(pieces=[go, "Noon."], commentary=["Let me see."]))
    await world.say("hello")
    await world.sees("Let me see.")
    go.set()
    await world.settled()
    assert world.chat(OWNER).texts == ["Let me see.", "Noon."]


async def test_a_written_call_is_hidden_even_from_a_model_without_tools(world):
    await world.start({"agent": {"toolsets": []}})
    world.model.replies('<tool_call>{"name": "search", "arguments": {}}</tool_call>', "I can't.")
    assert await world.ask("look it up") == ["I can't."]


async def test_model_refuses_a_name_that_the_server_refuses(world):
    await world.start()
    replies = {NAME: Reply("ok"), "alias": Reply("ok"), "busy": Reply(status=503)}
    world.model.script = lambda ask: replies.get(ask.body["model"], Reply("Unknown.", status=404))
    [refusal] = await world.ask("/model fake-modle")
    assert f"lists {NAME}" in refusal and "Unknown." in refusal
    assert await world.ask("hello") == ["ok"]
    assert "now uses alias. That name is not in" in (await world.ask("/model alias"))[0]
    assert "now uses busy. The name is not checked" in (await world.ask("/model busy"))[0]
