"""A platform that can neither edit nor delete gets every answer whole and once."""

import asyncio

import pytest

from adapters.base import Abilities
from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.fakes.pigeon import ANN, ROOM
from tests.gateway.chatting import ECHO, TOOLS, blocking


@pytest.fixture
def world(pigeon_world):
    return pigeon_world


async def start(world, config=None, files=TOOLS, **section):
    await world.start(config, files, {"allowed_users": [ANN]} | section)


def slowly(*pieces, **how):
    """A reply whose pieces come far enough apart to be previewed on another platform."""
    return Reply(pieces=list(pieces), gap=0.05, **how)


@pytest.mark.parametrize("chat", [None, ROOM])
async def test_a_streamed_answer_is_one_message_with_no_preview(world, chat):
    await start(world)
    world.model.replies(slowly("First words, ", "then the rest."))
    assert await world.ask("hello", ANN, chat=chat) == ["First words, then the rest."]


async def test_a_long_answer_is_split_with_nothing_lost(world):
    await start(world)
    pieces = [f"{number}:" + "x" * 150 for number in range(4)]
    world.model.replies(slowly(*pieces))
    assert "".join(await world.ask("hello", ANN)) == "".join(pieces)


async def test_a_broken_stream_leaves_no_false_start(world):
    await start(world)
    world.model.replies(slowly("A false ", "start ", broken="eof"), "The answer.")
    assert await world.ask("hello", ANN) == ["The answer."]


async def test_a_sentence_gate_shows_nothing_that_it_might_have_to_take_back(world):
    await start(world, *blocking("BLUEBIRD", stream="sentence"))
    world.model.replies(slowly("One sentence. ", "It is ", "BLUEBIRD. Bye."))
    assert await world.ask("hello", ANN) == ["No."]


async def test_a_turn_has_one_line_of_progress_between_its_texts(world):
    await start(world)
    go = asyncio.Event()
    again = Reply(pieces=[go, "Once more."], calls=ECHO)
    world.model.replies(slowly("Let me ", "look.", calls=ECHO), again, "Done.")
    await world.say("go", ANN)
    await world.sees("echo", ANN)
    go.set()
    await world.settled()
    assert world.chat(ANN).texts == ["Let me look.", "🔧 `echo`", "Once more.", "Done."]


@pytest.mark.parametrize("answer", ["!approve", "!deny", "!stop"])
async def test_an_approval_is_asked_once_and_answered_by_typing(world, answer):
    await start(world, progress="off")
    world.model.replies(Reply(calls=[("risky", {})]), "Done.")
    await world.say("go", ANN)
    await world.sees("Answer !approve or !deny.", ANN)
    await world.say(answer, ANN)
    await until(lambda: len(world.chat(ANN).texts) > 1)
    await world.settled()
    _, *rest = world.chat(ANN).texts
    expected = {"!approve": ["Approved.", "Done."], "!deny": ["Denied.", "Done."]}
    assert rest == expected.get(answer, ["Stopped."])


@pytest.mark.parametrize("ability", ["edits", "deletes"])
def test_previews_cannot_be_promised_without_both_editing_and_deleting(ability):
    with pytest.raises(ValueError, match="previews need"):
        Abilities(live="edit", **{ability: True})
