"""What Telegram and Discord must do alike."""

import logging
import socket
import traceback

import pytest

from adapters import errors, remote
from adapters.types import Button, MenuItem, Place
from tests.adapters.bots import HOME, USER, bot_on, on, send_request
from tests.fakes.chat import Fault, until
from tests.fakes.discord import FakeDiscord
from tests.fakes.telegram import FakeTelegram

PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)


@pytest.fixture(params=[FakeTelegram, FakeDiscord])
async def bot(request, monkeypatch):
    monkeypatch.setattr(remote, "FIRST_PAUSE", 0.01)
    async with bot_on(request.param()) as bot:
        yield bot


async def test_a_private_message_arrives_with_its_sender(bot):
    inbound = await bot.hears(bot.fake.say(USER, "hello 🌲"))
    assert (inbound.text, inbound.place, inbound.sender) == ("hello 🌲", HOME, str(USER))
    assert inbound.addressed and inbound.sender_name == f"User{USER}"
    assert not inbound.more_follows and inbound.role is None
    await until(lambda: bot.inbox.beats)


async def test_in_a_group_only_mentions_and_replies_are_addressed(bot):
    def say(text, **how):
        return bot.hears(bot.fake.say(USER, text, chat=bot.fake.group, **how))

    chatter = await say("nice day")
    assert not chatter.addressed and chatter.place == bot.group
    assert not (await say("yes", reply_to=int(chatter.ref))).addressed
    mention = await say("what now?", mention=True)
    assert mention.addressed and mention.text == "what now?"
    assert (await say("", mention=True)).text
    assert not (await say("/status")).addressed
    own = await bot.adapter.send(bot.group, send_request("It is four."))
    reply = await say("why?", reply_to=int(own))
    assert reply.addressed and reply.quote == "It is four." and reply.quote_author


async def test_an_answer_stays_in_its_thread(bot):
    inbound = await bot.hears(bot.fake.say(USER, "hi", chat=bot.fake.group, thread=7))
    assert inbound.place == Place(bot.group.chat, "7", private=False)
    assert not inbound.addressed and not inbound.quote
    await bot.adapter.typing(inbound.place)
    await bot.adapter.send(inbound.place, send_request("Hello.", reply_to=inbound.ref))
    await bot.adapter.send_file(inbound.place, "a.txt", b"a", "file")
    assert [m.thread for m in bot.fake.chats[bot.fake.group].messages.values()] == [7, 7]
    assert not bot.fake.refused


async def test_what_was_sent_while_down_arrives_in_order(bot):
    await bot.hears(bot.fake.say(USER, "before"))
    await bot.stop()
    missed = [f"missed {n}" for n in range(230)]
    for text in missed:
        await bot.fake.say(USER, text)
    await bot.start()
    await bot.fake.say(USER, "live")
    await until(lambda: "live" in bot.inbox.texts)
    assert bot.inbox.texts == ["before", *missed, "live"]


async def test_nothing_is_lost_while_the_store_fails(bot):
    await bot.start()
    bot.inbox.broken = True
    await bot.fake.say(USER, "one")
    await until(lambda: bot.inbox.failures > 1)
    await bot.fake.say(USER, "two")
    bot.inbox.broken = False
    await until(lambda: len(bot.inbox.texts) == 2)
    assert bot.inbox.texts == ["one", "two"] and "the disk is full" in bot.inbox.troubles


async def test_half_a_surrogate_pair_stops_nothing_in_either_direction(each):
    await each.start()
    each.model.replies("c\ud83cd")
    assert await each.ask("a\ud83cb", chat=each.platform.group, mention=True) == ["c\ufffdd"]
    assert each.model.asks[0].last_user.endswith("a\ufffdb")


async def test_listening_starts_once_an_outage_ends(bot):
    bot.fake.fault = lambda _: Fault(503) if len(bot.inbox.troubles) < 3 else None
    assert (await bot.hears(bot.fake.say(USER, "hello"))).text == "hello"
    assert "503" in bot.inbox.troubles[0]


async def test_a_bad_token_is_the_operators_to_mend(bot):
    bot.configure(token="1:wrong")
    with pytest.raises(errors.Misconfigured, match="_BOT_TOKEN"):
        await bot.adapter.listen(bot.inbox)
    [finding] = await bot.adapter.check()
    assert finding.level == "error" and "_BOT_TOKEN" in finding.fix


async def test_the_menu_is_offered_and_follows_a_reload(bot, monkeypatch):
    monkeypatch.setattr(remote, "MENU_SECONDS", 0.01)
    await bot.start()
    await until(lambda: bot.fake.commands == ["status", "goal"])
    bot.inbox.items = [MenuItem("Not valid!", "x"), MenuItem("roll", "long " * 100, "dice " * 50)]
    await until(lambda: bot.fake.commands == ["roll"])
    assert not bot.fake.refused


async def test_a_press_arrives_as_its_command_and_an_edit_takes_the_buttons_away(bot):
    buttons = tuple(Button(f"Choice {n}", f"/approve {n}") for n in range(7))
    message = await bot.adapter.send(bot.group, send_request("Run it?", buttons=buttons))
    press = await bot.hears(bot.fake.press(USER, bot.fake.group, "Choice 6"))
    assert (press.text, press.sender, press.place) == ("/approve 6", str(USER), bot.group)
    assert (await bot.hears(bot.fake.press(USER, bot.fake.group, "Choice 6"))).addressed
    await until(lambda: not bot.fake.unanswered)
    await bot.adapter.edit(bot.group, message, send_request("Approved."))
    assert not bot.fake.chats[bot.fake.group].messages[int(message)].buttons


@pytest.mark.parametrize(
    ("mime", "kind"),
    [
        ("image/jpeg", "image"),
        ("image/png", "image"),
        ("audio/ogg", "voice"),
        ("video/mp2t", "file"),
    ],
)
async def test_any_node_downloads_an_attachment_within_the_limit(bot, mime, kind):
    inbound = await bot.hears(bot.fake.say(USER, "look", file=("a.bin", mime, b"12345")))
    [file] = inbound.attachments
    assert (inbound.text, file.kind, file.mime, file.size) == ("look", kind, mime, 5)
    assert bot.fake.token not in file.ref
    await bot.stop()
    bot.configure()
    with pytest.raises(errors.PlatformError, match="larger"):
        await bot.adapter.download(file, 4)
    assert not bot.requests("download")
    assert await bot.adapter.download(file, 5) == b"12345"
    assert not bot.fake.refused


async def test_a_download_stops_at_the_limit_whatever_size_was_declared(bot):
    await bot.hears(bot.fake.say(USER, "", file=("a.txt", "text/plain", b"12345")))
    [inbound] = bot.inbox.stored.values()
    await bot.adapter.download(inbound.attachments[0], 5)
    url = f"{bot.url}{bot.requests('download')[0].raw}?ex=0"
    with pytest.raises(errors.PlatformError, match="larger"):
        await remote.fetch(bot.http, "the platform", url, 4)


@pytest.mark.parametrize(
    ("name", "data"), [("résumé 1.txt", b"text"), ("plot.png", PNG), ("odd.png", b"no image")]
)
async def test_a_file_is_sent_whole(bot, name, data):
    message = await bot.adapter.send_file(HOME, name, data, "key")
    assert bot.fake.chats[USER].messages[int(message)].file == (name, data)


async def test_a_rendered_answer_is_accepted_whole(bot):
    code = "\n".join(f"row_{n} = '🌲' if a < b else c" for n in range(300))
    for chunk in bot.adapter.render(
        f"**Here**, @someone: [a](https://a.example)\n```\n{code}\n```"
    ):
        await bot.adapter.send(bot.group, send_request(chunk))
    text = bot.fake.chats[bot.fake.group].text
    assert all(text.count(line) == 1 for line in code.splitlines())


async def test_an_unchanged_edit_and_a_second_delete_succeed(bot):
    message = await bot.adapter.send(HOME, send_request("Hi"))
    for _ in range(2):
        await bot.adapter.edit(HOME, message, send_request("Hi there."))
    assert bot.fake.chats[USER].texts == ["Hi there."]
    for _ in range(2):
        await bot.adapter.delete(HOME, message)
    with pytest.raises(errors.MessageGone):
        await bot.adapter.edit(HOME, message, send_request("Hello?"))


async def test_only_a_closed_topic_lets_its_answer_go_to_the_rest_of_the_chat(bot):
    await bot.fake.say(USER, "hi", chat=bot.fake.group, thread=7)
    bot.fake.blocked.add(USER)
    bot.fake.closed_threads.add(7)
    with pytest.raises(errors.Unreachable):
        await bot.adapter.send(HOME, send_request("Hi"))
    with pytest.raises(errors.ThreadGone if bot.fake.name == "telegram" else errors.Unreachable):
        await bot.adapter.send(Place(bot.group.chat, "7", private=False), send_request("Hi"))


async def test_a_flood_is_refused_with_its_wait_while_other_chats_are_served(bot):
    bot.fake.enforce_rates = True
    for _ in range(3):  # which has a limit of its own, and spends none of the messages'
        await bot.adapter.typing(HOME)
    with pytest.raises(errors.RateLimited) as limit:
        for _ in range(50):
            await bot.adapter.send(HOME, send_request("Hi"))
    assert limit.value.seconds > 0 and not limit.value.whole_bot
    assert len(bot.fake.chats[USER].texts) >= bot.adapter.abilities.chat_rate.burst
    assert await bot.adapter.send(bot.group, send_request("Hi"))


@pytest.mark.parametrize(
    ("fault", "maybe_sent"),
    [(Fault(500), False), (Fault(504), True), (Fault(drop=True, after=True), True)],
)
async def test_an_outage_costs_one_attempt_and_says_if_it_may_have_sent(bot, fault, maybe_sent):
    bot.fake.fault = on("send", fault)
    with pytest.raises(errors.Transient) as failure:
        await bot.adapter.send(HOME, send_request("Hi"))
    assert failure.value.maybe_sent is maybe_sent and len(bot.requests("send")) == 1


async def test_the_token_is_in_no_error_and_no_log(bot, caplog):
    caplog.set_level(logging.DEBUG)
    await bot.hears(bot.fake.say(USER, "hello"))
    await bot.stop()
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for url in (f"http://127.0.0.1:{deaf.getsockname()[1]}", "no-scheme"):
            bot.configure(base_url=url)
            with pytest.raises(errors.Transient) as failure:
                await bot.adapter.send(HOME, send_request("Hi"))
            assert not failure.value.maybe_sent
            said = [*traceback.format_exception(failure.value), await bot.adapter.check()]
            assert bot.fake.token not in f"{said} {caplog.text}"


async def test_a_well_set_up_bot_passes_its_checks(bot):
    assert {finding.level for finding in await bot.adapter.check()} == {"ok"}
