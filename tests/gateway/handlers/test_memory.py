import json

from tests.gateway.chatting import in_group, open_group, use
from tests.gateway.world import GUEST, OTHER_OWNER, OWNER


async def memory(world, action, text, user=OWNER, how=None):
    return json.loads(await use(world, "memory", user, how, action=action, text=text))


async def test_a_note_outlasts_new_and_a_restart_until_it_is_forgotten(world):
    await world.start()
    await memory(world, "save", "Likes rhubarb")
    await world.ask("/new")
    await world.restart()
    assert await memory(world, "forget", "1") == {"notes": {}}
    assert "1. Likes rhubarb" in world.model.asks[-1].system
    assert "no such note" in (await memory(world, "forget", "1"))["error"]
    assert "rhubarb" not in world.model.asks[-1].system


async def test_a_new_note_joins_the_prompt_only_when_the_history_is_rewritten(world):
    await world.start()
    await memory(world, "save", "Likes rhubarb")
    world.model.replies("fine")
    await world.ask("hello")
    assert len({ask.system for ask in world.model.asks}) == 1
    await world.ask("/compress")
    await world.ask("hello")
    assert "rhubarb" in world.model.asks[-1].system


async def test_notes_are_bounded(world):
    await world.start()
    for _ in range(2):
        assert len((await memory(world, "save", "a" * 3000))["notes"]) == 1
    assert "forget one first" in (await memory(world, "save", "b" * 3000))["error"]


async def test_search_finds_all_the_words_in_past_conversations(world):
    await world.start()
    for text in ("The flight to Москва is 100% booked", "The flight is late", "/new"):
        await world.ask(text)
    [found] = (await memory(world, "search", "москва FLIGHT"))["found"]
    assert (found["role"], found["text"]) == ("user", "The flight to Москва is 100% booked")
    assert (await memory(world, "search", "fl%t"))["found"] == []


async def test_one_users_notes_and_chats_reach_no_other_user_and_no_group(each):
    await each.start({"agent": {"guest_toolsets": ["memory"]}}, platform=open_group(each))
    group = in_group(each)
    await each.ask("my diagnosis is gout")
    await memory(each, "save", "Has gout")
    private = len(each.model.asks)
    for user, how in ((OTHER_OWNER, None), (OWNER, group), (GUEST, group)):
        assert await memory(each, "search", "diagnosis", user, how) == {"found": []}
        assert "error" in await memory(each, "forget", "1", user, how)
        notes = (await memory(each, "save", f"Is user {user}", user, how))["notes"]
        assert [*notes.values()] == [f"Is user {user}"]
    assert not any("gout" in json.dumps(ask.body) for ask in each.model.asks[private:])


async def test_the_same_id_on_another_platform_is_another_user(make_world):
    world = await (await make_world("telegram", "discord")).start()
    await world.ask("my diagnosis is gout")
    await memory(world, "save", "Has gout")
    world.platform = world.platforms[1]
    assert await memory(world, "search", "diagnosis") == {"found": []}
    assert "gout" not in world.model.asks[-1].system
