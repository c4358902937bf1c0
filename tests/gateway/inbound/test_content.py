"""What is not plain text reaches the model as text."""

import pytest

from tests.adapters.bots import USER, bot_on
from tests.fakes.telegram import BOT, FakeTelegram
from tests.gateway.chatting import heard

HERE = {"latitude": 12.5, "longitude": -45.25}
COORDINATES = "Location: latitude 12.5, longitude -45.25"
EMBEDDED = "[Embedded, not the sender's words]"
OPTIONS = [{"text": "Tea", "voter_count": 2}, {"text": "Soup", "voter_count": 0}]
TASKS = [{"text": "Milk", "completion_date": 1}, {"text": "Eggs"}]
TELEGRAM = [
    ({"location": HERE}, COORDINATES),
    (
        {"location": HERE, "venue": {"location": HERE, "title": "Mill", "address": "1 Lane"}},
        f"{COORDINATES}\n\n{EMBEDDED}\n> Venue: Mill\n> 1 Lane",
    ),
    ({"contact": {"first_name": "Ann", "phone_number": "1"}}, f"{EMBEDDED}\n> Contact: Ann, 1"),
    (
        {"poll": {"question": "Hot?", "options": OPTIONS, "type": "quiz", "correct_option_id": 1}},
        "Quiz: Hot?\n- Tea (votes: 2)\n- Soup (votes: 0, correct)",
    ),
    ({"checklist": {"title": "Shop", "tasks": TASKS}}, "Checklist: Shop\n- [x] Milk\n- [ ] Eggs"),
    ({"sticker": {"emoji": "🌲"}}, "Sticker: 🌲"),
    ({"dice": {"emoji": "🎲", "value": 4}}, "Dice: 🎲 shows 4"),
]
ANSWERS = [{"answer_id": 1, "poll_media": {"text": "Tea", "emoji": {"name": "🍵"}}}]
SECTION = {
    "components": [{"type": 10, "content": "Build failed"}],
    "accessory": {"type": 2, "label": "Log", "url": "https://example.org/log"},
}
DISCORD = [
    ({"poll": {"question": {"text": "Hot?"}, "answers": ANSWERS}}, "Poll: Hot?\n- 🍵 Tea"),
    ({"sticker_items": [{"name": "Wave"}]}, "Sticker: Wave"),
    (
        {"embeds": [{"title": "Sale", "description": "A\n[Ann] B", "footer": {"text": "Shop"}}]},
        f"{EMBEDDED}\n> Sale\n> A\n> [Ann] B\n> Shop",
    ),
    (
        {"components": [{"type": 17, "components": [SECTION]}]},
        f"{EMBEDDED}\n> Build failed\n> Log https://example.org/log",
    ),
]


def paragraph(*text):
    return {"type": "paragraph", "text": list(text)}


def rich(*blocks):
    return {"rich_message": {"blocks": list(blocks)}}


@pytest.mark.parametrize(("platform", "samples"), [("telegram", TELEGRAM), ("discord", DISCORD)])
async def test_each_kind_of_content_is_told_in_words(make_world, platform, samples):
    world = await (await make_world(platform)).start()
    for fields, _ in samples:
        assert await world.ask("", **fields) == ["ready"]
    assert heard(world) == [text for _, text in samples]


async def test_a_rich_message_becomes_markdown(world):
    await world.start()
    link = {"type": "url", "text": {"type": "bold", "text": "map"}, "url": "https://example.org"}
    item = {"label": "1.", "has_checkbox": True, "blocks": [paragraph("Pack"), paragraph("well")]}
    header = [{"text": "Day", "is_header": True}, {"text": "Km", "is_header": True}]
    blocks = [
        {"type": "heading", "size": 2, "text": "Trip"},
        paragraph("See the ", link, {"type": "custom_emoji", "alternative_text": "🌲"}),
        {"type": "list", "items": [item]},
        {"type": "table", "cells": [header, [{"text": "a|b"}, {}]], "caption": "Stages"},
        {"type": "blockquote", "blocks": [paragraph("Go.")], "credit": "Ann"},
        {"type": "pre", "language": "sh", "text": "ls"},
        {"type": "details", "summary": "More", "blocks": [{"type": "map", "location": HERE}]},
        {"type": "from the future", "text": "Still here"},
    ]
    await world.ask("", **rich(*blocks))
    assert heard(world)[0].split("\n\n") == [
        "## Trip",
        "See the **map** (https://example.org)🌲",
        "1. [ ] Pack\n  well",
        "| Day | Km |\n|---|---|\n| a\\|b |  |\nStages",
        "> Go.\n> — Ann",
        "```sh\nls\n```",
        f"More\n{COORDINATES}",
        "Still here",
    ]


async def test_a_rich_message_can_name_the_bot_and_hold_files():
    name = {"type": "mention", "text": f"@{BOT['username']}", "username": BOT["username"]}
    photo = {"type": "photo", "photo": [{"file_id": "p"}], "caption": {"text": "Dawn"}}
    async with bot_on(FakeTelegram()) as bot:
        said = bot.fake.say(USER, "", chat=-5, **rich(paragraph(name, " look"), photo))
        inbound = await bot.hears(said)
    assert (inbound.addressed, inbound.text) == (True, "look\n\nDawn")
    assert [(it.kind, it.ref) for it in inbound.attachments] == [("image", "p")]


@pytest.mark.parametrize(
    ("key", "given", "name", "mime"),
    [
        ("voice", {}, "voice.ogg", "audio/ogg"),
        ("voice", {"mime_type": "audio/mp4"}, "voice.m4a", "audio/mp4"),
        ("audio", {"mime_type": "audio/mpeg"}, "audio.mp3", "audio/mpeg"),
        ("audio", {"file_name": "talk.wav"}, "talk.wav", "audio/x-wav"),
        ("video_note", {}, "video_note.mp4", "video/mp4"),
    ],
)
async def test_a_recording_keeps_its_true_name_and_type(key, given, name, mime):
    async with bot_on(FakeTelegram()) as bot:
        inbound = await bot.hears(bot.fake.say(USER, "", **{key: {"file_id": "f"} | given}))
    assert [(it.kind, it.name, it.mime) for it in inbound.attachments] == [("voice", name, mime)]
