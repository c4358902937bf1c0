"""A block holds whichever way a person came in, and nobody is blocked by mistake."""

import pytest

from tests.adapters.slack.worlds import on_slack
from tests.gateway.chatting import echo, heard, in_group, open_group
from tests.gateway.cli.shell import data, printed, refusal
from tests.gateway.either_store import storage  # noqa: F401
from tests.gateway.linking import link, on
from tests.gateway.review.reviewing import admit_guest
from tests.gateway.world import GUEST, OTHER_OWNER, OWNER, STRANGER

PUBLIC = {"public": True}


async def is_ignored(world, user, **how):
    """The owner's message comes second, so its answer shows that the first was taken in."""
    chat = world.chat(how.get("chat") or user)
    before = len(chat.texts)
    await world.say("unwanted", user, **how)
    await world.ask("/status")
    kept = await world.query("SELECT 1 FROM transcript WHERE text LIKE '%unwanted%'")
    return len(chat.texts) == before and not kept and "unwanted" not in str(heard(world))


async def test_a_public_bot_admits_anyone_as_a_guest(each):
    await each.start(platform=PUBLIC)
    each.model.script = echo
    assert await each.ask("hi", STRANGER) == ["re hi"]
    assert await each.ask("all", STRANGER, **in_group(each)) == ["re [User301] all"]
    assert not each.model.asks[0].tools
    assert await each.ask(f"/block {OWNER}", STRANGER) == ["Only an owner can use /block."]


@pytest.mark.parametrize("way", ["listed", "paired", "group", "public"])
async def test_a_block_holds_whichever_way_they_were_admitted(world, way):
    settings = {"group": open_group(world), "public": PUBLIC}.get(way)
    user, how = OTHER_OWNER if way == "listed" else GUEST, in_group(world) if way == "group" else {}
    await world.start(platform=settings)
    world.model.script = echo
    if way == "paired":
        await admit_guest(world)
    assert (await world.ask("one", user, **how))[0].endswith("one")

    assert f"Blocked telegram:{user}" in (await world.ask(f"/block {user}"))[0]
    assert await is_ignored(world, user, **how)
    assert await is_ignored(world, user)  # which is no pairing code either

    assert await world.ask(f"/unblock telegram:{user}") == [f"Unblocked telegram:{user}."]
    assert (await world.ask("two", user, **how))[0].endswith("two")


async def test_blocked_users_wins_over_every_way_in_and_no_command_lifts_it(each):
    await each.start(platform=PUBLIC | {"blocked_users": [OTHER_OWNER, STRANGER]})
    assert await is_ignored(each, OTHER_OWNER)
    assert await is_ignored(each, STRANGER)
    assert "blocked_users" in (await each.ask(f"/unblock {STRANGER}"))[0]


async def test_a_reply_blocks_the_author_and_their_talk_is_not_kept(each):
    await each.start(platform=open_group(each, group_context=10))
    group = {"chat": each.platform.group}
    spam = await each.say("buy now", GUEST, **group)
    [said] = await each.ask("/block", reply_to=spam, **group)
    assert f"Blocked {each.platform.name}:{GUEST}" in said.replace("`", "")
    assert await is_ignored(each, GUEST, **in_group(each))
    assert not await each.query("SELECT 1 FROM group_talk")
    assert "Unblocked" in (await each.ask("/unblock", reply_to=spam, **group))[0]


async def test_a_reply_to_the_bot_a_forward_or_oneself_blocks_nobody(each):
    await each.start(platform=open_group(each))
    group = {"chat": each.platform.group}
    await each.ask("hi", GUEST, **in_group(each))
    origin = {"type": "user", "date": 1, "sender_user": {"id": STRANGER, "first_name": "S"}}
    forward = await (
        each.say("passed on", GUEST, forward_origin=origin, **group)
        if each.platform.name == "telegram"
        else each.say("", GUEST, message_snapshots=[{"message": {"content": "passed on"}}], **group)
    )
    for target in (max(each.chat(each.platform.group).messages), forward):
        assert "a bot's, a forward" in (await each.ask("/block", reply_to=target, **group))[0]
    own = await each.say("mine", **group)
    assert "your own account" in (await each.ask("/block", reply_to=own, **group))[0]
    assert "as a reply" in (await each.ask("/block"))[0]
    assert "nobody's id" in (await each.ask("/block Ann"))[0]
    assert not await each.query("SELECT 1 FROM blocks")


async def test_on_slack_a_reply_blocks_only_where_one_person_can_be_meant(make_world, monkeypatch):
    world = await (await on_slack(make_world, monkeypatch)).start(platform=PUBLIC)
    group = {"chat": world.platform.group}
    crowded, spam = [await world.say(text, GUEST, **group) for text in ("a question", "spam")]
    await world.say("buy now", STRANGER, reply_to=crowded, **group)
    assert "as a reply" in (await world.ask("!block", reply_to=crowded, **group))[0]
    assert not await world.query("SELECT 1 FROM blocks")
    await world.ask("!block", reply_to=spam, **group)
    assert await world.query("SELECT * FROM blocks") == [{"id": f"slack:U{GUEST}"}]


async def test_a_block_covers_linked_accounts_and_stores_only_ids(make_world):
    world = await (await make_world("telegram", "discord")).start(platform=PUBLIC)
    await link(world, GUEST, STRANGER)
    await link(world, OWNER, OTHER_OWNER)
    assert "your own account" in (await world.ask(f"/block {OTHER_OWNER}"))[0]

    await on(world, "discord").ask(f"/block telegram:{GUEST}")
    assert await is_ignored(on(world, "telegram"), STRANGER)
    rows = await world.query("SELECT * FROM blocks ORDER BY id")
    assert rows == [{"id": f"telegram:{GUEST}"}, {"id": f"telegram:{STRANGER}"}]

    await world.ask(f"/unblock {STRANGER}")
    world.configure(platform=PUBLIC | {"blocked_users": [GUEST]})
    await world.ask("/reload")
    assert await is_ignored(world, STRANGER)


async def test_what_was_written_while_blocked_is_not_caught_up_later(make_world):
    world = await (await make_world("discord")).start(platform=PUBLIC)
    await world.ask("hi", GUEST)
    await world.platform.slash(OWNER, "block", f"<@{GUEST}>")
    await world.sees("Blocked")
    assert await is_ignored(world, GUEST)
    await world.ask(f"/unblock {GUEST}")
    await world.restart()
    await world.ask("back", GUEST)
    assert heard(world) == ["hi", "back"]


async def test_the_command_line_finds_shows_and_blocks_beside_a_gateway(world, storage):  # noqa: F811
    world.storage = storage
    await world.start(platform=PUBLIC | {"blocked_users": [999]})
    await world.ask("hi", GUEST, **{"from": {"id": GUEST, "first_name": "Émile_100%"}})
    await world.ask("hi", STRANGER)

    everyone = {it["id"]: it["status"] for it in await data(world, "people", "list")}
    statuses = {OWNER: "owner", OTHER_OWNER: "owner", GUEST: "guest", STRANGER: "guest"}
    assert everyone == {f"telegram:{k}": v for k, v in (statuses | {999: "blocked"}).items()}
    for text in ("émile_", "%", str(GUEST)):
        assert [it["name"] for it in await data(world, "people", "list", text)] == ["Émile_100%"]
    shown = await data(world, "people", "show", str(GUEST))
    assert (shown["chats"][0]["turns"], shown["spent"]["calls"]) == (1, 1)
    assert "Émile" in await printed(world, "people", "show", f"telegram:{GUEST}")

    assert await printed(world, "people", "block", str(GUEST)) == f"Blocked telegram:{GUEST}.\n"
    assert await is_ignored(world, GUEST)
    blocked = await data(world, "people", "list", "--blocked")
    assert [it["id"] for it in blocked] == [f"telegram:{GUEST}", "telegram:999"]
    await printed(world, "people", "unblock", str(GUEST))
    assert await world.ask("again", GUEST)


async def test_revoking_the_last_owner_works_and_says_that_none_is_left(world):
    await world.start(platform={"allowed_users": []})
    for user in (GUEST, STRANGER):
        await world.ask("let me in", user)
    for waiting in await data(world, "pairing", "list"):
        await printed(world, "pairing", "approve", waiting["code"], "--owner")
    for user, is_last in ((GUEST, False), (STRANGER, True)):
        assert ("no owner left" in await printed(world, "pairing", "revoke", str(user))) == is_last
    assert await data(world, "pairing", "list") == []


async def test_the_command_line_keeps_the_last_owner_and_names_each_mistake(world):
    world.configure()
    await printed(world, "people", "block", f"telegram:{OTHER_OWNER}")
    for command, who, cause in (
        ("block", f"telegram:{OWNER}", "last owner"),
        ("block", "Ann", "PLATFORM:ID"),
        ("block", "telegram:Ann", "numeric ids"),
        ("block", "777", "PLATFORM:ID"),
        ("unblock", "telegram:777", "not blocked"),
        ("show", "telegram:777", "has not written"),
    ):
        assert cause in await refusal(world, "people", command, who)


async def test_pages_of_people_skip_and_repeat_nobody(world, storage, monkeypatch):  # noqa: F811
    world.storage = storage
    monkeypatch.setattr("gateway.cli.people.PAGE", 3)
    await world.start()
    ids = [f"telegram:{number}" for number in range(95, 112)]
    for who in ids[::2]:
        await world.query("INSERT INTO blocks VALUES (?) RETURNING id", who)
    for who in ids[1:]:
        await world.query("INSERT INTO paired VALUES (?, '', 'guest') RETURNING id", who)
    assert sorted(it["id"] for it in await data(world, "people", "list")) == sorted(ids)
