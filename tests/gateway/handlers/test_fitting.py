"""What a chat and the store see of summaries, cuts, old images and calls that came to nothing."""

import asyncio
import json
import re

import pytest

from agent.image_window import MAX_IMAGES, USUAL_IMAGES
from gateway.store import history
from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.gateway.chatting import Cast, verdict


async def tokens(world):
    """What /usage says of the conversation, and of the day."""
    [usage] = await world.ask("/usage")
    return [int(it.replace(",", "")) for it in re.findall(r"(?:turns?,|today:) ([\d,]+)", usage)]


async def talk(world):
    await world.start()
    for text in ("old " * 900, "older " * 600, "recent"):
        await world.ask(text)


@pytest.mark.parametrize(
    ("failure", "cost"), [(Reply(status=401), 0), (Reply(""), 110), (Reply("A", cut_off=True), 110)]
)
async def test_compress_changes_nothing_if_the_summary_fails(world, failure, cost):
    await talk(world)
    world.model.replies(failure, "ok")
    [notice] = await world.ask("/compress")
    assert "could not summarise" in notice and "unchanged" in notice
    assert await tokens(world) == [330 + cost] * 2
    await world.ask("next")
    assert "old " * 899 in str(world.model.asks[-1].messages)


async def test_a_compress_that_is_stopped_is_counted(world):
    await talk(world)
    world.model.replies(Reply(pieces=[asyncio.Event()]))
    await world.say("/compress")
    await until(lambda: len(world.model.asks) == 4)
    await world.ask("/stop")
    conversation, today = await tokens(world)
    assert conversation == today > 2000


async def test_a_file_that_is_clipped_is_said_ahead_of_the_answer(each):
    await each.start({"model": {"context_tokens": 4096}})
    notice, answer = await each.ask("read", file=("a.txt", "text/plain", b"A line.\n" * 6750))
    assert re.search(r"only [\d,]+ of the 54,\d+ characters of your message", notice)
    assert answer == "ready"


async def test_the_chat_hears_that_the_judge_saw_only_a_part(world):
    await world.start(
        {"goals": {"judge": {"name": "j", "base_url": f"{world.url}/v1", "context_tokens": 2048}}}
    )
    Cast(world, agent=["Work. " * 600], judge=[verdict(done=True)])
    await world.ask("/goal write")
    assert "judge was shown only" in world.chat().text
    assert await tokens(world) == [220, 220]


async def test_the_images_of_an_older_store_are_not_all_loaded_and_then_leave_history(world):
    await world.start()
    await world.ask("first")
    [row] = await world.query("SELECT * FROM messages WHERE role = 'user'")
    del row["id"]
    photo = json.dumps({"images": ["data:image/jpeg;base64," + "A" * 200_000]})
    db = world.node.services.db
    for _ in range(40):
        await db.write(lambda tx: tx.insert("messages", **row | {"rest": photo}))
        await db.write(lambda tx: tx.insert("messages", **row | {"role": "assistant"}))

    async def loaded():
        return sum("images" in it for it in await db.read(history.live, row["session"]))

    assert await loaded() == MAX_IMAGES + 1
    assert await world.ask("next") == ["ready"]
    assert await loaded() == USUAL_IMAGES // 2
    assert str(world.model.asks[-1].body).count("no longer shown") == 35
    record = await world.query("SELECT id FROM messages WHERE original = 1 AND rest = ?", photo)
    assert len(record) == 40
