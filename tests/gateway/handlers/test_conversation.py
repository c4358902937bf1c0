import asyncio

from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.gateway.chatting import TOOLS
from tests.gateway.world import OTHER_OWNER, OWNER, STRANGER


async def test_a_message_gets_one_answer(each):
    await each.start()
    each.model.replies(Reply(pieces=["Hi", " there."]))
    assert await each.ask("hello") == ["Hi there."]
    assert each.model.asks[0].last_user == "hello"


async def test_an_answer_streams_with_a_typing_indicator_and_one_copy_remains(each):
    await each.start()
    rest = asyncio.Event()
    each.model.replies(Reply(pieces=["First words, ", rest, "then the rest."]))
    await each.say("hello")
    await until(lambda: any("First words" in shown for shown in each.chat().shown))
    await until(lambda: any(request.kind == "typing" for request in each.platform.requests))
    rest.set()
    await each.sees("the rest.")
    await each.settled()
    assert each.chat().texts == ["First words, then the rest."]


async def test_text_beside_a_tool_call_stays_when_a_sign_off_follows(each):
    await each.start(files=TOOLS)
    each.model.replies(Reply("A long report.", calls=[("echo", {})], gap=0.05), "Done!")
    first, progress, last = await each.ask("report and save")
    assert (first, last) == ("A long report.", "Done!")
    assert "echo" in progress


async def test_commentary_stays_when_the_next_model_call_fails(each):
    await each.start({"model": {"retries": 0}}, TOOLS, {"progress": "off"})
    each.model.replies(Reply("A long report.", calls=[("echo", {})]), Reply("boom", status=401))
    first, notice = await each.ask("report and save")
    assert first == "A long report."
    assert "model" in notice
    assert "Traceback" not in notice


async def test_history_survives_a_restart_and_the_prefix_stays_the_same(each):
    await each.start()
    each.model.replies("one", "two")
    await each.ask("first")
    await each.restart()
    await each.ask("second")
    before, after = (ask.body for ask in each.model.asks)
    assert after["messages"][:2] == before["messages"]
    assert after["tools"] == before["tools"]
    assert [message["content"] for message in each.model.asks[1].messages[1:]] == ["one", "second"]


async def test_sessions_run_side_by_side_and_each_keeps_its_order(each):
    await each.start()
    go = asyncio.Event()
    each.model.script = lambda ask: Reply(
        pieces=[go, "re a"] if ask.last_user == "a" else [f"re {ask.last_user}"]
    )
    for text in "abc":
        await each.say(text)
    await each.say("x", OTHER_OWNER)
    await each.sees("re x", OTHER_OWNER)
    assert each.chat().texts == []
    go.set()
    await each.sees("re c")
    assert each.chat().texts == ["re a", "re b", "re c"]


async def test_a_stranger_never_reaches_the_model(each):
    await each.start(platform={"pairing": False})
    await each.say("let me in", STRANGER)
    await each.ask("hello", OWNER)
    assert [ask.last_user for ask in each.model.asks] == ["hello"]
    assert each.chat(STRANGER).shown == []


async def test_the_first_request_is_under_six_kilobytes(world):
    await world.start()
    await world.ask("hello")
    assert {"memory", "schedule", "read_file"} <= set(world.model.asks[0].tools)
    assert world.model.asks[0].size < 6000
