"""Who is admitted, as what, and within which limits."""

import re

import pytest

from gateway.store import pairing
from tests.fakes.chat import until
from tests.gateway.chatting import ends, heard, mid_answer
from tests.gateway.world import GUEST, OTHER_OWNER, OWNER, STRANGER

ROLE = 555


async def pair(world, user, role="guest"):
    [offer] = await world.ask("hello?", user)
    code = re.search(r"approve (\w{8})", offer)[1]
    return await world.node.services.db.write(pairing.approve, code, role, world.clock.now())


async def ignored(world, user, **how):
    """Whether a message gets no answer, shown by a later one from an owner that does."""
    before = len(world.model.asks)
    await world.say("anyone there?", user, **how)
    await world.ask("hello", **how)
    return len(world.model.asks) == before + 1


async def test_an_owner_is_answered_in_any_group_and_others_only_in_listed_ones(each):
    listed, other = each.platform.group, each.platform.group + 1
    await each.start(platform={"allowed_chats": [listed]})
    assert await each.ask("hi", GUEST, chat=listed, mention=True) == ["ready"]
    assert await ignored(each, GUEST, chat=other, mention=True)
    assert each.chat(other).texts == ["ready"]
    assert "private" in (await each.ask("hi", GUEST))[0]


@pytest.mark.parametrize("free", [False, True])
async def test_in_a_group_an_unknown_command_is_another_bots_unless_it_names_this_one(each, free):
    group = each.platform.group
    await each.start(platform={"free_chats": [group] * free})
    await each.say("/roll", chat=group)
    [usage] = await each.ask("/usage", chat=group)
    assert "tokens" in usage
    [unknown] = await each.ask("/roll", chat=group, mention=True)
    assert "/help" in unknown
    assert len(each.chat(group).texts) == 2


async def test_a_guest_has_only_the_granted_toolsets_and_no_owners_command(world):
    await world.start({"agent": {"guest_toolsets": ["memory"]}})
    await pair(world, GUEST)
    await world.ask("hi", GUEST)
    assert "memory" in world.model.asks[0].tools
    assert not {"read_file", "schedule"} & set(world.model.asks[0].tools)
    for command in ("/model other", "/reload", "/approve"):
        assert "Only an owner" in (await world.ask(command, GUEST))[0]
    assert "Hooks" not in (await world.ask("/status", GUEST))[0]


async def test_a_discord_role_makes_a_guest_in_its_server(make_world):
    world = await (await make_world("discord")).start(platform={"allowed_roles": [ROLE]})
    group = world.platform.group
    world.platform.roles[GUEST].append(ROLE)
    assert "a guest" in (await world.ask("/status", GUEST, chat=group))[0]
    world.platform.roles[GUEST].clear()
    assert await ignored(world, GUEST, chat=group, mention=True)


@pytest.mark.parametrize("role", ["guest", "owner"])
async def test_pairing_admits_a_stranger_in_the_role_that_was_approved(each, role):
    await each.start()
    await pair(each, STRANGER, role)
    assert each.model.asks == []
    assert role in (await each.ask("/status", STRANGER))[0]
    assert await each.ask("hi", STRANGER) == ["ready"]


async def test_a_code_expires(world):
    await world.start()
    code = re.search(r"approve (\w{8})", (await world.ask("hello?", STRANGER))[0])[1]
    late = world.clock.now() + pairing.CODE_SECONDS + 1
    assert await world.node.services.db.write(pairing.approve, code, "guest", late) is None


async def test_rights_are_looked_up_when_a_queued_message_runs(world):
    await world.start()
    who = await pair(world, GUEST)
    go = await mid_answer(world, user=GUEST, chat=GUEST)
    await world.say("queued", GUEST)
    await world.say("/status", GUEST)
    await world.sees("1 queued", GUEST)
    await world.node.services.db.write(pairing.revoke, who)
    await ends(world, go)
    assert heard(world) == ["hello"]
    assert world.chat(GUEST).texts[-1] == "You no longer have access to this bot."


async def test_strangers_fill_neither_the_store_nor_the_send_budget(each):
    await each.start()
    for user in [*range(1000, 1040)] * 2:
        await each.say("let me in", user)
    await each.ask("hello")
    sent = [len(each.chat(user).shown) for user in range(1000, 1040)]
    assert (max(sent), sum(sent)) == (1, pairing.MAX_PENDING)
    for table in ("seen", "sessions"):
        assert len(await each.query(f"SELECT 1 FROM {table}")) == 1


async def test_messages_past_the_limit_a_minute_get_a_few_notices_and_others_are_served(each):
    await each.start({"limits": {"messages_per_minute": 2}})
    for number in range(20):
        await each.say(str(number))
    await each.sees("limit of 2 messages a minute")
    await each.say("/stop")
    assert await each.ask("hello", OTHER_OWNER) == ["ready"]
    assert len(each.model.asks) <= 5  # the minute may turn meanwhile
    assert each.chat().text.count("over the limit") <= 6


async def test_the_default_limits_take_a_burst_of_thirty_messages(world):
    await world.start()
    for number in range(30):
        await world.say(str(number))
    await until(lambda: world.chat().texts == ["ready"] * 30)
    assert heard(world) == [*map(str, range(30))]


@pytest.mark.parametrize(
    ("limit", "whose", "others"),
    [("user_tokens_per_day", "your", True), ("bot_tokens_per_day", "this bot's", False)],
)
async def test_a_token_limit_gets_a_notice_and_ends_with_the_day(world, limit, whose, others):
    await world.start({"limits": {limit: 100, "message_age": 10**6}})
    await world.ask("one")
    assert f"{whose} limit of 100 tokens" in (await world.ask("two", OWNER))[0]
    assert (await world.ask("three", OTHER_OWNER) == ["ready"]) == others
    world.clock.skip(86_400)
    assert await world.ask("four") == ["ready"]


async def test_compress_keeps_to_the_token_limit(world):
    await world.start({"limits": {"user_tokens_per_day": 100}})
    await world.ask("one")
    assert "limit of 100 tokens" in (await world.ask("/compress"))[0]


async def test_a_message_that_is_too_long_or_too_old_gets_a_notice(each):
    await each.start({"limits": {"message_chars": 10}})
    assert "too long" in (await each.ask("x" * 11))[0]
    each.clock.skip(2 * 86_400)
    assert "too old" in (await each.ask("hello"))[0]
    assert each.model.asks == []


async def test_a_full_queue_says_that_it_skipped_a_message(world):
    go = await mid_answer(await world.start({"limits": {"queued_messages": 1}}))
    await world.say("one too many")
    await world.sees("skipped")
    await ends(world, go)
    assert heard(world) == ["hello"]
