import asyncio
import json

import pytest

from tests.fakes.chat import Fault, until
from tests.fakes.model import Reply
from tests.gateway.chatting import (
    DOG_FILES,
    ECHO,
    TOOLS,
    WITH_DOG,
    blocking,
    in_group,
    last_result,
    mid_answer,
    open_group,
    requests,
)
from tests.gateway.review.reviewing import doubting, waiting
from tests.gateway.runtime.cluster import Cluster
from tests.gateway.triggers.posting import PROMPT, posted, request, start, status, triggers
from tests.gateway.world import GUEST, OTHER_OWNER, OWNER


async def context_of(world, text="what was that about?", user=OWNER, **how):
    await world.ask(text, user, **how)
    return str(world.model.asks[-1].messages)


async def test_a_post_is_sent_or_answered_and_the_conversation_knows_it(either):
    await start(either, WITH_DOG, DOG_FILES)
    assert await posted(either, "plain", "/new cat") == ["/new dog!"]
    assert either.model.asks == []
    either.model.replies("The cat broke.", "Fine.")
    payload, headers = json.dumps({"job": "lint"}), {"X-GitHub-Event": "check_run"}
    assert await posted(either, "ci", payload, headers) == ["The dog broke.!"]
    [ask] = either.model.asks
    assert all(it in ask.last_user for it in (PROMPT, f"> {payload}", "check_run"))
    assert (ask.tools, len(ask.messages)) == ([], 1)
    for text in ("what was that about?", "/retry", "and?"):
        known = await context_of(either, text)
        assert [known.count(it) for it in ("/new dog!", "The dog broke.", "lint")] == [1, 1, 1]
    assert "dog" not in await context_of(either, user=OTHER_OWNER)
    assert "a post of" in str(await either.query("SELECT source FROM marks"))


async def test_any_member_of_a_group_can_ask_about_a_post_but_not_read_its_payload(each):
    group = each.platform.group
    await start(each, platform=open_group(each), to=group)
    each.model.replies("The build broke.")
    assert await posted(each, "ci", "internal detail", chat=group) == ["The build broke."]
    each.model.replies("Fine.")
    known = await context_of(each, user=GUEST, **in_group(each))
    assert "The build broke." in known
    assert "internal detail" not in known


async def test_a_conversation_gets_only_the_latest_posts_and_a_new_one_none(world):
    await start(world)
    for number in range(12):
        await posted(world, "plain", f"post{number}x")
    known = await context_of(world)
    assert [it for it in range(12) if f"post{it}x" in known] == [*range(2, 12)]
    assert "1 turn," in (await world.ask("/usage"))[0]
    await posted(world, "plain", "post12x")
    await world.ask("/new")
    assert "post" not in await context_of(world)
    assert await world.query("SELECT 1 FROM marks JOIN sessions ON conversation = marks.id") == []


async def test_a_post_waits_for_no_turn_and_sees_nothing_of_the_chat_or_of_another(world):
    await start(world)
    go = await mid_answer(world)
    for times, text in enumerate(("first", "second"), 1):
        await status(world, "ci", text)
        await world.sees("Next answer.", times=times)
    assert not any(it in str(world.model.asks[-1].body) for it in ("hello", "first"))
    go.set()


async def test_a_trigger_has_only_the_tools_that_it_is_granted(world):
    await start(world, {"agent": {"guest_toolsets": ["mine"]}}, TOOLS)
    world.model.replies(Reply(calls=ECHO), "Done.")
    await posted(world, "ci", "use echo")
    assert "not enabled" in last_result(world)
    world.configure(triggers(world, toolsets=["mine"]))
    await world.node.reload()
    world.model.replies(Reply(calls=ECHO), "Done.")
    await posted(world, "ci", "use echo")
    assert (world.model.asks[-1].tools, last_result(world)) == (["echo", "risky"], '{"echo": 1}')


async def test_the_guard_holds_a_triggers_outward_call_for_an_owner(each):
    await start(each, {"tools": {"guard": "ask"}}, toolsets=["memory"])
    each.model.replies(
        Reply(calls=[("memory", {"action": "save", "text": "x"})]), "Waits.", "Saved."
    )
    assert "from the trigger" in "".join(await posted(each, "ci", "save x"))
    assert await each.query("SELECT 1 FROM notes") == []
    await each.ask(f"/review approve {(await waiting(each))[0]}")
    assert "Saved." in each.chat().texts
    assert len(await each.query("SELECT 1 FROM notes")) == 1


@pytest.mark.parametrize("nothing", ["NO_REPLY", ""])
async def test_an_agent_with_nothing_to_say_about_a_post_says_nothing(world, nothing):
    await start(world)
    world.model.replies(nothing)
    await posted(world, "ci", "")
    assert requests(world, "send", "draft") == []
    assert await world.query("SELECT outcome FROM turns") == [{"outcome": "silent"}]


@pytest.mark.parametrize("name", ["plain", "ci"])
async def test_gates_on_messages_judge_the_text_and_not_the_prompt(world, name):
    await start(world, *blocking("broke", surfaces=["message"]))
    held_back = f"A post from the trigger {name} was held back. No."
    assert await posted(world, name, "it broke") == [held_back]
    assert "broke" not in await context_of(world)
    assert await posted(world, name, "fine") != [held_back]


@pytest.mark.parametrize("surface", ["message", "final"])
@pytest.mark.parametrize("name", ["plain", "ci"])
async def test_a_post_in_review_arrives_once_it_is_approved(each, name, surface):
    await start(each, *doubting(surfaces=[surface]), to=OTHER_OWNER)
    each.model.replies("A refund.")
    for decision in ("reject", "approve"):
        await posted(each, name, "A refund.", chat=OTHER_OWNER)
        assert "A refund." not in each.chat(OTHER_OWNER).texts
        await each.ask(f"/review {decision} {(await waiting(each))[0]}")
    assert each.chat(OTHER_OWNER).texts.count("A refund.") == 1
    assert all(PROMPT in ask.last_user for ask in each.model.asks)
    each.model.replies("Fine.")
    assert "> A refund." in await context_of(each, user=OTHER_OWNER)


async def test_a_trigger_has_a_daily_limit_of_tokens_and_a_failure_names_it(world):
    await start(world, {"limits": {"user_tokens_per_day": 10}})
    world.model.replies(Reply("no", status=400), "Fine.")
    assert (await posted(world, "ci", "one"))[-1] == "A post from the trigger ci got no answer."
    assert await posted(world, "ci", "two") == ["Fine."]
    assert "limit of 10 tokens" in (await posted(world, "ci", "three"))[0]
    assert await world.ask("hi") == ["Fine."]


async def test_an_owner_can_stop_a_triggers_turn(world):
    await start(world)
    world.model.replies(Reply(pieces=[never := asyncio.Event()]))
    await status(world, "ci", "go")
    await until(lambda: world.model.asks)
    assert await world.ask("/stop") == ["A post from the trigger ci was held back. Stopped."]
    never.set()


async def test_posts_keep_their_order_while_a_private_chat_cannot_be_opened(make_world):
    world = await make_world("discord")
    await start(world)
    world.platform.fault = lambda _: Fault(503)
    for text in ("one", "two"):
        assert await posted(world, "plain", text) == []
    world.platform.fault = lambda _: None
    world.clock.skip(3600)
    await world.sees("two")
    assert ["late" in it or it for it in world.chat().texts] == [True, "one", True, "two"]


async def test_any_node_takes_a_post_and_knows_a_repeat(world, monkeypatch):
    cluster = Cluster(world, monkeypatch)
    try:
        nodes = await cluster.start(triggers(world))
        tries = [request(it, "plain", "once", {"Idempotency-Key": "1"}) for it in nodes * 2]
        assert sorted(it.status for it in await asyncio.gather(*tries)) == [200, 200, 200, 202]
        await posted(world, "plain", "through the other node")
        assert world.chat().texts == ["once", "through the other node"]
    finally:
        await cluster.stop()
