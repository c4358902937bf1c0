"""All that people send on Slack arrives, and only their own words count as theirs."""

import pytest

from adapters.types import Forward, Place
from tests.adapters.bots import USER, send_request
from tests.fakes.chat import until
from tests.fakes.slack_workspace import BOT, id_of, ts_of


def text(words, **style):
    return {"type": "text", "text": words, "style": style}


def box(kind, *elements, **more):
    return {"type": f"rich_text_{kind}", "elements": list(elements)} | more


def rich(*boxes):
    return {"type": "rich_text", "elements": list(boxes)}


async def test_rich_text_arrives_as_markdown(bot):
    line = box(
        "section",
        *(text("Very ", bold=True), text("x < y", code=True), text(", ask ")),
        *({"type": "user", "user_id": "U7"}, text(" "), {"type": "broadcast", "range": "here"}),
        *({"type": "emoji", "name": "wave", "unicode": "1f44b"}, text(" or see ")),
        {"type": "link", "url": "https://a.test/?b&c", "text": "this"},
        *(text(" and "), {"type": "link", "url": "http://setup.py", "text": "setup.py"}),
        text("\n"),
    )
    steps = box("list", box("section", text("mix")), style="ordered", offset=2, indent=1)
    blocks = [rich(line, steps, box("quote", text("a\nb")), box("preformatted", text("x = *y*")))]
    cells = [{"type": "raw_text", "text": "Tea"}, rich(box("section", text("2", bold=True)))]
    table = {"id": 1, "blocks": [{"type": "table", "rows": [cells]}]}
    inbound = await bot.hears(bot.fake.say(USER, "fallback", blocks=blocks, attachments=[table]))
    assert inbound.text.split("\n") == [
        "**Very** `x < y`, ask @User7 @here👋 or see [this](https://a.test/?b&c) and setup.py",
        *("    3. mix", "> a", "> b", "```", "x = *y*", "```", "| Tea | **2** |"),
    ]
    assert (inbound.sender_name, inbound.embeds) == (f"User{USER}", "")


async def test_without_blocks_the_text_is_decoded_once(bot):
    await bot.start()
    said = "<@U7> <#C1|general> <!here> <https://a.test/?b&amp;c|it> &amp;lt; <mailto:a@b.c|a@b.c>"
    event = {"type": "message", "user": f"U{USER}", "text": said, "ts": bot.fake.next_ts()}
    inbound = await bot.hears(bot.fake.emit(USER, event))
    assert inbound.text == "@User7 #general @here [it](https://a.test/?b&c) &lt; a@b.c"


@pytest.mark.parametrize(
    ("typed", "arrives"),
    [
        ("`!goal win`", "/goal win"),
        (f"<@{BOT}> !status", "/status"),
        ("`!goal` is?", "`!goal` is?"),
    ],
)
async def test_a_command_gets_through_after_a_mention_or_copied_as_code(bot, typed, arrives):
    assert (await bot.hears(bot.fake.say(USER, typed, chat=bot.fake.group))).text == arrives


async def test_a_shared_message_is_a_forward_and_never_a_mention(bot):
    file = "a.png", "image/png", b"png"
    sharing = bot.fake.share(USER, 7, "!status", mention=True, file=file, chat=bot.fake.group)
    inbound = await bot.hears(sharing)
    [image] = inbound.forwards[0].attachments
    assert inbound.forwards == (Forward("User7", "@Sluice !status", (image,)),)
    assert (inbound.text, inbound.addressed, image.kind) == ("", False, "image")


async def test_a_preview_is_an_embed_and_one_that_comes_late_corrects_its_message(bot):
    card = {"title": "Tea &amp; cake", "from_url": "https://a.test", "text": "Recipes"}
    card["fields"] = [{"title": "Serves", "value": "4"}]
    first = await bot.hears(bot.fake.say(USER, "see"))
    later = await bot.hears(bot.fake.change(USER, id_of(first.ref), attachments=[card]))
    assert (later.corrects, later.text) == (first.id, "see")
    assert later.embeds == "Tea & cake\nhttps://a.test\nRecipes\nServes: 4"


async def test_each_edit_arrives_though_slack_dates_them_alike_and_a_reply_is_no_edit(bot):
    first = await bot.hears(bot.fake.say(USER, "one"))
    await bot.fake.change(USER, id_of(first.ref), reply_count=1)
    for version in ("two", "three"):
        edit = await bot.hears(bot.fake.change(USER, id_of(first.ref), version))
        assert (edit.text, edit.corrects, edit.at) == (version, first.id, first.at)


@pytest.mark.parametrize(
    ("fields", "kind"),
    [
        ({"subtype": "slack_audio", "mimetype": "video/mp4"}, "voice"),
        ({"subtype": "slack_video", "mimetype": "video/mp4"}, "other"),
        ({"is_external": True}, "other"),
        ({"mode": "tombstone", "url_private": None}, "other"),
        ({"file_access": "check_file_info", "url_private": None}, "file"),
    ],
)
async def test_each_kind_of_file_is_told_apart(bot, fields, kind):
    file = bot.fake.add_file("clip", "text/plain", b"data") | fields
    [attachment] = (await bot.hears(bot.fake.say(USER, "", files=[file]))).attachments
    assert attachment.kind == kind
    assert kind == "other" or await bot.adapter.download(attachment, 4) == b"data"


async def test_apps_and_slacks_own_notices_are_ignored(bot):
    await bot.start()
    await bot.fake.say(7, "beep", chat=USER, bot_id="B7")
    await bot.fake.say(USER, "set the topic", subtype="channel_topic")
    assert (await bot.hears(bot.fake.say(USER, "hello"))).text == "hello"


async def test_a_thread_quotes_its_start_once_for_each_sender_and_again_after_a_command(bot):
    await bot.start()
    section = {"type": "section", "text": {"type": "mrkdwn", "text": "<https://a.test|Disk> full"}}
    app = {"bot_id": "B1", "blocks": [section], "file": ("a.log", "text/plain", b"a")}
    alert = await bot.fake.say(7, "Alert", chat=bot.fake.group, **app)
    where = {"chat": bot.fake.group, "thread": alert, "mention": True}
    said = [(USER, "why?"), (USER, "and?"), (8, "how?"), (USER, "!status"), (USER, "why?")]
    heard = [await bot.hears(bot.fake.say(user, words, **where)) for user, words in said]
    assert [bool(it.quote) for it in heard] == [True, False, True, False, True]
    first = heard[0]
    assert (first.quote, first.quote_author) == ("[Disk](https://a.test) full", "User7")
    assert first.quote_attachments[0].name == "a.log" and not first.quote_is_ours
    assert first.place == Place(f"C{bot.fake.group}", ts_of(alert), private=False)


@pytest.mark.parametrize("auto_thread", [False, True])
async def test_a_thread_needs_no_mention_if_it_is_the_bots(bot, auto_thread):
    bot.configure(auto_thread=auto_thread)
    say, group = bot.fake.say, bot.fake.group
    asked = await bot.hears(say(USER, "start", chat=group, mention=True))
    answer = await bot.adapter.send(asked.place, send_request("Hello"))
    for thread in (7, id_of(asked.ref), id_of(answer)):
        await say(USER, "more", chat=group, thread=thread)
    await until(lambda: len(bot.inbox.stored) == 4)
    assert [it.addressed for it in bot.inbox.stored.values()] == [True, False, auto_thread, True]
