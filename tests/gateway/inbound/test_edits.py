"""An edit corrects a message that waits, or else reaches the model with the next turn."""

import asyncio

import pytest

from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.fakes.shapes import edit
from tests.gateway.chatting import ends, heard, in_group, mid_answer, plugin, requests
from tests.gateway.world import OWNER, STRANGER

CORRECTION = "[Edited an earlier message, which said]\n> for two\n\n[Edited version]\n\nfor six"


async def say_and_settle(world, text, **how):
    chat = world.chat(how.get("chat", OWNER))
    answers = chat.text.count("ready")
    message = await world.say(text, **how)
    await world.sees("ready", how.get("chat", OWNER), answers + 1)
    await world.settled()
    return message


async def edited(world, message, text, chat=OWNER, **how):
    """Edit, and wait until the gateway has it: a later command in the chat has been answered."""
    await edit(world.platform, message, text, chat=chat, **how)
    answers = world.chat(chat).text.count("Model:")
    await world.say("/status", chat=chat)
    await world.sees("Model:", chat, answers + 1)


async def test_a_message_that_waits_is_corrected_in_place(each):
    await each.start()
    go = await mid_answer(each)
    await edited(each, await each.say("for two"), "for six")
    await ends(each, go)
    await each.ask("thanks")
    assert heard(each) == ["hello", "for six", "thanks"]


async def test_an_edit_goes_with_the_next_turn_once_and_outlives_a_restart(either):
    await either.start()
    message = await say_and_settle(either, "for two")
    await edited(either, message, "for five")
    await edited(either, message, "for six")
    await either.restart()
    await either.ask("how many?")
    await either.ask("thanks")
    assert heard(either) == ["for two", f"{CORRECTION}\n\nhow many?", "thanks"]
    assert await either.query("SELECT * FROM edits") == []


async def test_an_edit_of_the_running_turns_message_is_not_lost(each):
    await each.start()
    go = asyncio.Event()
    each.model.script = lambda _: Reply(pieces=[go, "ready"])
    message = await each.say("for two")
    await until(lambda: each.model.asks)
    await edited(each, message, "for six")
    await ends(each, go)
    await each.ask("how many?")
    assert heard(each) == ["for two", f"{CORRECTION}\n\nhow many?"]


async def test_retry_answers_the_edited_message_and_repeats_a_correction(each):
    await each.start()
    message = await say_and_settle(each, "for one")
    await edited(each, message, "for two")
    await each.ask("/retry")
    await edited(each, message, "for six")
    await each.ask("how many?")
    await each.ask("/retry")
    assert heard(each) == ["for one", "for two", *[f"{CORRECTION}\n\nhow many?"] * 2]


async def test_an_edit_never_runs_a_command(each):
    await each.start()
    message = await say_and_settle(each, "hello")
    command = await each.say("/usage")
    await edited(each, command, "/new")
    await edited(each, message, "/undo")
    await each.ask("and?")
    assert each.model.asks[-1].messages[0]["content"] == "hello"
    assert "/undo" in heard(each)[-1] and "/new" not in heard(each)[-1]


async def test_discords_history_runs_no_command_that_was_edited_in(make_world):
    world = await (await make_world("discord")).start()
    await world.ask("hello")
    await world.stop()
    await world.say("/new", edited_timestamp="2026-01-01T00:00:00+00:00")
    await world.start()
    await world.ask("and?")
    assert world.model.asks[-1].messages[0]["content"] == "hello"


async def test_an_edit_that_changes_nothing_is_not_told(each):
    await each.start()
    await edited(each, await say_and_settle(each, "for two"), "for two")
    await each.ask("thanks")
    assert heard(each)[-1] == "thanks"


async def test_discord_unfurling_a_link_is_no_edit(make_world):
    world = await (await make_world("discord")).start()
    message = await say_and_settle(world, "https://example.org")
    unfurled = {"embeds": [{"title": "Example"}], "edited_timestamp": None}
    await edited(world, message, "https://example.org", **unfurled)
    assert await world.query("SELECT * FROM edits") == []


@pytest.mark.parametrize("command", ["/new", "/undo"])
@pytest.mark.parametrize("edited_first", [False, True])
async def test_an_edit_does_not_bring_back_what_was_forgotten(world, command, edited_first):
    await world.start()
    message = await say_and_settle(world, "for two")
    if edited_first:
        await edited(world, message, "for six")
    await world.ask(command)
    if not edited_first:
        await edited(world, message, "for six")
    await world.ask("hello")
    assert heard(world)[-1] == "hello"


async def test_adding_a_forgotten_mention_calls_the_bot_once(each):
    await each.start()
    group = each.platform.group
    message = await each.say("for two", chat=group)
    await edited(each, message, "for three", group)
    assert each.model.asks == []
    await edited(each, message, "for three", group, mention=True)
    await each.sees("ready", group)
    await edited(each, message, "for six", group)
    await each.ask("how many?", **in_group(each))
    first, second = heard(each)
    assert first == "[User101] for three"
    assert second.endswith("[User101] for six\n\n[User101] how many?")


async def test_an_edit_follows_its_message_into_the_thread_that_it_opened(make_world):
    world = await (await make_world("discord")).start(platform={"auto_thread": True})
    group = world.platform.group
    message = await say_and_settle(world, "for two", **in_group(world))
    await edited(world, message, "for six", group, mention=True)
    await world.ask("how many?", chat=group, thread=message)
    assert "for six" in heard(world)[-1]


async def test_one_part_of_a_split_text_is_corrected_and_the_other_kept(world):
    world.configure()
    await world.say("a" * 4000)
    await edit(world.platform, await world.say("for two"), "for six", chat=OWNER)
    await world.start()
    await world.sees("ready")
    assert heard(world) == ["a" * 4000 + "\nfor six"]


async def test_an_edit_passes_plugins_as_any_message_does(world):
    source = """
def register(ctx):
    ctx.register_hook("pre_llm_call", lambda user_message: {"context": f"{len(user_message)}"})
"""
    await world.start(*plugin(source))
    await edited(world, await say_and_settle(world, "for two"), "for six")
    await world.ask("ok")
    assert f"{CORRECTION}\n\n{len(CORRECTION)}" in heard(world)[-1]


async def test_a_strangers_edit_and_one_that_is_too_long_are_not_kept(each):
    await each.start({"limits": {"message_chars": 10}})
    await edit(each.platform, await each.say("hi", STRANGER), "let me in", chat=STRANGER)
    await edited(each, await say_and_settle(each, "for two"), "for twenty-two")
    assert "too long" in each.chat().text
    assert await each.query("SELECT * FROM edits") == []


async def test_telegram_is_asked_for_edits_and_channel_posts(world):
    await world.start()
    wanted = requests(world, "getUpdates")[0].params["allowed_updates"]
    assert {"edited_message", "channel_post", "edited_channel_post"} <= set(wanted)
