"""Every message enters by one way, and every segment leaves by one."""

import asyncio

import pytest

from gateway.handlers.table import HANDLERS, handler_type
from gateway.store.work import KINDS
from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.gateway.chatting import ECHO, TOOLS, mid_answer, plugin
from tests.postgres import fresh


def logging_plugin(body, **entry):
    source = f"from pathlib import Path\nLOG = Path(__file__).with_name('log')\n{body}"
    config, files = plugin(source, **entry)
    return config, files | {"plugins/pets/log": ""}


def logged(world):
    return (world.home / "plugins/pets/log").read_text().splitlines()


SHOUTS = """
def shout(response_text):
    with LOG.open("a") as log:
        print(response_text, file=log)
    return response_text.upper()

def register(ctx):
    ctx.register_hook("transform_llm_output", shout)
"""
LISTENS = """
def listen(user_message):
    with LOG.open("a") as log:
        print(user_message, file=log)
    return {"context": f"(heard {user_message})"}

def register(ctx):
    ctx.register_hook("pre_llm_call", listen)
"""


def test_each_kind_of_work_has_a_handler():
    assert HANDLERS.keys() == set(KINDS.values())
    assert len(set(map(handler_type, HANDLERS))) == len(HANDLERS)


@pytest.mark.parametrize("how", ["/stop", "never mind"])
async def test_a_transform_corrects_an_answer_that_was_cut_short(each, how):
    config, files = logging_plugin(SHOUTS, stream="ahead")
    await each.start(config | {"agent": {"busy": "interrupt"}}, files)
    await mid_answer(each)
    await each.ask(how)
    assert each.chat().texts[0].startswith("FIRST WORDS")
    await each.ask("and now?")
    assert each.model.asks[-1].messages[1]["content"].startswith("FIRST WORDS")


async def test_a_passive_hook_sees_an_answer_that_was_stopped(world):
    await world.start(*logging_plugin(SHOUTS, passive=True))
    await mid_answer(world)
    await world.ask("/stop")
    assert (await until(lambda: logged(world)))[0].startswith("First words")


async def test_a_steering_message_passes_plugins_and_is_part_of_a_retry(world):
    config, files = logging_plugin(LISTENS)
    await world.start(config | {"agent": {"busy": "steer"}}, files | TOOLS)
    go = asyncio.Event()
    world.model.replies(Reply(pieces=[go, "Looking."], calls=ECHO), "Done.")
    await world.say("book a table")
    await until(lambda: world.model.asks)
    await world.say("for six")
    while len(await world.query("SELECT 1 FROM inbox")) < 2:  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    go.set()
    await world.sees("Done.")
    assert world.model.asks[-1].last_user == "for six\n\n(heard for six)"
    await world.restart()
    for _ in range(2):
        await world.ask("/retry")
        [asked] = world.model.asks[-1].messages
        assert "book a table" in asked["content"] and "(heard for six)" in asked["content"]
    assert logged(world) == ["book a table", "for six"] * 3


async def test_a_message_that_is_stopped_before_it_is_read_passes_plugins_too(world):
    world.configure(*logging_plugin(LISTENS))
    for text in ("book a table", "/stop"):
        await world.say(text)
    await world.start()
    await world.sees("Stopped.")
    await world.ask("never mind")
    assert "(heard book a table)" in world.model.asks[-1].messages[0]["content"]
    assert logged(world) == ["book a table", "never mind"]


async def test_new_drops_a_goal_that_came_from_another_store(world):
    await world.start()
    for _ in range(3):
        await world.ask("hello")
    await world.ask("/goal --max-turns 1 Paint the fence.")
    await world.stop()
    world.storage = fresh().url
    assert (await world.sluice("migrate", "--to", world.storage))[0] == 0
    world.configure()
    await world.start()
    await world.ask("/new")
    assert "No goal is set" in (await world.ask("/goal status"))[0]
