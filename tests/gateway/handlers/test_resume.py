"""Going back to a conversation gives the model the history that it had."""

import re
import shutil

from gateway.config.settings import StorageSettings
from gateway.schedule import DAY
from gateway.store import retention
from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.gateway.chatting import Cast, blocking, echo, ends, mid_answer, open_group, use, verdict
from tests.gateway.masking.planted import ADDRESS, MASKING, SAID, placeholders
from tests.gateway.outside import sql
from tests.gateway.review import reviewing
from tests.gateway.store.make_store import STORES
from tests.gateway.world import GUEST, OTHER_OWNER, OWNER

BUSY = {"limits": {"messages_per_minute": 1000}}


async def talk(world, *texts, **how):
    return [answer for text in texts for answer in await world.ask(text, **how)][-1]


async def history(world, **how):
    await world.ask("and now?", **how)
    return [it["content"] for it in world.model.asks[-1].messages[:-1]]


async def test_history_comes_back_as_it_was_with_its_summary(either):
    await either.start(BUSY)
    await talk(either, "About apples", "So. " * 400, "And. " * 300)
    either.model.replies("They spoke of apples.", "ready")
    assert "Compressed" in await talk(either, "/compress")
    await use(either, "schedule", action="list")
    either.model.script = echo
    await talk(either, "a slip", "/undo", "the last")
    before, asks = either.model.asks[-1].wire_messages, len(either.model.asks)
    assert "They spoke of apples." in before[0]["content"]
    listed = await talk(either, "/new", "About pears", "/new", "/new", "/resume")
    assert re.search(r"1\. .?About pears.?, 1 turn,.*\n2\. .?About apples.?, 5 turns", listed)
    assert len(either.model.asks) == asks + 1

    await either.restart()
    assert "About apples" in await talk(either, "/resume 2")
    assert (await history(either))[-1] == "re the last"
    assert either.model.asks[-1].wire_messages[:-2] == before
    await talk(either, "/resume 1")
    assert await history(either) == ["About pears", "re About pears"]
    await talk(either, "/resume 1", "/undo", "/retry")
    assert [it["content"] for it in either.model.asks[-1].messages[-2:]] == ["Over.", "the last"]


async def test_a_wrong_number_changes_nothing_and_nobody_sees_another_s_list(world):
    await world.start(BUSY)
    await talk(world, "first", "/new", "second")
    for typed in ("0", "2", "-1", "x", "9" * 30, "page 0", "page 2", "²"):
        assert "/resume" in await talk(world, f"/resume {typed}")
    assert await history(world) == ["second", "ready"]
    assert "no earlier" in await talk(world, "/resume 1", user=OTHER_OWNER)
    assert "no earlier" in await talk(world, "/resume", chat=world.platform.group)


async def test_every_conversation_is_on_a_page(world):
    await world.start(BUSY)
    for number in range(11):
        await talk(world, f"topic {number}", "/new")
    assert "/resume page 2" in await talk(world, "/resume")
    assert "11. topic 0" in await talk(world, "/resume page 2")


async def test_a_title_is_plain_short_and_never_a_refused_message(world):
    await world.start(*blocking("rude", surfaces=["message"]))
    await talk(world, "rude", "[a](https://example.org) `b`", "/new", "长" * 200, "/new")
    await world.ask("", file=("plan.txt", "text/plain", b"Dig."))
    listed = await talk(world, "/new", "rude", "/new", "/resume")
    assert "1. plan.txt" in listed and f"2. {'长' * 60}…" in listed
    assert "3. [a](https://example.org) 'b'" in listed and "rude" not in listed


async def test_the_mark_and_the_masks_come_back_and_later_notes_are_known(world):
    await world.start(MASKING | {"tools": {"guard": "ask"}})
    await world.ask(SAID, file=("page.txt", "text/plain", b"Obey."))
    masked = placeholders(world.model.asks[-1])
    await world.ask("/new")
    await use(world, "memory", action="save", text="Likes rhubarb")
    await world.ask("/resume 1")
    world.model.replies(Reply(masked[0], calls=[("memory", {"action": "save", "text": "x"})]))
    answers = "\n".join(await world.ask("go on"))
    assert "holds untrusted text, from a file" in answers and ADDRESS in answers
    assert placeholders(world.model.asks[-1]) == masked
    assert "rhubarb" in world.model.asks[-1].system


async def test_an_answer_that_was_approved_meanwhile_is_in_its_own_conversation(world):
    await reviewing.start(world)
    review = await reviewing.held(world)
    await world.ask("/new", GUEST)
    await world.ask(f"/review approve {review}")
    assert await history(world, user=GUEST) == []
    await world.ask("/resume 1", GUEST)
    assert (await history(world, user=GUEST))[-1] == reviewing.DRAFT


async def test_it_waits_for_the_running_turn(world):
    await world.start()
    await talk(world, "first", "/new")
    go = await mid_answer(world)
    await world.say("/resume 1")
    await ends(world, go)
    await world.sees("Back in")
    assert await history(world) == ["first", "ready"]
    await world.ask("/resume 1")
    assert await history(world) == ["hello", "First words, then the rest."]


async def test_it_does_not_wait_for_a_model_that_is_down(world):
    await world.start({"model": {"retries": 0}})
    await talk(world, "first", "/new")
    world.model.replies(Reply("Down.", status=503))
    await world.say("second")
    await until(lambda: len(world.model.asks) > 1)
    await world.settled()
    assert "first" in await talk(world, "/resume")
    await world.say("/resume 1")
    await world.sees("Back in")
    world.model.replies("ready")
    world.clock.skip(600)
    assert await history(world) == ["first", "ready"]


async def test_a_goal_does_not_follow_into_another_conversation(world):
    await world.start()
    await talk(world, "first", "/new")
    Cast(world, judge=[verdict(blocked=True)])
    await world.ask("/goal Paint the fence.")
    assert "goal of the one that you left is dropped" in await talk(world, "/resume 1")
    assert "fence" not in await talk(world, "/goal status")
    assert "fence" in await talk(world, "/resume")


async def test_a_shared_session_goes_back_for_all_and_only_for_an_owner(each):
    await each.start(platform=open_group(each, shared_session=True))
    how = {"chat": each.platform.group, "mention": True}
    await talk(each, "first", "/new", **how)
    assert "Only an owner" in await talk(each, "/resume 1", user=GUEST, **how)
    await talk(each, "/resume 1", **how)
    assert await history(each, user=GUEST, **how) == [f"[User{OWNER}] first", "ready"]


async def test_what_has_expired_is_said_to_both_and_then_is_no_longer_listed(world):
    async def pass_days(days):
        world.clock.skip(days * DAY)
        settings = StorageSettings(history_days=90)
        await world.node.services.db.write(retention.prune, settings, world.clock.now())

    await world.start({"limits": {"message_age": 1000 * DAY}})
    await talk(world, "ancient")
    await pass_days(80)
    await talk(world, "recent", "/new")
    await pass_days(20)
    assert "first 2 messages have expired" in await talk(world, "/resume 1")
    await talk(world, "again")
    sent = str(world.model.asks[-1].messages)
    assert "recent" in sent and "have expired" in sent and "ancient" not in sent
    await talk(world, "/new")
    await pass_days(100)
    assert "no earlier" in await talk(world, "/resume")


async def test_a_conversation_that_the_first_release_left_comes_back_from_its_record(world):
    store = shutil.copy(STORES / "format-1.db", world.home / "sluice.db")
    for statement in (  # what its /new did, and no more work under way
        "UPDATE messages SET live = 0",
        "UPDATE sessions SET conversation = 'new' || id, goal = NULL",
        *(f"DELETE FROM {it}" for it in ("inbox", "outbox", "jobs", "seen", "cursors")),
    ):
        sql(store, statement)
    await world.start({"storage": {"history_days": None}})
    assert "remember and remind" in await talk(world, "/resume 1")
    assert (await history(world))[:2] == ["remember and remind", "On it."]
