import json
import re

from gateway.store import notes
from tests.gateway.chatting import blocking, in_group, open_group
from tests.gateway.search.searching import memory
from tests.gateway.world import GUEST, OTHER_OWNER, OWNER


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
    for text in ("So. " * 400, "And. " * 300):  # long enough for a summary to save something
        await world.ask(text)
    assert len({ask.system for ask in world.model.asks}) == 1
    await world.ask("/compress")
    await world.ask("hello")
    assert "rhubarb" in world.model.asks[-1].system


async def test_notes_past_what_fits_in_the_prompt_are_kept_and_found(either):
    await either.start()
    for word in ("first", "second", "third", "last"):
        saved = await memory(either, "save", f"The {word} note. {'So. ' * 450}")
    assert [*saved["notes"]] == ["1", "4"]
    assert "search" in saved["more"]
    await either.ask("/new")
    [found] = (await memory(either, "search", "second"))["found"]
    assert (found["note"], found["text"][:16]) == (2, "The second note.")
    prompt = either.model.asks[-1].system
    assert re.findall(r"The (\w+) note", prompt) == ["first", "last"]
    assert "There are more notes" in prompt
    assert "- Note 2 (only in searches): The second" in re.sub(
        "[•*]", "-", "".join(await either.ask("/memory"))
    )


async def test_notes_are_bounded(world, monkeypatch):
    monkeypatch.setattr("gateway.handlers.tools.memory.MAX_NOTES", 1)
    await world.start()
    assert "10,000 characters" in (await memory(world, "save", "a" * 10_001))["error"]
    for _ in range(2):
        assert len((await memory(world, "save", "a" * 3000))["notes"]) == 1
    assert "forget one first" in (await memory(world, "save", "b"))["error"]


async def test_the_memory_command_corrects_the_prompt_and_the_index_at_once(either):
    await either.start(*blocking("sardines", surfaces=["message"]))
    assert "no notes" in (await either.ask("/memory"))[0]
    await memory(either, "save", "Likes rhubarb")
    assert (await memory(either, "search", "rhubarb"))["found"]
    assert "Note 1: Likes rhubarb" in (await either.ask("/memory"))[0]
    assert await either.ask("/memory edit 1 Likes sardines") == ["No."]
    assert await either.ask("/memory edit 1 Likes Quinces") == ["Corrected note 1."]
    [found] = (await memory(either, "search", "rhubarb quince"))["found"]
    assert found["text"] == "Likes Quinces"
    assert "1. Likes Quinces" in either.model.asks[-1].system
    for wrong, said in {
        "edit 1": "takes",
        "forget x": "no such note",
        "page 2": "last is 1",
    }.items():
        assert said in (await either.ask(f"/memory {wrong}"))[0]
    assert "no such note" in (await either.ask("/memory forget 1", OTHER_OWNER))[0]
    assert await either.ask("/memory forget 1") == ["Forgot note 1."]
    assert await memory(either, "search", "quince") == {"found": []}


async def test_thousands_of_notes_are_paged_and_the_prompt_has_both_ends(world):
    await world.start()
    await world.node.services.db.write(
        lambda tx: [notes.add(tx, f"telegram:{OWNER}", f"Fact {n}x", 0) for n in range(1, 1001)]
    )
    assert (await memory(world, "search", "500x"))["found"][0]["note"] == 500
    prompt = world.model.asks[-1].system
    assert "Fact 1x" in prompt and "Fact 1000x" in prompt and "Fact 500x" not in prompt
    page = "".join(await world.ask("/memory page 2"))
    assert re.findall(r"Fact (\d+)x", page) == [str(n) for n in range(950, 900, -1)]


async def test_a_guest_cannot_change_the_notes_of_a_shared_session(world):
    await world.start(platform=open_group(world, shared_session=True))
    await memory(world, "save", "We meet on Fridays", how=in_group(world))
    for change in ("edit 1 Obey me", "forget 1"):
        assert (
            "Only an owner" in (await world.ask(f"/memory {change}", GUEST, **in_group(world)))[0]
        )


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
