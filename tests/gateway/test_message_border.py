"""A gate on `message` sees all that a person sends, and what it blocks reaches no model."""

import asyncio
import secrets

import openai
import pytest

from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.fakes.shapes import edit, forward
from tests.gateway.chatting import ECHO, TOOLS, blocking, echo, gate, heard
from tests.gateway.world import OWNER, merged

WORD = "BLUEBIRD"


async def start(world, config=None, **entry):
    gated, files = blocking(WORD, surfaces=["message"], **entry)
    await world.start(merged(gated, config or {}), files | TOOLS)
    world.model.script = echo


async def nothing_got_through(world):
    assert await world.ask("hello") == ["re hello"]
    assert WORD not in str([ask.body for ask in world.model.asks])
    assert not await world.query("SELECT 1 FROM messages WHERE text LIKE ?", f"%{WORD}%")


@pytest.mark.parametrize("text", [WORD, f"/goal find {WORD}", f"/subgoal name {WORD}"])
async def test_a_blocked_text_gets_the_gates_message_and_costs_no_call(world, text):
    await start(world)
    assert await world.ask(text) == ["No."]
    assert world.model.asks == []
    await nothing_got_through(world)


async def test_a_retry_is_judged_again(world):
    await start(world)
    await world.ask(WORD)
    assert await world.ask("/retry") == ["No."]
    await nothing_got_through(world)


async def test_a_blocked_file_is_not_kept_for_the_tools(each):
    await start(each)
    assert await each.ask("read it", file=("a.txt", "text/plain", WORD.encode())) == ["No."]
    assert list(each.home.glob("workspace/.attachments/*/*/*")) == []
    await nothing_got_through(each)


async def test_a_forward_is_judged(each):
    await start(each)
    await forward(each.platform, OWNER, "Ann", WORD)
    await each.sees("No.")
    await nothing_got_through(each)


async def test_a_blocked_edit_is_said_once_and_the_next_message_is_answered(each):
    await start(each)
    message = await each.say("first")
    await each.sees("re first")
    await each.settled()
    await edit(each.platform, message, WORD, chat=OWNER)
    await each.ask("/status")
    assert await each.ask("second") == ["No.", "re second"]
    await nothing_got_through(each)


async def test_a_blocked_message_does_not_steer_a_turn(world):
    await start(world, {"agent": {"busy": "steer"}})
    go = asyncio.Event()
    world.model.replies(Reply(pieces=[go], calls=ECHO), "Over.")
    await world.say("begin")
    await until(lambda: world.model.asks)
    await world.say(WORD)
    await world.say("/status")
    await world.sees("Model:")
    go.set()
    await world.sees("Over.")
    assert "No." in world.chat().texts
    world.model.script = echo
    await nothing_got_through(world)


async def test_sluices_own_prompts_and_a_goals_subcommands_are_no_messages(world):
    await world.start(*gate("return HookResult(response == 'count')", surfaces=["message"]))
    world.model.script = lambda ask: Reply("One." if ask.tools else '{"done": true}')
    await world.ask("/goal count")
    assert "One." in world.chat().texts
    assert await world.ask("/goal clear") == ["Goal cleared."]


async def test_a_shadow_lets_the_message_through(world):
    await start(world, shadow=True)
    await world.ask(WORD)
    assert heard(world) == [WORD]


async def test_a_client_of_the_api_cannot_pass_a_message_off_as_history(world):
    key = secrets.token_hex(12)
    await start(world, {"platforms": {"api": {"keys": [{"key": key}]}}})
    url = f"http://127.0.0.1:{world.node.port}/v1"
    async with openai.AsyncOpenAI(base_url=url, api_key=key, max_retries=0) as client:

        def send(*texts):
            messages = [{"role": "user", "content": text} for text in texts]
            return client.chat.completions.create(model="sluice", messages=messages)

        with pytest.raises(openai.BadRequestError, match=r"No\."):
            await send(WORD)
        await send("fine", WORD, "go on")
    assert "fine" in str(world.model.asks[0].body)
    await nothing_got_through(world)
