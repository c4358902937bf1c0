"""The model knows the sender's date and time, and schedules go by the sender's zone."""

import secrets
from datetime import UTC, datetime

import openai

from tests.adapters.api.asking import ask, user
from tests.fakes.model import Reply
from tests.gateway.chatting import TOOLS, Cast, calling, echo, plugin, use, verdict
from tests.gateway.world import OTHER_OWNER

HOUR = 3600
PATIENT = {"limits": {"message_age": 10**10}}  # the platform's clock does not skip
TOKYO = "Saturday 2036-01-05 05:00 Asia/Tokyo (UTC+09:00)"


async def on_friday_evening(world, config=None, files=None):
    world.clock.skip(datetime(2036, 1, 4, 20, tzinfo=UTC).timestamp() - world.clock.now())
    await world.start(PATIENT | (config or {}), files)


def newest_line(world):
    return world.model.asks[-1].time_lines[-1]


async def test_each_message_keeps_the_time_at_which_it_entered(each):
    await each.start(PATIENT)
    await each.ask("one")
    today = datetime.fromtimestamp(each.clock.now(), UTC)
    assert newest_line(each).startswith(f"[Time: {today:%A %Y-%m-%d} ")
    assert newest_line(each).endswith(" UTC]") and "written" not in newest_line(each)
    each.clock.skip(24 * HOUR)
    await each.restart()
    await each.ask("two")
    first, second = each.model.asks
    assert (second.system, second.wire_messages[:1]) == (first.system, first.wire_messages)
    assert f"{today:%Y-%m-%d}" not in newest_line(each).partition(".")[0]
    assert f"This was written on {today:%A %Y-%m-%d}" in newest_line(each)


async def test_a_zone_is_ones_own_and_lasts_until_it_is_taken_back(world):
    await on_friday_evening(world, {"schedules": {"timezone": "Europe/Oslo"}})
    oslo = "Friday 2036-01-04 21:00 Europe/Oslo (UTC+01:00)"
    assert f"the default time zone. It is {oslo}" in (await world.ask("/timezone"))[0]
    await world.ask("/timezone paris")
    assert await world.ask("/timezone tokyo") == [f"You have your own time zone. It is {TOKYO}."]
    assert "Did you mean Europe/Berlin?" in (await world.ask("/timezone Berln"))[0]
    await world.restart()
    await world.ask("/new")
    await world.ask("hello")
    assert TOKYO in newest_line(world)
    await world.ask("hello", OTHER_OWNER)
    assert oslo in newest_line(world)
    assert oslo in (await world.ask("/timezone default"))[0]
    assert await world.query("SELECT * FROM time_zones") == []


async def test_only_the_model_sees_the_time_and_a_retry_gets_a_new_one(world):
    source = """
def register(ctx):
    ctx.register_hook("pre_llm_call", lambda user_message: f"<{user_message}>")
"""
    await on_friday_evening(world, *plugin(source))
    await world.ask("hello")
    world.clock.skip(HOUR)
    await world.ask("/retry")
    assert world.model.asks[-1].last_user == "hello\n\n<hello>"
    assert world.model.asks[-1].time_lines == ["[Time: Friday 2036-01-04 21:00 UTC]"]
    assert await world.query("SELECT * FROM messages WHERE text LIKE '%Time%'") == []


async def test_a_turn_that_waited_for_the_model_is_told_the_present(world):
    await on_friday_evening(world, {"model": {"retries": 0}})
    world.model.replies(Reply("Overloaded", status=503))
    await world.ask("hello")
    entered = newest_line(world)
    world.clock.skip(HOUR / 4)
    await world.settled()
    world.model.script = echo
    world.clock.skip(HOUR / 4)
    await world.sees("re hello")
    lines = [entered, "[Time: after a wait, it is now Friday 2036-01-04 20:30 UTC]"]
    assert world.model.asks[-1].time_lines == lines
    await world.ask("again")
    assert world.model.asks[-1].time_lines[:-1] == lines


async def test_a_short_wait_leaves_the_prefix_alone(world):
    await on_friday_evening(world, {"agent": {"toolsets": ["mine"]}}, TOOLS)
    calling(world, "risky")
    await world.ask("please")
    world.clock.skip(60)
    await world.ask("/approve")
    first, second = world.model.asks
    assert second.wire_messages[:1] == first.wire_messages


async def test_every_step_of_a_goal_has_the_time(world):
    await on_friday_evening(world)
    cast = Cast(world, judge=[verdict(), verdict(done=True)])
    await world.ask("/timezone Tokyo")
    await world.ask("/goal count")
    assert cast.turns[-1].time_lines == [f"[Time: {TOKYO}]"] * 2


async def test_a_goal_waits_by_its_creators_clock(world):
    await on_friday_evening(world)
    cast = Cast(world, judge=[verdict(wait_until="2036-01-05T09:00")])
    await world.ask("/timezone Tokyo")
    await world.ask("/goal call at nine")
    assert "The current time is 2036-01-05 05:00:" in cast.judged[0].last_user
    await world.ask("/goal pause")
    await world.ask("/goal resume")
    assert world.chat().text.count("waiting until 2036-01-05 09:00:00 Asia/Tokyo") == 2


async def test_a_message_that_is_given_up_is_named_by_its_senders_clock(world):
    await world.start({"model": {"retries": 0}})
    await world.ask("/timezone Tokyo")
    world.model.replies(Reply("Overloaded", status=503))
    await world.ask("hello")
    world.clock.skip(HOUR + 1)
    await world.sees("given up")
    assert "Asia/Tokyo" in world.chat().texts[-1]


async def test_a_request_to_the_http_api_has_the_time(world):
    key = secrets.token_hex(12)
    api = {"api": {"keys": [{"key": key}]}}
    await on_friday_evening(world, {"platforms": api, "schedules": {"timezone": "Asia/Tokyo"}})
    url = f"http://127.0.0.1:{world.node.port}/v1"
    async with openai.AsyncOpenAI(base_url=url, api_key=key) as client:
        await ask(client, "now", user("earlier"), {"role": "assistant", "content": "Yes?"})
    [line] = world.model.asks[-1].time_lines
    assert line.startswith(f"[Time: {TOKYO}")


async def test_a_job_is_read_shown_and_run_in_its_creators_zone(world):
    await on_friday_evening(world)
    await world.ask("/timezone Tokyo")
    await use(world, "schedule", action="add", when="tomorrow 09:00", text="digest", agent=True)
    assert "next run Sun 2036-01-06 09:00 Asia/Tokyo" in world.chat().text
    assert "Jobs keep the zone" in (await world.ask("/timezone Oslo"))[0]
    assert "Jobs keep" not in (await world.ask("/timezone Tokyo"))[0]
    world.model.replies("The digest.")
    world.clock.skip(30 * HOUR)
    await world.sees("The digest.")
    assert "late: it was due at Sun 2036-01-06 09:00 Asia/Tokyo" in world.chat().text
    assert "Sunday 2036-01-06 09:00 Asia/Tokyo" in world.model.asks[-1].last_user
    assert newest_line(world) == "[Time: Sunday 2036-01-06 11:00 Asia/Tokyo (UTC+09:00)]"


async def test_a_question_from_the_command_line_has_the_time(world):
    world.configure({"schedules": {"timezone": "Asia/Tokyo"}})
    await world.sluice("chat", "-q", "hello")
    assert newest_line(world).endswith("Asia/Tokyo (UTC+09:00)]")


async def test_a_plugins_timezone_command_wins(world):
    await world.start(*plugin("def register(ctx): ctx.register_command('timezone', str.upper)"))
    assert await world.ask("/timezone mine") == ["MINE"]
