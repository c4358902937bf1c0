"""Conversations on Slack, through a running gateway."""

import asyncio

import pytest

from gateway.delivery.exit import RESENT
from tests.adapters.bots import on
from tests.fakes.chat import Fault, until
from tests.fakes.model import Reply
from tests.gateway.chatting import TOOLS
from tests.gateway.review import reviewing
from tests.gateway.world import GUEST, OWNER, STRANGER

LOST = Fault(drop=True, after=True)
UNSTREAMED = {"streaming": False}


def sends(world):
    return [it for it in world.platform.requests if it.kind == "send"]


async def test_an_answer_streams_into_one_message_that_notifies_nobody(slack):
    await slack.start()
    go_on, loud = asyncio.Event(), "<!channel> <@U101> @here https://a.test/b"
    slack.model.replies(Reply(pieces=[f"{loud} and **all** the rest. ", go_on, "Done."]))
    await slack.say("go", chat=slack.platform.group, mention=True)
    await slack.sees("<!channel>", slack.platform.group)
    go_on.set()
    await slack.settled()
    assert slack.chat(slack.platform.group).texts == [f"{loud} and all the rest. Done."]
    assert slack.platform.pings == slack.platform.unfurled == []


@pytest.mark.parametrize("thread", [None, 7])
@pytest.mark.parametrize("fault", [LOST, Fault(drop=True), Fault(500, after=True)], ids=range(3))
async def test_a_doubtful_send_is_shown_once_and_unmarked(slack, fault, thread):
    await slack.start(platform=UNSTREAMED)
    slack.platform.fault = on("send", fault)
    assert await slack.ask("go", thread=thread) == ["ready"]
    assert len(sends(slack)) == (1 if fault.after else 2)


@pytest.mark.parametrize("answer", ["It is so. And more.", "It is so. BLUEBIRD"])
async def test_a_doubtful_preview_becomes_the_answer(slack, answer):
    await slack.start({"filters": {"patterns": ["BLUEBIRD"]}})
    slack.platform.fault, go_on = on("send", LOST), asyncio.Event()
    slack.model.replies(Reply(pieces=["Well, well, well. " * 9, go_on, answer]))
    await slack.say("go")
    await until(lambda: sends(slack))
    go_on.set()
    await slack.settled()
    [text] = slack.chat().texts
    assert "It is so." in text and "BLUEBIRD" not in text


async def test_a_send_that_a_kill_cut_off_is_found_and_downtime_is_caught_up(slack):
    slack.model.script = lambda ask: Reply(f"re {ask.last_user}")
    await slack.spawn(platform=UNSTREAMED)
    slack.platform.fault = on("send", Fault(200, hang=60, after=True))
    await slack.say("one")
    await slack.sees("re one")
    await slack.kill()
    await slack.say("two")
    await slack.spawn()
    await slack.platform.socket.retry()
    await slack.say("three")
    await slack.sees("re three")
    assert slack.chat().texts == ["re one", "re two", "re three"]


async def test_an_odd_answer_about_names_or_history_costs_no_message(slack, monkeypatch):
    fake, real_history = slack.platform, slack.platform.conversations_history

    async def nothing(chat, params):
        return {}

    async def odd_history(chat, params):
        page = await real_history(chat, params)
        return page | {"messages": [{}, {"ts": page["messages"][0]["ts"]}, *page["messages"]]}

    monkeypatch.setattr(fake, "users_info", nothing)
    monkeypatch.setattr(fake, "users_conversations", nothing)
    await slack.start()
    slack.model.script = lambda ask: Reply(f"re {ask.last_user}")
    assert await slack.ask("one") == ["re one"]
    await slack.stop()
    await slack.say("two")
    monkeypatch.setattr(fake, "conversations_history", odd_history)
    await slack.start()
    await slack.sees("re two")


async def test_if_the_history_cannot_be_read_a_repeat_is_marked(slack):
    await slack.start(platform=UNSTREAMED)
    slack.platform.scopes.remove("im:history")
    slack.platform.fault = on("send", LOST)
    assert await slack.ask("go") == ["ready", f"ready\n\n{RESENT}"]


@pytest.mark.parametrize("by", ["button", "command"])
async def test_an_approval_that_was_in_doubt_can_be_answered(slack, by):
    await slack.start(files=TOOLS, platform={"progress": "off"})
    slack.model.replies(Reply(calls=[("risky", {"text": "a"})]), "It ran.")
    slack.platform.fault = on("send", LOST)
    await slack.say("go", thread=7)
    await slack.sees("!approve")
    await slack.settled()
    [prompt] = slack.chat().messages.values()
    if by == "button":
        await slack.platform.press(OWNER, OWNER, next(iter(prompt.buttons)))
    else:
        await slack.say("!approve", thread=7)
    await slack.sees("It ran.")
    assert {it.thread for it in slack.chat().messages.values()} == {7}


async def test_a_review_reaches_an_owner_who_never_wrote(slack):
    await reviewing.start(slack)
    await reviewing.held(slack)
    await reviewing.press(slack, reviewing.buttons(slack)[0])
    await slack.sees(reviewing.DRAFT, GUEST)


async def test_a_stranger_is_paired_in_private_only_and_is_not_heard_in_hindsight(slack):
    await slack.start()
    slack.platform.kinds[5] = "mpim"
    await slack.say("let me in", STRANGER, chat=5, mention=True)
    [offer] = await slack.ask("before", STRANGER)
    assert "pairing approve" in offer and not slack.chat(5).texts
    await slack.query(
        "INSERT INTO paired VALUES (?, '', 'guest') RETURNING id", f"slack:{STRANGER}"
    )
    await slack.restart()
    await slack.ask("after", STRANGER)
    assert [it.last_user for it in slack.model.asks] == ["after"]


async def test_a_conversation_moves_to_a_thread_and_an_edit_follows_it(slack):
    group = slack.platform.group
    await slack.start(platform={"auto_thread": True})
    asked = await slack.say("two apples", chat=group, mention=True)
    await slack.sees("ready", group)
    await slack.platform.change(group, asked, "<@UBOT> three apples")
    await slack.ask("how many?", chat=group, thread=asked)
    assert {it.thread for it in slack.chat(group).messages.values()} == {asked}
    told = str(slack.model.asks[-1].messages)
    assert "two apples" in told and "three apples" in told and "In reply to" not in told


async def test_doctor_names_a_missing_scope(slack):
    slack.configure()
    slack.platform.scopes.remove("files:write")
    status, out, _ = await slack.sluice("doctor")
    assert status and "lacks the scope files:write, to send files" in out
