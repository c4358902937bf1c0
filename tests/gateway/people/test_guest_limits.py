"""Guests have limits of their own, which never fall on an owner or a trigger."""

import asyncio

import pytest

from gateway.config import load_config
from gateway.config.limits import all_guests_per_day, limits_for
from gateway.store import counters
from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.gateway.chatting import echo, heard, in_group, open_group, use
from tests.gateway.cli.shell import sluice
from tests.gateway.world import GUEST, OWNER, STRANGER

PUBLIC = {"public": True}


def guests(**limits):
    return {"limits": {"guests": limits}}


async def flood(world, text, count, user=GUEST, **how):
    """The owner's command comes last, so its answer shows that all of the flood was taken in."""
    for _ in range(count):
        await world.say(text, user, **how)
    await world.ask("/status")


@pytest.fixture
def one_minute(monkeypatch):
    """Keep the counts of a test in one minute, whenever it runs."""
    count = counters.count_message
    monkeypatch.setattr(counters, "count_message", lambda tx, who, _, now: count(tx, who, 0, now))


@pytest.mark.parametrize(
    ("config", "platform", "messages", "together"),
    [
        ({}, {}, 300, (None, None)),
        ({"limits": {"messages_per_minute": 7, "bot_cost_per_day": 5}}, {}, 7, (None, None)),
        ({}, PUBLIC, 20, (20_000_000, None)),
        ({"limits": {"messages_per_minute": 7, "bot_tokens_per_day": 100}}, PUBLIC, 7, (80, None)),
        ({"limits": {"bot_cost_per_day": 5, "guests": {}}}, {}, 300, (160_000_000, 4)),
        (guests(messages_per_minute=50, bot_tokens_per_day=10**9), PUBLIC, 50, (160_000_000, None)),
    ],
)
async def test_a_guests_limit_is_the_one_set_or_else_the_lower_default(
    world, config, platform, messages, together
):
    world.configure(config, platform=platform)
    settings = load_config(world.home).settings
    assert limits_for(settings, "telegram", guest=True).messages_per_minute == messages
    assert all_guests_per_day(settings) == together
    owners = limits_for(settings, "telegram", guest=False)
    assert owners.messages_per_minute == settings.limits.messages_per_minute


async def test_a_flood_gets_few_answers_and_few_notices_and_spares_the_owner(world, one_minute):
    await world.start(guests(messages_per_minute=2), platform=PUBLIC)
    await flood(world, "hi", 12)
    await flood(world, "/stop", 12)
    assert len(heard(world)) == 2
    assert world.chat(GUEST).text.count("limit of 2 messages a minute") == 3
    assert len(world.chat(GUEST).texts) == 2 + 3 + 3
    for _ in range(3):
        assert await world.ask("hi") == ["ready"]


async def test_many_guests_cannot_fill_a_group_with_notices(world, one_minute):
    await world.start(guests(message_chars=5), platform=open_group(world))
    for user in range(GUEST, GUEST + 10):
        await world.say("far too long", user, **in_group(world))
    await world.ask("/status")
    assert len(world.chat(world.platform.group).texts) == 6


async def test_the_notice_of_spent_tokens_is_no_flood_either(world, one_minute):
    await world.start(guests(user_tokens_per_day=1), platform=PUBLIC)
    await flood(world, "hi", 9)
    assert len(heard(world)) == 1
    assert world.chat(GUEST).text.count("your limit of 1 tokens") == 3
    assert "of 1 tokens" in (await world.ask("/usage", GUEST))[0]


async def test_a_public_guest_has_small_sizes_and_an_owner_has_not(world):
    await world.start(platform=PUBLIC)
    world.model.script = lambda _: Reply("Read.")
    file = ("big.txt", "text/plain", b"a" * (5 * 2**20 + 1))
    assert "limit is 20,000" in (await world.ask("a" * 20_001, GUEST))[0]
    assert "limit is 5 MB" in (await world.ask("see", GUEST, file=file))[0]
    assert await world.ask("a" * 20_001) == ["Read."]


async def test_a_public_guest_has_few_jobs_tasks_goal_turns_and_waiting_messages(world):
    await world.start(
        guests(jobs=1, queued_messages=3) | {"agent": {"guest_toolsets": ["schedule"]}},
        platform=PUBLIC,
    )
    job = {"action": "add", "when": "in 1 hour", "text": "stretch"}
    await use(world, "schedule", GUEST, **job)
    assert "may have 1 jobs" in await use(world, "schedule", GUEST, **job)
    assert "at most 5 turns" in (await world.ask("/goal --max-turns 6 win", GUEST))[0]

    world.model.script = lambda _: Reply(pieces=[asyncio.Event()])
    for text in ("/background a", "/background b", "/background c"):
        await world.say(text, GUEST)
    await world.sees("2 tasks of yours are running already", GUEST)
    for text in "abcd":
        await world.say(text, GUEST)
    await world.sees("3 are already waiting", GUEST)
    await world.say("/goal win", STRANGER)
    await world.sees("Goal set", STRANGER)
    assert await world.query("SELECT 1 FROM sessions WHERE goal LIKE '%\"max_turns\":5%'")


async def test_a_trigger_is_not_held_to_a_guests_limits(world):
    trigger = {"secret": "s" * 20, "to": f"telegram:{OWNER}", "prompt": "Say it."}
    config = guests(user_tokens_per_day=1, bot_tokens_per_day=1, message_chars=2)
    await world.start(config | {"triggers": {"ci": trigger}}, platform=PUBLIC)
    world.model.script = echo
    url, headers = f"http://127.0.0.1:{world.node.port}/triggers/ci", {}
    headers["Authorization"] = f"Bearer {trigger['secret']}"
    for text in ("first build", "second build"):
        async with world.node.services.http.post(url, data=text, headers=headers) as response:
            assert response.status == 202
        await until(lambda text=text: text in world.chat().text)
    assert await world.ask("hi", GUEST) == ["re hi"]  # nor does it spend what is theirs


async def test_doctor_warns_of_what_anyone_could_use(world):
    chats = {world.platform.group: {"guest_toolsets": ["web"]}}
    platform = PUBLIC | {"chats": chats, "blocked_users": [OWNER]}
    world.configure({"agent": {"guest_toolsets": ["documents", "core"]}}, platform=platform)
    said = (await sluice(world, "doctor")).stdout
    assert "Telegram is public. A guest has 20 messages a minute" in said
    assert "has the toolset web" in said
    assert "has the toolset core" in said
    assert "has the toolset documents" not in said
    assert f"owners in blocked_users, which wins: {OWNER}" in said
