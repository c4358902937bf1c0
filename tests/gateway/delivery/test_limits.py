"""A limit on one kind of call holds back no answer that needs only other kinds."""

import asyncio
import itertools

from tests.adapters.bots import on
from tests.fakes.chat import Fault, until
from tests.fakes.model import Reply
from tests.gateway.chatting import (
    ECHO,
    TOOLS,
    ends,
    in_group,
    mid_answer,
    open_group,
    requests,
    shows,
)

LONG_WAIT = Fault(429, retry_after=600)


async def refused(world, kind):
    await until(lambda: [it for it in requests(world, kind) if it.status == 429])


async def test_a_wait_for_typing_holds_no_answer_and_is_kept(each):
    await each.start()
    each.platform.fault = on("typing", LONG_WAIT)
    go = asyncio.Event()
    each.model.replies(Reply(pieces=[go, "First."]), Reply("Second.", gap=0.01))
    await each.say("hello")
    await refused(each, "typing")
    await ends(each, go)
    await each.ask("again")
    assert each.chat().texts == ["First.", "Second."]
    assert len(requests(each, "typing")) == 1


async def test_an_answer_that_is_ready_before_typing_is_due_waits_behind_no_such_call(
    each, monkeypatch
):
    monkeypatch.setattr("gateway.delivery.previews.TYPING_AFTER", 600)
    await each.start()
    go = asyncio.Event()
    each.model.replies(Reply(pieces=["At ", go, "once."]))
    await each.say("hello")
    await shows(each, "At")
    await ends(each, go)
    assert each.chat().texts == ["At once."]
    assert requests(each, "typing") == []


async def test_a_wait_for_a_draft_is_obeyed_by_the_answer_too(world):
    await world.start()
    world.platform.fault = on("draft", Fault(429, retry_after=1))
    go = asyncio.Event()
    world.model.replies(Reply(pieces=["First words, ", go, "then the rest."]))
    await world.say("hello")
    await refused(world, "draft")
    await ends(world, go)
    assert world.chat().texts == ["First words, then the rest."]
    assert requests(world, "send")[0].at >= requests(world, "draft")[0].at + 1


async def test_a_draft_that_cannot_be_withdrawn_yet_does_not_stay(world):
    await world.start()
    go = asyncio.Event()
    world.model.replies(Reply(pieces=["First words, ", go], broken="reset"), "Second try.")
    await world.say("hello")
    await shows(world, "First words")
    world.platform.fault = on("draft", Fault(429, retry_after=1))
    await ends(world, go)
    await until(lambda: "…" in world.chat().shown)
    assert world.chat().texts == ["Second try."]


async def test_on_discord_an_answer_replaces_a_preview_that_may_not_be_edited(make_world):
    world = await (await make_world("discord")).start()
    go = await mid_answer(world)
    world.platform.fault = on("edit", LONG_WAIT)
    await ends(world, go)
    assert world.chat().texts == ["First words, then the rest."]
    assert len(requests(world, "edit")) == 1


async def test_on_discord_progress_that_may_not_be_edited_holds_no_answer(make_world):
    world = await (await make_world("discord")).start(files=TOOLS, platform={"streaming": False})
    go = asyncio.Event()
    world.model.replies(Reply(calls=ECHO), Reply(pieces=[go], calls=ECHO), "Done.")
    world.platform.fault = on("edit", LONG_WAIT)
    await world.say("hello")
    await world.sees("echo")
    await ends(world, go)
    assert world.chat().texts == ["🔧 `echo` ×2", "Done."]


async def test_the_sessions_of_a_group_share_one_typing_indicator(each):
    await each.start(platform=open_group(each, streaming=False))
    each.model.script = lambda _: Reply(pieces=[asyncio.Event()])
    for user in range(500, 510):
        await each.say("hello", user, **in_group(each))
    await until(lambda: len(each.model.asks) == 10 and requests(each, "typing"))
    moments = [it.at for it in requests(each, "typing")]
    assert all(late - early > 4 for early, late in itertools.pairwise(moments))
