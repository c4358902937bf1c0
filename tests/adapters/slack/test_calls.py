"""What the adapter asks of Slack: once, within the limits, and with the token kept at home."""

import re
from pathlib import Path

import pytest
import yaml
from aiohttp import web

from adapters import errors
from adapters.slack import Settings
from adapters.slack.files import is_slacks
from adapters.slack.manifest import MANIFEST
from adapters.types import Attachment, Place
from tests.adapters.bots import USER, on, send_request
from tests.fakes.chat import Fault, until
from tests.fakes.server import serving
from tests.fakes.slack import ALL_SCOPES

ASKED_FOR = yaml.safe_load(MANIFEST)["oauth_config"]["scopes"]["bot"]


@pytest.fixture
async def home(bot):
    return await bot.adapter.direct_chat(f"U{USER}")


@pytest.mark.parametrize(
    ("fault", "error", "maybe_sent"),
    [
        (Fault(drop=True), errors.Transient, True),
        (Fault(502, "<html>Bad gateway"), errors.Transient, True),
        (Fault(400, "internal_error"), errors.Transient, True),
        (Fault(retry_after=7), errors.RateLimited, None),
        (Fault(400, "token_revoked"), errors.Misconfigured, None),
        (Fault(400, "invalid_blocks"), errors.FormatRejected, None),
        (Fault(400, "is_archived"), errors.Unreachable, None),
        (Fault(400, "cannot_reply_to_message"), errors.ThreadGone, None),
        (Fault(400, "something_new"), errors.PlatformError, None),
    ],
)
async def test_a_failed_send_is_one_request_and_the_right_error(
    bot, home, fault, error, maybe_sent
):
    bot.fake.fault = on("send", fault)
    with pytest.raises(errors.PlatformError) as raised:
        await bot.adapter.send(home, send_request("Hello"))
    assert (raised.type, getattr(raised.value, "maybe_sent", None)) == (error, maybe_sent)
    assert len(bot.requests("send")) == 1


@pytest.mark.paced
async def test_all_chats_together_keep_within_a_methods_tier(bot, home):
    other = await bot.adapter.direct_chat("U7")
    bot.fake.enforce_rates = True
    sent = [(it, await bot.adapter.send(it, send_request("A"))) for it in (home, other)]
    with pytest.raises(errors.RateLimited) as raised:
        for place, message in sent * 30:
            await bot.adapter.edit(place, message, send_request("B"))
    assert len(bot.requests("edit")) == 50 and 0 < raised.value.seconds <= 60
    await bot.adapter.delete(*sent[0])


async def test_slacks_wait_for_a_method_is_kept_in_every_chat(bot, home):
    bot.fake.fault = on("edit", Fault(retry_after=30))
    for place in (home, Place("C9000", private=False)):
        with pytest.raises(errors.RateLimited):
            await bot.adapter.edit(place, "1.000000", send_request("B"))
    assert len(bot.requests("edit")) == 1


async def test_formatting_is_native_and_the_fallback_has_every_word(bot, home):
    [chunk] = bot.adapter.render(
        "**a** [b](https://b.test) (https://c.test/d).\n> e\n```py\n<f>\n```"
    )
    await bot.adapter.send(home, send_request(chunk))
    sent = bot.requests("send")[0].params
    prose, quote, code = sent["blocks"][0]["elements"]
    assert [it for it in prose["elements"] if len(it) > 2 or "url" in it] == [
        {"type": "text", "text": "a", "style": {"bold": True}},
        {"type": "link", "url": "https://b.test", "text": "b"},
        {"type": "link", "url": "https://c.test/d"},
    ]
    assert quote == {"type": "rich_text_quote", "elements": [{"type": "text", "text": "e"}]}
    assert (code["type"], code["language"]) == ("rich_text_preformatted", "py")
    assert sent["text"] == "a b (https://b.test) (https://c.test/d).\ne\n&lt;f&gt;"


@pytest.mark.parametrize("link_previews", [False, True])
async def test_links_unfurl_only_if_the_operator_wants_that(bot, home, link_previews):
    bot.configure(link_previews=link_previews)
    await bot.adapter.send(home, send_request("https://a.test/cat.png"))
    assert bool(bot.fake.unfurled) == link_previews


async def test_a_file_appears_before_the_message_after_it(bot, home):
    bot.fake.scan_seconds = 0.1
    await bot.adapter.send_file(home, "a.txt", b"a", "key")
    await bot.adapter.send(home, send_request("That is the file."))
    assert [bool(it.file) for it in bot.fake.chats[USER].messages.values()] == [True, False]


@pytest.mark.parametrize(("step", "maybe_sent"), [("upload", False), ("file", True)])
async def test_an_upload_is_in_doubt_only_from_its_last_step(bot, home, step, maybe_sent):
    bot.fake.fault = on(step, Fault(drop=True))
    with pytest.raises(errors.Transient) as raised:
        await bot.adapter.send_file(home, "a.txt", b"a", "key")
    assert raised.value.maybe_sent == maybe_sent


def test_only_slacks_own_addresses_may_have_the_token():
    base = Settings().base_url
    assert is_slacks("https://files.slack.com/files-pri/T1-F1/a.png", base)
    assert is_slacks("https://files.slack-gov.com/a", "https://slack-gov.com/api")
    others = [
        "http://files.slack.com/a",
        "https://files.slack.com.a.test/",
        "https://notslack.com/",
    ]
    others += [
        "https://files.slack.com@a.test/",
        "https://a.test/.slack.com",
        "/a",
        "https://[",
        "",
    ]
    assert not [it for it in others if is_slacks(it, base)]


async def test_the_token_follows_no_file_to_another_server(bot):
    class Elsewhere:
        tokens = []

        def routes(self):
            return [web.get("/file", self.serve)]

        async def serve(self, request):
            self.tokens.append(request.headers.get("Authorization"))
            return web.Response(body=b"data")

    async with serving(Elsewhere()) as url:
        with pytest.raises(errors.PlatformError, match="not on Slack's own"):
            await bot.adapter.download(Attachment("file", f"{url}/file"), 10)
        bot.fake.moved["F0"] = f"{url}/file"
        redirected = Attachment("file", f"{bot.url}/files-pri/F0")
        assert await bot.adapter.download(redirected, 10) == b"data"
    assert Elsewhere.tokens == [None]


async def test_a_sign_in_page_is_not_taken_for_the_file(bot):
    inbound = await bot.hears(bot.fake.say(USER, "", file=("a.txt", "text/plain", b"a")))
    bot.fake.scopes.remove("files:read")
    with pytest.raises(errors.PlatformError, match="files:read"):
        await bot.adapter.download(inbound.attachments[0], 1000)


async def test_the_manifest_and_the_manual_have_exactly_the_scopes_that_are_used(bot, home):
    bot.fake.kinds |= {1: "mpim", 2: "groups"}
    inbound = await bot.hears(bot.fake.say(USER, "hello"))
    await bot.adapter.send(home, send_request("Hello"))
    await bot.adapter.send_file(home, "a.txt", b"a", "key")
    await bot.adapter.react(home, inbound.ref)
    await bot.stop()
    await bot.start()
    await until(lambda: bot.fake.scopes_used | {"app_mentions:read"} == set(ASKED_FOR), 5)
    manual = (Path(__file__).parents[3] / "docs/slack.md").read_text()
    documented = re.findall(r"`(\w+:\w+)`", "".join(re.findall(r"(?m)^\| `.*", manual)))
    assert sorted(ASKED_FOR) == sorted(ALL_SCOPES) == sorted(documented)


@pytest.mark.parametrize(
    ("wrong", "named"), [("token", "SLACK_BOT_TOKEN"), ("app_token", "SLACK_APP_TOKEN")]
)
async def test_one_token_in_the_others_place_is_named(bot, wrong, named):
    bot.configure(**{wrong: bot.fake.app_token if wrong == "token" else bot.fake.token})
    [error] = [it for it in await bot.adapter.check() if it.level == "error"]
    assert named in error.fix
