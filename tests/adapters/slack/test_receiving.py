"""Each message is stored once and in order, whatever the socket repeats, reorders or misses."""

import asyncio

import pytest
from slack_sdk.socket_mode.aiohttp import SocketModeClient
from slack_sdk.web.async_client import AsyncWebClient

from adapters.errors import Misconfigured
from adapters.slack import feed, history
from tests.adapters.bots import USER, on
from tests.fakes.chat import Fault, until
from tests.fakes.slack_workspace import BOT


async def stored(bot, count):
    await until(lambda: len(bot.inbox.stored) >= count)
    return bot.inbox.texts


async def confirmed(bot):
    await until(lambda: not bot.fake.socket.unconfirmed)


async def test_an_envelope_is_confirmed_only_after_its_commit(bot):
    await bot.hears(bot.fake.say(USER, "first"))
    await confirmed(bot)
    bot.inbox.broken = True
    await bot.fake.say(USER, "second")
    await until(lambda: bot.inbox.failures >= 3)
    assert len(bot.fake.socket.unconfirmed) == 1
    bot.inbox.broken = False
    await confirmed(bot)
    assert bot.inbox.texts == ["first", "second"]


@pytest.mark.parametrize(
    "payload",
    [
        None,
        {"event": {"type": "reaction_added"}},
        {"event": {"type": "message", "user": "U1", "channel": "D1", "ts": "soon"}},
        {"event": {"type": "message", "user": "U1", "channel": "D1", "ts": "1.0", "files": 7}},
        {"event": {"type": "message", "subtype": "message_changed"}},
        {"type": "block_actions", "actions": [{"value": "/stop"}]},
    ],
    ids=range(6),
)
async def test_an_odd_envelope_is_confirmed_and_holds_up_nothing(bot, payload):
    await bot.start()
    await bot.fake.socket.dispatch("events_api", payload)
    assert (await bot.hears(bot.fake.say(USER, "next"))).text == "next"
    await confirmed(bot)


async def test_a_mention_is_one_message_with_all_that_its_fuller_event_says(bot, monkeypatch):
    emit = bot.fake.emit

    async def slowly(chat, event):
        await emit(chat, event)
        await asyncio.sleep(0.05)  # long enough for the first of the two to be stored alone

    monkeypatch.setattr(bot.fake, "emit", slowly)
    file = "a.txt", "text/plain", b"a"
    await bot.hears(bot.fake.say(USER, "read", chat=bot.fake.group, mention=True, file=file))
    await confirmed(bot)
    [inbound] = bot.inbox.stored.values()
    assert (inbound.text, inbound.attachments[0].name) == ("read", "a.txt")


async def test_late_retries_in_any_order_add_nothing_and_never_move_a_cursor_back(bot):
    await bot.hears(bot.fake.say(USER, "one"))
    await bot.stop()
    for text in ("two", "three"):
        await bot.fake.say(USER, text)
    await bot.start()
    await bot.fake.socket.retry()
    await confirmed(bot)
    assert bot.inbox.texts == ["one", "two", "three"]
    assert float(bot.inbox.named[f"D{USER}"]) == list(bot.inbox.stored.values())[-1].at


async def test_downtime_is_caught_up_in_threads_of_any_age_and_in_new_chats(bot, monkeypatch):
    monkeypatch.setattr(history, "PAGE", 2)
    say, group = bot.fake.say, bot.fake.group
    await bot.hears(say(USER, "in an old thread", chat=group, thread=7, mention=True))
    for number in range(4):
        recent = await say(USER, f"talk {number}", chat=group)
    await stored(bot, 5)
    await bot.stop()
    await say(USER, "a", chat=group, thread=7, mention=True)
    await say(USER, "b", chat=group, thread=recent, mention=True)
    newest = await say(USER, "c", chat=group, mention=True)
    await say(USER, "d", chat=group, thread=newest, subtype="thread_broadcast")
    await say(77, "a first direct message")
    await bot.start()
    await say(USER, "e", chat=group, thread=7, mention=True)
    caught_up = (await stored(bot, 11))[5:]
    caught_up.remove("a first direct message")
    assert caught_up == [*"abcde"]


async def test_nothing_is_answered_from_before_the_first_start_or_the_invitation(bot):
    await bot.fake.say(USER, "long ago")
    await bot.hears(bot.fake.say(USER, "hello"))
    await bot.stop()
    await bot.fake.say(USER, "!status", chat=5)
    bot.fake.add(5, {"subtype": "channel_join", "user": BOT})
    await bot.fake.say(USER, "welcome", chat=5)
    await bot.start()
    assert await stored(bot, 2) == ["hello", "welcome"]


async def test_a_command_that_an_edit_made_during_downtime_is_only_an_edit(bot):
    await bot.hears(bot.fake.say(USER, "hello"))
    await bot.stop()
    await bot.fake.change(USER, await bot.fake.say(USER, "harmless"), "!status")
    await bot.start()
    await stored(bot, 2)
    assert list(bot.inbox.stored.values())[1].corrects


async def test_what_falls_between_two_sockets_is_read_even_if_history_fails_at_first(bot):
    await bot.hears(bot.fake.say(USER, "one"))
    bot.fake.fault = on("conversations.history", Fault(503), times=2)
    await bot.fake.socket.disconnect()
    await bot.fake.say(USER, "two")
    await until(lambda: bot.fake.connected)
    await bot.fake.say(USER, "three")
    assert await stored(bot, 3) == ["one", "two", "three"]


async def test_a_flood_past_the_buffer_is_read_from_history(bot, monkeypatch):
    monkeypatch.setattr(feed, "MAX_BUFFERED", 3)
    await bot.hears(bot.fake.say(USER, "0"))
    bot.inbox.broken = True
    for number in range(1, 10):
        await bot.fake.say(USER, str(number))
    await until(lambda: bot.inbox.failures >= 2)
    bot.inbox.broken = False
    assert await stored(bot, 10) == [*"0123456789"]


async def test_with_socket_mode_switched_off_it_says_so_and_stops(bot):
    listening = asyncio.create_task(bot.adapter.listen(bot.inbox))
    await until(lambda: bot.fake.connected)
    await bot.fake.socket.disconnect("link_disabled")
    with pytest.raises(Misconfigured, match="Socket Mode is off"):
        await listening


async def test_a_quiet_connection_still_reports_that_it_works(bot, monkeypatch):
    monkeypatch.setattr("adapters.slack.connection.HEARTBEAT_SECONDS", 0.1)
    await bot.start()
    await until(lambda: bot.inbox.beats >= 3)


async def test_the_sdks_own_socket_client_understands_the_fake(bot):
    async def confirm(client, request):
        await client.send_socket_mode_response({"envelope_id": request.envelope_id})
        heard.append(request.payload["event"]["text"])

    web_client = AsyncWebClient(base_url=f"{bot.url}/slack/api")
    client, heard = SocketModeClient(bot.fake.app_token, web_client=web_client), []
    web_client.proxy = client.proxy = None
    client.socket_mode_request_listeners.append(confirm)
    try:
        await client.connect()
        await bot.fake.say(USER, "a < b")
        await confirmed(bot)
    finally:
        await client.close()
    assert heard == ["a &lt; b"]
