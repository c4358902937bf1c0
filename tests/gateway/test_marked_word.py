"""A marked word is sent down every outgoing path, and is in no request to the platform.

Each path runs unguarded too, which shows that the word really travels that way. The paths are in
`paths_to_a_chat.py`.
"""

import pytest

from tests.adapters.slack.worlds import on_slack
from tests.gateway.chatting import TOOLS, blocking
from tests.gateway.paths_to_a_chat import (
    API_KEY,
    BY_THE_MODEL,
    IN_PIECES,
    NEVER_SHOWN,
    NOTICES,
    ON_SLACK,
    PLUGIN,
    REVIEWED,
    WORD,
    answered,
    thread_name,
)
from tests.gateway.triggers.posting import triggers
from tests.gateway.world import OTHER_OWNER, merged

FILTERED = {"filters": {"patterns": [WORD]}}
DOUBTING = {
    "agent": {
        "gates": [{"builtin": "words", "options": {"words": ["perhaps"], "action": "review"}}]
    }
}
GUARDS = {
    "gate": (blocking(WORD), BY_THE_MODEL + NEVER_SHOWN),
    "sentence gate": (
        blocking(WORD, stream="sentence"),
        IN_PIECES,
    ),
    "words": (
        ({"agent": {"gates": [{"builtin": "words", "options": {"words": [WORD]}}]}}, {}),
        BY_THE_MODEL + NEVER_SHOWN,
    ),
    "gate on notices": (blocking(WORD, surfaces=["final", "notice"]), NOTICES),
    "filter": ((FILTERED, {}), BY_THE_MODEL + NEVER_SHOWN + NOTICES),
    "filter after a review": ((FILTERED | DOUBTING, {}), REVIEWED),
}


async def showing_the_word(world, guard, paths):
    config, files = guard
    base = triggers(world) | {
        "agent": {"guest_toolsets": ["mine"]},
        "plugins": {"enabled": ["says"]},
        "limits": {"messages_per_minute": 1000},
        "platforms": {"api": {"keys": [{"key": API_KEY, "role": "owner"}]}},
    }
    settings = {
        "file_over": 1000,
        "chats": {
            OTHER_OWNER: {"streaming": False, "progress": "arguments"},
            world.platform.group: {"group_context": 1},
        },
    }
    if world.platform.name == "discord":
        settings["auto_thread"] = True
    await world.start(merged(base, config), files | TOOLS | PLUGIN, settings)
    showing = []
    for path in paths:
        world.platform.requests.clear()
        elsewhere = await path(world) or ""
        if WORD[:4] in elsewhere + "".join(it.raw for it in world.platform.requests):
            showing.append(path)
    return [path.__name__ for path in showing]


@pytest.mark.parametrize("guard", GUARDS)
async def test_a_guarded_word_is_in_no_request(each, guard):
    assert await showing_the_word(each, *GUARDS[guard]) == []


async def test_unguarded_the_word_does_travel_those_paths(each):
    paths = [
        it
        for it in BY_THE_MODEL + NOTICES
        if it is not thread_name or each.platform.name == "discord"
    ]
    shown = await showing_the_word(each, ({}, {}), NEVER_SHOWN + paths)
    assert shown == [path.__name__ for path in paths]


@pytest.mark.parametrize("guard", [None, "gate", "filter"])
async def test_on_slack_the_word_travels_only_unguarded(make_world, monkeypatch, guard):
    world = await on_slack(make_world, monkeypatch)
    shown = await showing_the_word(world, GUARDS[guard][0] if guard else ({}, {}), ON_SLACK)
    assert shown == ([] if guard else [path.__name__ for path in ON_SLACK])


async def test_unfiltered_the_word_does_travel_through_a_review(each):
    shown = await showing_the_word(each, (DOUBTING, {}), REVIEWED)
    assert shown == [path.__name__ for path in REVIEWED]


@pytest.mark.parametrize(
    ("guard", "text"),
    [
        ("filter", "BLUE` BIRD `"),
        ("filter", "[BLUE](https://example.com/(((x))))BIRD"),
        ("filter", "> [BLUE](\n> https://example.com)BIRD"),
        ("gate", "```python BLUEBIRD\nx\n```"),
        ("gate", '[x](https://example.com "BLUEBIRD")'),
        ("gate", "[a]: BLUEBIRD"),
    ],
)
async def test_no_markup_gets_the_word_past_its_guard(world, guard, text):
    await world.start(*GUARDS[guard][0])
    await answered(world, text)
    assert WORD not in world.chat().text
