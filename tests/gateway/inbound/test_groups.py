"""Groups, topics and threads, and what a platform or a chat may set for itself."""

from pathlib import Path

import pytest
import yaml

from tests.adapters.bots import on
from tests.fakes.chat import Fault, until
from tests.fakes.model import NAME
from tests.gateway.chatting import blocking, heard, requests
from tests.gateway.world import GUEST, OTHER_OWNER, OWNER


def threads(world):
    return [it.thread for it in world.chat(world.platform.group).messages.values()]


async def test_in_a_group_the_bot_answers_a_mention_or_a_reply_and_nothing_else(each):
    await each.start()
    group = each.platform.group
    await each.say("just talking about sluice_test_bot", chat=group)
    await each.ask("a question", chat=group, mention=True)
    await each.ask("and more?", chat=group, reply_to=next(iter(each.chat(group).messages)))
    first, second = heard(each)
    assert first == "[User101] a question"
    assert second.endswith("> ready\n\n[User101] and more?")


async def test_the_model_learns_whose_words_were_quoted(each):
    await each.start()
    group = each.platform.group
    claim = await each.say("The moon is cheese.", GUEST, chat=group)
    await each.ask("true?", chat=group, mention=True, reply_to=claim)
    assert heard(each) == ["[In reply to User201]\n> The moon is cheese.\n\n[User101] true?"]


async def test_a_free_chat_needs_no_mention_but_ignores_bots_and_their_commands(each):
    group = each.platform.group
    await each.start(platform={"free_chats": [group], "allowed_chats": [group]})
    bot = {"id": "9", "is_bot": True, "bot": True, "first_name": "Bot", "username": "other"}
    await each.say("beep", GUEST, chat=group, **{"from": bot, "author": bot})
    await each.say("/weather today", GUEST, chat=group)
    if each.platform.name == "telegram":
        await each.say("/help@other_bot", GUEST, chat=group)
    assert await each.ask("hello", GUEST, chat=group) == ["ready"]
    assert heard(each) == ["[User201] hello"]


async def test_each_thread_and_each_sender_has_a_session_and_answers_stay_in_it(each):
    await each.start()
    for user, thread in [(OWNER, None), (OWNER, 7), (OWNER, 8), (OTHER_OWNER, 7), (OWNER, 7)]:
        await each.ask("hi", user, chat=each.platform.group, thread=thread, mention=True)
    assert [len(ask.messages) for ask in each.model.asks] == [1, 1, 1, 1, 3]
    assert threads(each) == [None, 7, 8, 7, 7]


async def test_every_chunk_of_a_long_answer_stays_in_its_thread(each):
    await each.start()
    each.model.replies("word " * 2000)
    await each.ask("hi", chat=each.platform.group, thread=7, mention=True)
    assert len(threads(each)) > 2
    assert set(threads(each)) == {7}


async def test_the_general_topic_is_answered_without_a_thread_id(world):
    await world.start()
    await world.ask("hi", chat=world.platform.group, mention=True, message_thread_id=1)
    assert threads(world) == [None]


async def test_a_shared_session_has_one_history_and_each_senders_own_tools(each):
    group = each.platform.group
    await each.start(
        platform={"allowed_chats": [group], "chats": {group: {"shared_session": True}}}
    )
    await each.ask("mine", chat=group, mention=True)
    await each.ask("and mine", GUEST, chat=group, mention=True)
    owners, guests = each.model.asks
    assert guests.messages[0]["content"] == "[User101] mine"
    assert (bool(owners.tools), guests.tools) == (True, [])


async def test_auto_thread_opens_a_thread_in_which_the_talk_goes_on(make_world):
    world = await (await make_world("discord")).start(platform={"auto_thread": True})
    group = world.platform.group
    await world.say("not allowed", GUEST, chat=group, mention=True)
    await world.ask("plan a trip", chat=group, mention=True)
    [(thread, about)] = world.platform.threads.items()
    await world.ask("by train", chat=group, thread=thread)
    assert about["name"] == "plan a trip"
    assert threads(world) == [thread, thread]
    assert len(world.model.asks[-1].messages) == 3


async def test_auto_thread_answers_in_the_channel_without_the_permission(make_world):
    world = await (await make_world("discord")).start(platform={"auto_thread": True})
    world.platform.fault = on("thread", Fault(403, "Missing Permissions"))
    assert await world.ask("hello", chat=world.platform.group, mention=True) == ["ready"]
    assert threads(world) == [None]


async def test_a_restart_does_not_read_others_talk_again(make_world):
    world = await (await make_world("discord")).start()
    group = world.platform.group
    await world.ask("hello", chat=group, mention=True)
    await world.stop()
    chatter = [await world.say("chatter", GUEST, chat=group) for _ in range(150)]
    await world.start()
    await until(lambda: len(requests(world, "history")) == 2)
    await world.restart()
    await until(lambda: len(requests(world, "history")) >= 3)
    assert int(requests(world, "history")[2].params["after"]) in chatter[90:]
    assert len(world.model.asks) == 1


async def test_commands_are_in_the_menu(each):
    await each.start()
    assert {"help", "new", "stop", "status", "goal"} <= set(
        await until(lambda: each.platform.commands)
    )


@pytest.mark.parametrize("in_group", [False, True])
async def test_a_slash_command_is_acknowledged_and_its_answer_replaces_thinking(
    make_world, in_group
):
    world = await (await make_world("discord")).start()
    chat = world.platform.group if in_group else OWNER
    await world.platform.slash(OWNER, "model", "other-model", chat=chat)
    await world.sees("other-model", chat)
    await world.settled()
    assert len(world.chat(chat).texts) == 1
    assert world.platform.unanswered == set()


async def test_a_chats_settings_go_over_its_platforms_and_those_over_the_general_ones(each):
    group = each.platform.group
    own = {"system_prompt": "For this chat.", "model": "small-model", "toolsets": ["memory"]}
    await each.start(
        {"agent": {"system_prompt": "For all."}},
        platform={"system_prompt": "For this platform.", "chats": {group: own}},
    )
    await each.ask("hi")
    await each.ask("hi", chat=group, thread=7, mention=True)
    private, in_group = each.model.asks
    assert (private.system.splitlines()[0], private.body["model"]) == ("For this platform.", NAME)
    assert in_group.system.startswith("For this chat.")
    assert (in_group.body["model"], "read_file" in private.tools) == ("small-model", True)
    assert "memory" in in_group.tools
    assert "read_file" not in in_group.tools


@pytest.mark.parametrize(
    ("hooks", "answer"), [(["guard"], "No."), ([], "ready"), (["gaurd"], "No.")]
)
async def test_a_chat_selects_its_hooks_and_a_misspelt_name_switches_none_off(each, hooks, answer):
    group = each.platform.group
    await each.start(*blocking("ready"), {"chats": {group: {"hooks": hooks}}})
    assert await each.ask("hi", chat=group, mention=True) == [answer]
    assert await each.ask("hi") == ["No."]
    assert ("gaurd" in (await each.ask("/status"))[0]) == ("gaurd" in hooks)


async def test_the_config_in_the_docs_works(world):
    page = (Path(__file__).parents[3] / "docs/chats.md").read_text()
    await world.start(yaml.safe_load(page.split("```yaml")[1].split("```")[0]))
    await world.ask("hi", chat=world.platform.group, mention=True)
    assert world.model.asks[0].system.startswith("You help the kitchen team.")
