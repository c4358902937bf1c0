import asyncio
import subprocess
import sys
from types import SimpleNamespace

import pytest

from adapters import errors, remote
from adapters.telegram import Settings, receiving
from adapters.types import Chunk, Entity, Place
from tests.adapters.bots import HOME, USER, bot_on, on, send_request
from tests.fakes.chat import Fault, until
from tests.fakes.server import serving
from tests.fakes.telegram import BOT, FakeTelegram, person

SECRET = "s" * 12


@pytest.fixture
async def bot(monkeypatch):
    monkeypatch.setattr(remote, "FIRST_PAUSE", 0.01)
    monkeypatch.setattr(receiving, "WATCH_SECONDS", 0.02)
    async with bot_on(FakeTelegram()) as bot:
        yield bot


@pytest.fixture
async def webhook(bot):
    """The URL on a node that does not listen, while another holds the registration."""
    bot.configure(webhook_url="https://bot.example/hook", webhook_secret=SECRET)
    async with serving(SimpleNamespace(routes=lambda: bot.adapter.routes(bot.inbox))) as url:
        bot.configure(webhook_url=f"{url}/hook", webhook_secret=SECRET)
        await bot.start()
        yield f"{url}/hook"
        bot.fake.webhook = {}


async def test_an_update_is_confirmed_only_after_it_is_stored(bot):
    bot.inbox.broken = True
    await bot.fake.say(USER, "hello")
    await bot.start()
    await until(lambda: bot.inbox.failures > 2)
    assert bot.fake.pending and not bot.inbox.beats
    bot.inbox.broken = False
    await until(lambda: not bot.fake.pending)
    assert bot.inbox.texts == ["hello"]


async def test_ids_that_restart_lower_are_not_discarded(bot, monkeypatch):
    monkeypatch.setattr(receiving, "POLL_SECONDS", 0.01)
    bot.fake.update_ids = iter([900, 3])
    await bot.hears(bot.fake.say(USER, "old"))
    await until(lambda: not bot.fake.pending)
    await until(lambda: "offset" not in bot.requests("getUpdates")[-1].params)
    assert (await bot.hears(bot.fake.say(USER, "new"))).text == "new"


async def test_a_conflict_is_trouble_until_it_ends(bot):
    conflict = Fault(409, "Conflict: terminated by other getUpdates request")
    bot.fake.fault = on("getUpdates", conflict, times=4)
    await bot.start()
    assert not bot.inbox.beats and len(bot.inbox.troubles) == 4
    assert "another poller" in bot.inbox.troubles[0]
    await bot.hears(bot.fake.say(USER, "hello"))
    await until(lambda: bot.inbox.beats)


async def test_polling_removes_an_old_webhook_and_keeps_the_backlog(bot):
    await bot.fake.say(USER, "waiting")
    bot.fake.webhook = {"url": f"{bot.url}/old"}
    await bot.start()
    assert await until(lambda: bot.inbox.texts) == ["waiting"]


async def test_odd_updates_block_nothing(bot):
    nameless = {"from": person(USER), "text": "no chat"}
    for message in (None, 5, [], {}, nameless, nameless | {"entities": [{}]}):
        bot.fake.push({"message": message})
    bot.fake.push({"kind_from_the_future": {}})
    bot.fake.push({"callback_query": {"id": "1", "game_short_name": "chess"}})
    await bot.hears(bot.fake.say(USER, "hello"))
    await until(lambda: not bot.fake.pending)
    assert bot.inbox.texts == ["hello"]


async def test_other_bots_their_commands_and_service_messages_are_ignored(bot):
    await bot.fake.say(USER, "beep", **{"from": person(5) | {"is_bot": True}})
    await bot.fake.say(USER, "/status@other_bot", chat=bot.fake.group)
    await bot.fake.say(USER, "", new_chat_title="New")
    await bot.hears(bot.fake.say(USER, f"/goal@{BOT['username'].upper()} tidy", chat=-5))
    assert bot.inbox.texts == ["/goal tidy"]


@pytest.mark.parametrize(
    ("written", "text", "addressed"),
    [
        ("🌲🌲 @{} ask @alice", "🌲🌲 ask @alice", True),
        ("@{} /status", "/status", True),
        ("@{}2 hello", "@{}2 hello", False),
        ("mail me@{}", "mail me@{}", False),
    ],
)
async def test_only_a_real_mention_counts_and_is_removed(bot, written, text, addressed):
    inbound = await bot.hears(bot.fake.say(USER, written.format(BOT["username"]), chat=-5))
    assert (inbound.text, inbound.addressed) == (text.format(BOT["username"]), addressed)


@pytest.mark.parametrize("how", [{"message_thread_id": 55}, {"thread": 1}])
async def test_the_general_topic_is_answered_without_a_thread_id(bot, how):
    inbound = await bot.hears(bot.fake.say(USER, "hi", chat=bot.fake.group, mention=True, **how))
    await bot.adapter.send(inbound.place, send_request("Hi."))
    assert "message_thread_id" not in bot.requests("send")[0].params


async def test_a_marked_part_is_the_quote(bot):
    whole = await bot.adapter.send(HOME, send_request("Soup, then salad."))
    said = bot.fake.say(USER, "which?", reply_to=int(whole), quote={"text": "salad"})
    assert (await bot.hears(said)).quote == "salad"


async def test_albums_and_split_texts_say_that_more_follows(bot):
    photo = ("a.jpg", "image/jpeg", b"x")
    assert (await bot.hears(bot.fake.say(USER, "", file=photo, media_group_id="9"))).more_follows
    assert (await bot.hears(bot.fake.say(USER, "🌲" * 2040))).more_follows


async def test_unreadable_media_is_named(bot):
    inbound = await bot.hears(bot.fake.say(USER, "", animation={}, document={"file_id": "x"}))
    assert [(a.kind, a.name) for a in inbound.attachments] == [("other", "an animation")]


async def test_drafts_of_one_message_share_an_id_and_leave_no_message(bot):
    for text, key in [("It", "a"), ("It is", "a"), ("Next", "b")]:
        await bot.adapter.draft(HOME, send_request(text, key=key, finished=False))
    first, second, third = (request.params["draft_id"] for request in bot.requests("draft"))
    assert first == second != third and not bot.fake.chats[USER].messages
    bot.fake.drafts = False
    with pytest.raises(errors.Unsupported):
        await bot.adapter.draft(HOME, send_request("It"))


async def test_link_previews_are_off_unless_asked_for(bot):
    message = await bot.adapter.send(HOME, send_request("https://a.example"))
    await bot.adapter.edit(HOME, message, send_request("https://b.example"))
    bot.configure(link_previews=True)
    await bot.adapter.send(HOME, send_request("https://c.example"))
    options = [request.params.get("link_preview_options") for request in bot.fake.requests]
    assert options == [{"is_disabled": True}, {"is_disabled": True}, None]


async def test_rejected_formatting_passes_as_plain_text_with_its_links_and_no_ping(bot):
    chunk = Chunk("see this, @alice", (Entity("text_link", 4, 4, "not a url"),))
    with pytest.raises(errors.FormatRejected):
        await bot.adapter.send(bot.group, send_request(chunk))
    await bot.adapter.send(bot.group, send_request(bot.adapter.plain(chunk)))
    assert bot.fake.chats[bot.fake.group].texts == ["see this, ＠alice\nnot a url"]


async def test_a_migrated_group_is_reached_under_its_new_id_on_the_next_try(bot):
    bot.fake.migrated[-5] = -1005
    with pytest.raises(errors.ChatMoved):
        await bot.adapter.send(Place("-5", private=False), send_request("Hi"))
    await bot.adapter.send(Place("-5", private=False), send_request("Hi"))
    assert bot.fake.chats[-1005].texts == ["Hi"]


async def test_a_link_behind_words_is_spelled_out(bot):
    link = {"type": "text_link", "offset": 8, "length": 4, "url": "https://example.com/a"}
    inbound = await bot.hears(bot.fake.say(USER, "🌲 read this now", entities=[link]))
    assert inbound.text == "🌲 read this (https://example.com/a) now"


@pytest.mark.parametrize(
    ("status", "text", "kind"),
    [
        (400, "Bad Request: not enough rights to send text messages", errors.Unreachable),
        (400, "Bad Request: not enough rights to send documents", errors.PlatformError),
        (400, "Bad Request: TOPIC_CLOSED", errors.ThreadGone),
        (400, "Bad Request: can't parse entities", errors.FormatRejected),
        (400, f"Bad Request: no way, {FakeTelegram.token}", errors.PlatformError),
        (413, "Request Entity Too Large", errors.PlatformError),
        (429, "Too Many Requests", errors.Transient),
    ],
)
async def test_each_refusal_has_its_meaning(bot, status, text, kind):
    bot.fake.fault = on("send", Fault(status, text))
    with pytest.raises(kind) as refusal:
        await bot.adapter.send(HOME, send_request("Hi"))
    assert refusal.type is kind and bot.fake.token.lower() not in str(refusal.value).lower()


async def test_the_webhook_answers_only_after_the_commit(bot, webhook):
    bot.inbox.broken = True
    await bot.fake.say(USER, "hello")
    await until(lambda: any("cannot deliver" in reason for reason in bot.inbox.troubles))
    assert bot.fake.pending
    bot.inbox.broken = False
    await until(lambda: not bot.fake.pending)
    beats = bot.inbox.beats
    await until(lambda: bot.inbox.beats > beats)
    assert bot.inbox.texts == ["hello"] and not bot.requests("getUpdates")


@pytest.mark.parametrize(
    ("secret", "body", "status"),
    [("", "{}", 403), ("wröng", "{}", 403), (SECRET, "{", 400), (SECRET, "[]", 200)],
)
async def test_the_webhook_refuses_a_wrong_secret_or_body(bot, webhook, secret, body, status):
    headers = {receiving.SECRET_HEADER: secret}
    async with bot.http.post(webhook, data=body, headers=headers) as response:
        assert response.status == status and not bot.inbox.stored


async def test_a_webhook_that_was_taken_away_is_set_again(bot, webhook):
    bot.fake.webhook = {}
    assert (await until(lambda: bot.fake.webhook))["url"] == webhook


def test_a_webhook_needs_a_secret_that_the_filter_knows():
    with pytest.raises(ValueError, match="webhook_secret"):
        Settings(webhook_url="https://bot.example/hook")
    assert SECRET in Settings(token="1:a", webhook_secret=SECRET).credentials


async def test_privacy_mode_is_a_warning_with_its_fix(bot):
    bot.fake.privacy_mode = True
    finding = (await bot.adapter.check())[-1]
    assert finding.level == "warning" and "/setprivacy" in finding.fix


async def test_the_library_loads_without_its_unused_parts():
    code = (
        "import sys, adapters.telegram as t; assert 'telegram' not in sys.modules;"
        "t.create(t.Settings(token='1:a'), None);"
        "print({'cryptography', 'httpx', 'telegram.ext'} & set(sys.modules));"
        "import telegram; client = telegram.request.HTTPXRequest()._client;"  # as a plugin may
        "import httpx, telegram.ext; assert isinstance(client, httpx.AsyncClient)"
    )
    output = await asyncio.to_thread(subprocess.check_output, [sys.executable, "-c", code])
    assert output.strip() == b"set()"


async def test_a_thread_that_imports_httpx_while_the_library_loads_gets_the_real_one():
    code = """
import concurrent.futures, sys
from adapters.telegram.importing import import_library

def plugin():
    from httpx import AsyncClient
    return AsyncClient.__name__

def meanwhile(event, arguments):
    if event == "import" and arguments[0] == "telegram._bot":
        print(concurrent.futures.ThreadPoolExecutor().submit(plugin).result())

sys.addaudithook(meanwhile)
import_library()
"""
    output = await asyncio.to_thread(subprocess.check_output, [sys.executable, "-c", code])
    assert output.strip() == b"AsyncClient"
