"""What happens when a platform says no."""

import asyncio
import itertools

import pytest

from gateway.delivery import chat_queue
from tests.adapters.bots import on
from tests.fakes.chat import Fault, until
from tests.fakes.model import Reply
from tests.gateway.chatting import ends, heard, mid_answer, requests, shows, without_drafts
from tests.gateway.world import GUEST, OTHER_OWNER, OWNER

SUPERGROUP = -1001000000002


async def test_nothing_goes_to_a_chat_during_its_wait_and_other_chats_are_served(each):
    await each.start(platform={"streaming": False})
    each.platform.fault = on("send", Fault(429, retry_after=600))
    await each.say("hello")
    await until(lambda: [it for it in requests(each, "send") if it.status == 429])
    await each.say("/usage")
    await each.say("hello", OTHER_OWNER)
    await each.sees("ready", OTHER_OWNER)
    assert [it for it in each.platform.requests if it.chat == OWNER][-1].status == 429


async def test_a_rate_limited_edit_finishes_the_same_message(each):
    go = await mid_answer(await without_drafts(each).start())
    each.platform.fault = on("edit", Fault(429, retry_after=0.2))
    await ends(each, go)
    assert each.chat().texts == ["First words, then the rest."]
    assert len(requests(each, "send")) == 1


@pytest.mark.paced
async def test_a_streamed_answer_in_several_messages_meets_no_rate_limit(each):
    await each.start()
    words = [f"word{n} " for n in range(700)]
    each.model.replies(
        Reply(pieces=["".join(words[at : at + 70]) for at in range(0, 700, 70)], gap=0.03)
    )
    assert " ".join(await each.ask("write")).split() == "".join(words).split()
    assert {it.status for it in requests(each, "send", "edit", "draft")} == {200}


async def test_a_long_outage_delays_the_answer_and_leaves_one_copy(each, monkeypatch):
    monkeypatch.setattr(chat_queue, "LONGEST_BACKOFF", 0)
    await each.start(platform={"streaming": False})
    # From the seventh try on, each is followed by a notice, which fails too.
    each.platform.fault = on("send", Fault(502), times=20)
    assert await each.ask("hello") == ["ready"]


async def test_a_message_that_alone_keeps_failing_is_given_up_with_a_notice(each, monkeypatch):
    monkeypatch.setattr(chat_queue, "LONGEST_BACKOFF", 0)
    await each.start(platform={"streaming": False})
    each.platform.fault = lambda request: Fault(500) if "cursed" in request.raw else None
    each.model.replies("cursed", "fine")
    assert await each.ask("one") == [
        chat_queue.STUCK,
        "A message could not be delivered: the platform refused it.",
    ]
    assert await each.ask("two") == ["fine"]


async def test_a_blocked_bot_drops_its_messages_and_answers_once_it_is_let_back(each):
    await each.start(platform={"streaming": False})
    each.platform.blocked.add(OWNER)
    each.model.replies("unheard", "heard")
    await each.say("hello")
    await until(lambda: requests(each, "send"))
    await each.settled()
    each.platform.blocked.clear()
    assert await each.ask("back again") == ["heard"]
    assert len(requests(each, "send")) == 2


async def test_a_goal_pauses_in_a_chat_where_the_bot_may_not_write(each):
    await each.start()
    go = asyncio.Event()
    each.model.replies(Reply(pieces=[go, "Working."]))
    each.platform.blocked.add(OWNER)
    await each.say("/goal keep going")
    await until(lambda: requests(each, "send"))
    await ends(each, go)
    each.platform.blocked.clear()
    assert "could not be reached" in (await each.ask("/goal status"))[0]


async def test_a_file_without_the_permission_for_it_gets_a_sentence(each):
    await each.start(files={"workspace/notes.txt": "notes"}, platform={"progress": "off"})
    status = 403 if each.platform.name == "discord" else 400
    each.platform.fault = on("file", Fault(status, "not enough rights to send documents"))
    each.model.replies(Reply(calls=[("send_file", {"path": "notes.txt"})]), "Sent.")
    assert sorted(await each.ask("send it")) == [
        "A file could not be delivered: the platform refused it.",
        "Sent.",
    ]


async def test_an_answer_that_may_not_go_as_a_file_goes_as_text(each):
    await each.start(platform={"file_over": 3})
    status = 403 if each.platform.name == "discord" else 400
    each.platform.fault = on("file", Fault(status, "not enough rights to send documents"))
    assert await each.ask("hello") == ["ready"]


async def test_the_answer_to_a_deleted_topic_goes_to_its_groups_general_topic(world):
    await world.start()
    group = world.platform.group
    world.platform.closed_threads.add(7)
    assert await world.ask("hello", chat=group, thread=7, mention=True) == ["ready"]
    assert [it.thread for it in world.chat(group).messages.values()] == [None]
    assert world.chat().texts == []


async def test_the_answer_to_a_deleted_discord_thread_goes_nowhere_else(make_world):
    world = await (await make_world("discord")).start()
    group = world.platform.group
    go = await mid_answer(world, chat=group, thread=7, mention=True)
    world.platform.closed_threads.add(7)
    await ends(world, go)
    assert [it.thread for it in world.chat(group).messages.values()] == [7]


async def test_a_discord_thread_that_must_wait_holds_up_no_other(make_world):
    world = await (await make_world("discord")).start()
    group = world.platform.group
    world.platform.fault = on("send", Fault(429, retry_after=600))
    await world.say("one", chat=group, thread=7, mention=True)
    await until(lambda: requests(world, "send"))
    await world.say("two", chat=group, thread=8, mention=True)
    await world.sees("ready", group)
    assert [it.thread for it in world.chat(group).messages.values()] == [8]


async def start_in_a_small_group(world):
    listed = {"allowed_chats": [-5], "chats": {-5: {"system_prompt": "Be a pirate."}}}
    await world.start(platform=listed)
    await world.ask("before", GUEST, chat=-5, mention=True)


async def test_an_answer_follows_its_group_to_a_new_id(world):
    await start_in_a_small_group(world)
    go = await mid_answer(world, user=GUEST, chat=-5, mention=True)
    world.platform.migrated[-5] = SUPERGROUP
    await ends(world, go)
    assert world.chat(SUPERGROUP).texts == ["First words, then the rest."]
    assert await world.ask("after", GUEST, chat=SUPERGROUP, mention=True) == ["Next answer."]


@pytest.mark.parametrize(
    ("chat", "news"),
    [(-5, {"migrate_to_chat_id": SUPERGROUP}), (SUPERGROUP, {"migrate_from_chat_id": -5})],
)
async def test_a_migrated_group_keeps_its_guests_history_and_settings(world, chat, news):
    await start_in_a_small_group(world)
    world.platform.migrated[-5] = SUPERGROUP
    await world.say("", GUEST, chat=chat, **news)
    await until(lambda: not world.platform.pending)
    await world.restart()
    assert await world.ask("after", GUEST, chat=SUPERGROUP, mention=True) == ["ready"]
    assert heard(world) == ["[User201] before", "[User201] after"]
    assert len(world.model.asks[-1].messages) == 3
    assert world.model.asks[-1].system.startswith("Be a pirate.")


async def test_a_migrated_group_may_be_listed_under_its_new_id_instead(world):
    await world.start(platform={"allowed_chats": [SUPERGROUP]})
    await world.say("", GUEST, chat=SUPERGROUP, migrate_from_chat_id=-5)
    assert await world.ask("hello", GUEST, chat=SUPERGROUP, mention=True) == ["ready"]


async def test_a_long_answer_arrives_whole_through_scattered_errors(each, monkeypatch):
    monkeypatch.setattr(chat_queue, "LONGEST_BACKOFF", 0)
    await each.start(platform={"streaming": False})
    sends = itertools.count()
    each.platform.fault = lambda it: Fault(500) if it.kind == "send" and next(sends) % 4 else None
    parts = [f"part{number} " + "word " * 380 for number in range(12)]
    each.model.replies("\n\n".join(parts))
    said = " ".join(await each.ask("all of it"))
    assert [word for word in said.split() if word != "word"] == [f"part{n}" for n in range(12)]


async def test_a_fault_in_an_adapters_typing_is_tried_once_and_costs_no_preview(world, monkeypatch):
    tries = []

    async def broken(adapter, place):
        tries.append(place)
        raise RuntimeError("a fault in the adapter")

    monkeypatch.setattr("adapters.telegram.adapter.Telegram.typing", broken)
    await world.start()
    steps = [asyncio.Event() for _ in range(3)]
    world.model.replies(Reply(pieces=[steps[0], "One, ", steps[1], "two, ", steps[2], "three."]))
    await world.say("hello")
    await until(lambda: tries)
    for step, word in zip(steps, ("One", "two"), strict=False):
        step.set()
        await shows(world, word)
    assert len(tries) == 1
    await ends(world, steps[2])
    assert world.chat().texts == ["One, two, three."]
