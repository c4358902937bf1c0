"""Where tasks meet notes, search, earlier conversations, links and triggers."""

from tests.fakes.model import Reply
from tests.gateway.chatting import in_group, open_group
from tests.gateway.linking import link
from tests.gateway.search.searching import memory, recall
from tests.gateway.tasks.working import command, history, is_task, start
from tests.gateway.triggers import posting
from tests.gateway.world import GUEST, OTHER_OWNER


async def test_the_chat_knows_a_note_that_a_task_has_saved(either):
    await start(either)
    await either.ask("say hello")
    saving = Reply(calls=[("memory", {"action": "save", "text": "Likes rhubarb."})])
    either.model.script = lambda ask: saving if is_task(ask) and not ask.after_tool else Reply("Ok")
    await either.ask("/background find out what I like")
    await either.ask("what do I like?")
    assert "Likes rhubarb." in either.model.asks[-1].system


async def test_a_result_that_comes_after_new_can_be_found_and_gone_back_to(either):
    model = await start(either)
    await command(either, "/background use browse then hold landlord", "has started")
    await command(either, "/new", "new conversation")
    model.release("landlord")
    await either.sees("did landlord")
    await either.settled()
    assert "landlord" not in await history(either)
    script = either.model.script
    assert "did landlord" in (await recall(either, "Who is the landlord?"))[0]
    assert await either.query("SELECT 1 FROM marks JOIN sessions ON conversation = marks.id")
    either.model.script = script
    assert "use browse then hold landlord" in (await either.ask("/resume 1"))[0]
    assert (await history(either)).count("did landlord") == 1


async def test_a_running_task_loses_the_notes_of_an_account_that_is_unlinked(world):
    await start(world)
    await link(world)
    await memory(world, "save", "The safe is behind the clock.")

    async def unlink_meanwhile(ask):
        if ask.after_tool:
            return Reply("Done.")
        await command(world, f"/link undo telegram:{OTHER_OWNER}", "no longer linked")
        return Reply(calls=[("note", {})])

    world.model.script = unlink_meanwhile
    await world.ask("/background look around", OTHER_OWNER)
    assert ["the clock" in it.system for it in world.model.asks[-2:]] == [True, False]


async def test_a_group_is_told_only_what_a_trigger_has_posted_there(world):
    group, profile = world.platform.group, open_group(world, commentary=False)
    await posting.start(world, platform=profile, to=group, toolsets=["tasks"])
    delegating = Reply("An aside.", calls=[("delegate", {"task": "look into it"})])
    world.model.replies(delegating, "The task's findings.", "The build broke.", "Ok.")
    assert await posting.posted(world, "ci", "log", chat=group) == ["The build broke."]
    await world.ask("what was that?", GUEST, **in_group(world))
    told = str(world.model.asks[-1].messages)
    assert "The build broke." in told
    assert "findings" not in told
    assert "An aside" not in told
