"""/stop and /new end an answer that is committed and still on its way."""

import asyncio

import pytest

from gateway.work.live import LiveText
from tests.adapters.bots import on
from tests.fakes.chat import Fault, until
from tests.fakes.model import Reply
from tests.gateway.chatting import (
    DOG_FILES,
    WITH_DOG,
    in_group,
    mid_answer,
    open_group,
    requests,
    shows,
    without_drafts,
)
from tests.gateway.outside import sql
from tests.gateway.runaway import RUNAWAY, mid_delivery, slow_down
from tests.gateway.world import GUEST, OWNER, merged

NO_PREVIEWS = {"streaming": False}


def parts(world, chat=OWNER):
    return sum("again" in text for text in world.chat(chat).texts)


def whole(world, chat):
    return "THE END" in world.chat(chat).text


async def test_stop_ends_an_answer_under_way_and_tells_the_user_and_the_model(each):
    await mid_delivery(await each.start(platform=NO_PREVIEWS))
    planned = len(each.node.services.adapters[each.platform.name].render(RUNAWAY))
    *_, notice = await each.ask("/stop")
    said = "Stopped. The rest of the answer was not sent: about {} messages."
    assert notice in [said.format(planned - parts(each) + on_the_wire) for on_the_wire in (0, 1)]
    assert not whole(each, OWNER)
    assert await each.query("SELECT outcome FROM turns") == [{"outcome": "stopped"}]
    assert await each.ask("/stop") == ["Nothing is running."]
    await each.ask("what did I get?")
    assert "before it was delivered whole" in each.model.asks[-1].messages[-2]["content"]


async def test_an_answer_that_was_resumed_by_a_restart_can_be_stopped(each):
    await mid_delivery(await each.start(platform=NO_PREVIEWS), seconds=0.5)
    await each.restart()
    await each.ask("/stop")
    assert each.chat().texts[-1].startswith("Stopped. The rest") and not whole(each, OWNER)


async def test_a_stop_outlasts_a_restart_and_a_wait(each):
    await mid_delivery(await each.start(platform=NO_PREVIEWS))
    each.platform.fault = on("send", Fault(429, retry_after=600))
    await until(lambda: requests(each, "send")[-1].status == 429)
    await each.say("/stop")
    confirmation = "SELECT 1 FROM outbox WHERE text LIKE 'Stopped%'"
    await until(lambda: sql(each.home / "sluice.db", confirmation))
    before = each.chat().texts
    await each.restart()
    await each.settled()
    assert each.chat().texts[:-1] == before and "not sent" in each.chat().texts[-1]


async def test_a_short_answer_behind_the_stopped_one_still_arrives(world):
    await mid_delivery(await world.start(platform=NO_PREVIEWS))
    await world.say("and this?")
    await until(lambda: sql(world.home / "sluice.db", "SELECT count(*) FROM turns") == [(2,)])
    await world.ask("/stop")
    assert world.chat().texts[-2] == "Next answer." and not whole(world, OWNER)


@pytest.mark.parametrize("drafts", [True, False])
async def test_a_runaway_that_is_stopped_while_it_streams_is_not_sent_whole(
    world, monkeypatch, drafts
):
    world.platform.drafts, read, add = drafts, [], LiveText.add

    def noting(live, key, piece):
        read.append(piece.text)
        add(live, key, piece)

    monkeypatch.setattr(LiveText, "add", noting)
    await world.start()
    world.model.replies(Reply(pieces=[RUNAWAY + " and on and on ", asyncio.Event()]))
    await world.say("go")
    await shows(world, "again")
    await until(lambda: "THE END" in "".join(read))  # a preview can show long before that
    await world.ask("/stop")
    assert 4 <= parts(world) <= 5
    assert "Stopped." in world.chat().texts and "not sent" in world.chat().texts[-1]


async def test_the_preview_of_a_stopped_answer_is_still_corrected(world):
    ahead = merged(WITH_DOG, {"plugins": {"entries": {"pets": {"stream": "ahead"}}}})
    await without_drafts(world).start(ahead, DOG_FILES)
    go = await mid_answer(world, "A cat sat, ", RUNAWAY)
    world.platform.fault = on("edit", Fault(429, retry_after=3))
    go.set()
    await until(lambda: sql(world.home / "sluice.db", "SELECT 1 FROM turns"))
    await world.ask("/stop")
    assert world.chat().texts[0].startswith("A dog sat") and parts(world) == 1


async def test_files_that_wait_are_withheld_too(each):
    names = [f"{number}.txt" for number in range(8)]
    await each.start(files={f"workspace/{name}": "text" for name in names})
    each.model.replies(Reply(calls=[("send_file", {"path": it}) for it in names]), "There.")
    slow_down(each, 0.5)
    await each.say("send them")
    await until(lambda: sql(each.home / "sluice.db", "SELECT 1 FROM turns"))
    await each.ask("/stop")
    assert len(requests(each, "file")) < len(names)
    assert each.chat().texts[-1].endswith("files.")


@pytest.mark.parametrize("shared", [False, True])
async def test_in_a_group_stop_leaves_anothers_answer_and_does_not_wait_for_it(each, shared):
    await each.start(platform=open_group(each, shared_session=shared, **NO_PREVIEWS))
    here, group = in_group(each), each.platform.group
    await mid_delivery(each, **here)
    await each.say("/stop", GUEST, **here)
    await each.sees("Only an owner can stop" if shared else "Nothing is running.", group)
    assert not whole(each, group)
    slow_down(each, 0)
    await each.settled()
    assert each.chat(group).text.count("again") == RUNAWAY.count("again")


async def test_in_a_shared_session_an_owner_can_stop_a_guests_answer(each):
    await each.start(platform=open_group(each, shared_session=True, **NO_PREVIEWS))
    await mid_delivery(each, user=GUEST, **in_group(each))
    await each.ask("/stop", **in_group(each))
    assert not whole(each, each.platform.group)


async def test_new_ends_the_old_conversations_answer(world):
    await mid_delivery(await world.start(platform=NO_PREVIEWS))
    *_, unsent, started = await world.ask("/new")
    assert "not sent" in unsent and started == "Started a new conversation."
    assert not whole(world, OWNER)


async def test_new_lets_through_an_answer_that_it_had_to_wait_for(world):
    await world.start(platform=NO_PREVIEWS)
    go = asyncio.Event()
    world.model.replies(Reply(pieces=[go, RUNAWAY]))
    await world.say("go")
    await world.say("/new")
    await until(lambda: len(sql(world.home / "sluice.db", "SELECT 1 FROM inbox")) == 2)
    go.set()
    await world.sees("Started a new conversation.")
    assert whole(world, OWNER)
