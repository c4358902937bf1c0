import asyncio
import random

import pytest
from aiohttp import web

from adapters import errors, remote
from adapters.discord import feed, interactions
from adapters.types import Button, Place
from tests.adapters.bots import HOME, USER, bot_on, on, send_request
from tests.fakes.chat import Fault, until
from tests.fakes.discord import FakeDiscord, respond
from tests.fakes.discord_guild import BOT_ROLE, person
from tests.fakes.server import serving


@pytest.fixture
async def bot(monkeypatch):
    monkeypatch.setattr(remote, "FIRST_PAUSE", 0.01)
    monkeypatch.setattr(remote, "LONGEST_PAUSE", 0.05)
    monkeypatch.setattr(feed, "SWEEP_PAUSE", 0)
    async with bot_on(FakeDiscord()) as bot:
        yield bot


async def test_a_missing_intent_names_the_setting_and_is_not_retried(bot):
    bot.fake.content_intent = False
    with pytest.raises(errors.Misconfigured, match="Message Content Intent"):
        await bot.adapter.listen(bot.inbox)
    findings = await bot.adapter.check()
    assert [finding.level for finding in findings] == ["ok", "error", "ok"]
    assert "discord.com/oauth2/authorize" in findings[-1].what


async def test_the_days_last_sessions_are_not_spent(bot):
    bot.fake.sessions_left = 3
    listening = asyncio.create_task(bot.adapter.listen(bot.inbox))
    await until(lambda: bot.inbox.troubles)
    listening.cancel()
    await asyncio.wait([listening])
    assert not bot.fake.socket.identified


async def test_heartbeats_show_that_discord_listens(bot):
    bot.fake.socket.heartbeat_ms = 10
    await bot.start()
    assert await until(lambda: bot.inbox.beats > 20)


@pytest.mark.parametrize(("resumable", "sessions"), [(True, 1), (False, 2)])
async def test_a_dropped_socket_loses_nothing(bot, resumable, sessions):
    await bot.hears(bot.fake.say(USER, "one"))
    bot.fake.socket.resumable = resumable
    await asyncio.gather(bot.fake.socket.close(), bot.fake.say(USER, "two"))
    await until(lambda: bot.inbox.texts == ["one", "two"])
    assert bot.fake.socket.identified == sessions


async def test_order_holds_through_lost_sessions_failures_and_overflow(bot, monkeypatch):
    monkeypatch.setattr(feed, "MAX_BUFFERED", 5)
    monkeypatch.setattr(feed, "PAGE", 7)
    rng, users = random.Random(1), range(1, 6)
    said = {user: ["first"] for user in users}
    for user in users:
        await bot.hears(bot.fake.say(user, "first"))
    bot.fake.socket.resumable = False
    bot.fake.fault = lambda r: Fault() if r.kind == "history" and rng.random() < 0.3 else None
    for n in range(400):
        said[user := rng.choice(users)].append(str(n))
        await bot.fake.say(user, str(n))
        bot.inbox.broken ^= rng.random() < 0.05
        if rng.random() < 0.03 and bot.fake.connected:
            await bot.fake.socket.close()
        await asyncio.sleep(0.001)
    bot.inbox.broken = False
    await until(lambda: len(bot.inbox.stored) == 405)
    heard = bot.inbox.stored.values()
    assert {user: [i.text for i in heard if i.sender == str(user)] for user in users} == said


async def test_one_channels_failing_history_holds_up_no_other(bot):
    await bot.hears(bot.fake.say(USER, "before"))
    await bot.stop()
    bot.fake.fault = lambda request: Fault() if request.chat == USER else None
    await bot.start()
    await bot.fake.say(USER, "held")
    assert (await bot.hears(bot.fake.say(99, "other"))).text == "other"
    bot.fake.fault = lambda request: Fault(403) if request.chat == USER else None
    await until(lambda: "held" in bot.inbox.texts)


async def test_a_backfilled_message_has_its_thread_role_and_mention(bot):
    bot.configure(allowed_roles=["42"])
    bot.fake.roles[USER] = [42]
    here = {"chat": bot.fake.group, "thread": 7}
    assert (await bot.hears(bot.fake.say(USER, "live", **here))).role == "guest"
    assert (await bot.hears(bot.fake.say(99, "live", **here))).role is None
    assert (await bot.hears(bot.fake.say(USER, "direct"))).role is None
    await bot.stop()
    await bot.fake.say(USER, f"<@&{BOT_ROLE}> ask <@99>", **here)
    missed = await bot.hears(asyncio.sleep(0))
    assert (missed.text, missed.role, missed.addressed) == ("ask @User99", "guest", True)
    assert missed.place == Place(bot.group.chat, "7", private=False)


async def test_bots_notices_and_odd_events_are_skipped(bot):
    await bot.start()
    await bot.fake.say(USER, "beep", author=person(5) | {"bot": True})
    await bot.fake.say(USER, "relayed", webhook_id="1")
    await bot.fake.say(USER, "", type=6)
    await bot.fake.say(USER, "odd", mentions=[{}])
    for event in ("MESSAGE_CREATE", "GUILD_CREATE", "INTERACTION_CREATE", "FROM_THE_FUTURE"):
        await bot.fake.socket.dispatch(event, {})
    await bot.fake.socket.dispatch("INTERACTION_CREATE", {"channel_id": "1"})
    inbound = await bot.hears(bot.fake.say(USER, "@everyone <@&5>", sticker_items=[{}]))
    assert inbound.attachments[0].name == "a sticker" and bot.fake.socket.identified == 1


async def test_a_thread_opens_once_and_all_talk_in_it_is_for_the_bot(bot):
    start = await bot.hears(bot.fake.say(USER, "hi", chat=bot.fake.group, mention=True))
    place = await bot.adapter.open_thread(start, "long\nname " * 30)
    assert place == await bot.adapter.open_thread(start, "again")
    await bot.adapter.send(place, send_request("Hello.", reply_to=start.ref))
    await bot.stop()
    await bot.fake.say(USER, "while down", chat=bot.fake.group, thread=int(place.thread))
    missed = await bot.hears(asyncio.sleep(0))
    assert missed.addressed and missed.place == place and not bot.fake.refused
    with pytest.raises(errors.Unsupported):
        await bot.adapter.open_thread(missed, "nested")


async def test_no_send_or_edit_pings_or_embeds(bot):
    message = await bot.adapter.send(bot.group, send_request("@everyone"))
    await bot.adapter.edit(bot.group, message, send_request("@everyone <@&123> https://a.example"))
    assert not bot.fake.pings and [r.params["flags"] for r in bot.fake.requests] == [4, 4]


async def test_a_repeated_key_leaves_one_message_with_the_newest_content(bot):
    bot.fake.fault = on("send", Fault(drop=True, after=True))
    with pytest.raises(errors.Transient):
        await bot.adapter.send(HOME, send_request("It is", key="same"))
    bot.configure()
    await bot.adapter.send(
        HOME, send_request("It is four.", key="same", buttons=(Button("a", "/a"),))
    )
    [message] = bot.fake.chats[USER].messages.values()
    assert message.text == "It is four." and message.buttons


@pytest.mark.parametrize("deleted_by_the_bot", [True, False])
async def test_a_key_whose_message_was_deleted_sends_anew(bot, deleted_by_the_bot):
    message = await bot.adapter.send(HOME, send_request("It is", key="same"))
    if deleted_by_the_bot:
        await bot.adapter.delete(HOME, message)
    bot.fake.chats[USER].messages.clear()
    text = "It is" if deleted_by_the_bot else "It is four."
    await bot.adapter.send(HOME, send_request(text, key="same"))
    assert bot.fake.chats[USER].texts == [text]


async def test_a_wait_holds_its_own_route_and_no_other(bot):
    bot.fake.fault = on("send", Fault(429, retry_after=60))
    for _ in range(2):
        with pytest.raises(errors.RateLimited):
            await bot.adapter.send(HOME, send_request("Hi"))
        await bot.adapter.typing(HOME)
    assert [it.kind for it in bot.fake.requests] == ["send", "typing", "typing"]


class Scripted:
    """A server that gives these answers in turn."""

    def __init__(self, *answers):
        self.answers, self.bodies = list(answers), []

    def routes(self):
        async def handle(request):
            self.bodies.append(await request.text())
            return self.answers.pop(0)

        return [web.route("*", "/{path:.*}", handle)]


async def test_an_announced_limit_is_kept_without_a_refusal(bot):
    last = respond(200, {"id": "1", "content": "Hi"})
    last.headers.update({"X-RateLimit-Remaining": "0", "X-RateLimit-Reset-After": "60"})
    async with serving(Scripted(last, respond(204, None))) as url:
        bot.configure(base_url=url)
        await bot.adapter.send(HOME, send_request("Hi"))
        with pytest.raises(errors.RateLimited):
            await bot.adapter.send(HOME, send_request("Hi"))
        await bot.adapter.typing(HOME)


@pytest.mark.parametrize("body", ['{"retry_after": 60, "global": true}', "<html>Cloudflare"])
async def test_a_global_limit_holds_every_chat(bot, body):
    async with serving(Scripted(web.Response(status=429, text=body))) as url:
        bot.configure(base_url=url)
        for place in (HOME, bot.group):
            with pytest.raises(errors.RateLimited) as limit:
                await bot.adapter.send(place, send_request("Hi"))
            assert limit.value.whole_bot


async def test_a_reply_that_is_not_permitted_goes_as_a_message(bot):
    server = Scripted(respond(400, {"code": 160002}), respond(200, {"id": "2", "content": "Hi"}))
    async with serving(server) as url:
        bot.configure(base_url=url)
        assert await bot.adapter.send(bot.group, send_request("Hi", reply_to="1")) == "2"
    assert ["message_reference" in body for body in server.bodies] == [True, False]


async def test_the_library_uses_the_proxy_unless_the_host_is_exempt(bot, monkeypatch):
    proxy = Scripted(respond(401, {}))
    async with serving(proxy) as url:
        monkeypatch.setenv("http_proxy", url)
        monkeypatch.setenv("no_proxy", "a.example")
        with pytest.raises(errors.Misconfigured):
            await bot.adapter.listen(bot.inbox)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        await bot.hears(bot.fake.say(USER, "hello"))
    assert len(proxy.bodies) == 1


async def test_an_expired_link_is_renewed(bot):
    inbound = await bot.hears(bot.fake.say(USER, "", file=("a.txt", "text/plain", b"text")))
    bot.fake.link_version += 1
    assert await bot.adapter.download(inbound.attachments[0], 10) == b"text"


@pytest.mark.parametrize("restart", [False, True])
async def test_a_slash_commands_answer_takes_the_place_of_thinking_once(bot, restart):
    command = await bot.hears(bot.fake.slash(USER, "goal", "tidy up", chat=bot.fake.group))
    assert (command.text, command.place, command.addressed) == ("/goal tidy up", bot.group, True)
    if restart:
        await until(lambda: bot.requests("defer"))
        await bot.stop()
        bot.configure()
    for text in ("One.", "One.", "Two."):
        await bot.adapter.send(bot.group, send_request(text, key=text, reply_to=command.ref))
    assert bot.fake.chats[bot.fake.group].texts == ["One.", "Two."]
    assert not (bot.fake.unanswered or bot.fake.refused or bot.fake.pings)


async def test_thinking_ends_without_an_answer_and_a_late_one_still_arrives(bot, monkeypatch):
    monkeypatch.setattr(interactions, "THINKING_SECONDS", 0.01)
    command = await bot.hears(bot.fake.slash(USER, "status"))
    await until(lambda: not bot.fake.unanswered)
    await bot.adapter.send(HOME, send_request("Late.", reply_to=command.ref))
    assert bot.fake.chats[USER].texts == ["Late."]


async def test_a_slow_store_does_not_make_the_deferral_late(bot, monkeypatch):
    monkeypatch.setattr(interactions, "STORE_SECONDS", 0.01)
    bot.inbox.accept = lambda batch: asyncio.Event().wait()
    await bot.start()
    await bot.fake.slash(USER, "status")
    assert await until(lambda: bot.requests("defer"))


async def test_a_command_that_was_not_stored_is_not_acknowledged(bot):
    await bot.start()
    bot.inbox.broken = True
    await bot.fake.slash(USER, "status")
    await until(lambda: bot.inbox.failures)
    bot.inbox.broken = False
    command = await bot.hears(bot.fake.slash(USER, "goal"))
    await bot.adapter.send(HOME, send_request("Done.", reply_to=command.ref))
    assert len(bot.requests("defer")) == 1
