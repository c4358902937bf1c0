import asyncio
import re
from datetime import UTC, datetime

import pytest

from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.gateway.chatting import DOG_FILES, WITH_DOG, in_group, last_result, open_group, use
from tests.gateway.handlers.scheduling import DAY, HOUR, add, after
from tests.gateway.world import GUEST, OTHER_OWNER


async def test_nine_in_tokyo_fires_once_at_midnight_utc_across_a_restart(each):
    await each.start({"limits": {"message_age": 2 * DAY}})  # the platform's clock does not skip
    each.clock.skip(DAY - each.clock.now() % DAY + 12 * HOUR)
    await add(each, "0 9 * * *", timezone="Asia/Tokyo")
    tomorrow = datetime.fromtimestamp(each.clock.now() + DAY, UTC)
    assert f"next run {tomorrow:%a %Y-%m-%d} 09:00 Asia/Tokyo" in each.chat().text
    await each.restart()
    asked = len(each.model.asks)
    assert await after(each, 12 * HOUR - 60) == []
    assert await after(each, 60) == ["⏰ stretch"]
    await each.restart()
    assert await after(each, 23 * HOUR) == []
    assert len(each.model.asks) == asked


async def test_runs_missed_while_down_collapse_into_one_marked_late(world):
    await world.start()
    await add(world, "every 1h")
    await world.stop()
    world.clock.skip(5.5 * HOUR)
    await world.start()
    await after(world, 0)
    [late] = [text for text in world.chat().texts if "stretch" in text]
    assert "late" in late
    assert await after(world, HOUR / 2) == ["⏰ stretch"]


async def test_a_job_killed_in_mid_run_is_answered_once(world):
    await world.spawn(platform={"progress": "off"})
    arguments = {"action": "add", "when": "in 1s", "text": "digest", "agent": True}
    stalled = Reply(pieces=[asyncio.Event()])
    world.model.replies(Reply(calls=[("schedule", arguments)]), "Set.", stalled, "The digest.")
    await world.say("please")
    await until(lambda: len(world.model.asks) == 3)
    await world.kill()
    await world.start()
    await world.sees("The digest.")
    await world.settled()
    assert world.chat().texts.count("The digest.") == 1
    assert await world.query("SELECT * FROM jobs") == []


@pytest.mark.parametrize(("agent", "shown"), [(False, "⏰ feed the dog!"), (True, "a dog!")])
async def test_either_kind_goes_out_as_final_through_the_pipeline_once(world, agent, shown):
    await world.start(WITH_DOG, DOG_FILES)
    await add(world, "in 20m", "feed the cat", agent=agent)
    assert "feed the dog" in (await world.ask("/cron"))[0]
    world.model.replies("a cat")
    assert await after(world, 1200) == [shown]
    assert "cat" not in "".join(world.chat().shown)
    assert "no jobs" in (await world.ask("/cron list"))[0]


async def test_cron_lists_pauses_resumes_and_removes_only_ones_own(world):
    await world.start({"schedules": {"timezone": "Europe/Oslo"}})
    await add(world, "every 1h")
    [listed] = await world.ask("/cron list")
    assert re.search(r"Job 1, every 1h: next run .* Europe/Oslo\. stretch", listed)
    assert "no job" in (await world.ask("/cron remove 1", OTHER_OWNER))[0]
    assert "no job" in (await world.ask("/cron remove 9"))[0]
    assert "takes list" in (await world.ask("/cron remove"))[0]
    assert await world.ask("/cron pause 1") == ["Job 1 is paused."]
    assert await after(world, 2.5 * HOUR) == []
    assert "next run" in (await world.ask("/cron resume 1"))[0]
    assert await after(world, HOUR / 2) == ["⏰ stretch"]
    assert "removed" in await use(world, "schedule", action="remove", id=1)
    assert await after(world, HOUR) == []


async def test_a_private_job_is_not_listed_in_a_group(world):
    await world.start(platform=open_group(world))
    await add(world, "in 1h", "see the doctor")
    assert "no jobs" in (await world.ask("/cron", **in_group(world)))[0]
    assert "doctor" not in await use(world, "schedule", how=in_group(world), action="list")
    assert "doctor" in await use(world, "schedule", action="list")


async def test_a_job_that_keeps_failing_pauses_and_says_so(world):
    await world.start()
    await add(world, "every 1h", agent=True)
    broken = Reply("no", status=400)
    for reply in (broken, broken, "fine", broken, broken):
        world.model.replies(reply)
        assert "paused" not in "".join(await after(world, HOUR))
    assert "Job 1 is paused after 3 failed runs" in (await after(world, HOUR))[-1]
    assert await after(world, HOUR) == []
    await world.ask("/cron resume 1")
    world.model.replies("fine")
    assert await after(world, HOUR) == ["fine"]


async def test_the_number_and_frequency_of_jobs_are_limited(world):
    await world.start({"schedules": {"max_jobs": 2}})
    assert "at most once in 60 seconds" in await add(world, "every 10s")
    assert '"unknown time zone' in await add(world, "9:00", timezone="Tokyo")
    assert "text must have" in await add(world, "9:00", " ")
    for _ in range(2):
        assert "scheduled" in await add(world, "in 1h")
    assert "may have 2 jobs" in await add(world, "in 1h")
    assert "scheduled" in await add(world, "in 1h", user=OTHER_OWNER)


async def test_jobs_cannot_chain_faster_than_the_limit(world):
    await world.start()
    await add(world, "in 30s", agent=True)  # and the job's own turn makes the same call
    await after(world, 30)
    assert "at least 60 seconds ahead" in last_result(world)
    assert await world.query("SELECT * FROM jobs") == []


async def test_a_job_has_its_creators_present_rights(world):
    group, granted = world.platform.group, {"agent": {"guest_toolsets": ["schedule"]}}
    await world.start(granted, platform=open_group(world))
    await add(world, "every 1h", agent=True, user=GUEST, how=in_group(world))
    world.model.replies("the digest")
    assert await after(world, HOUR, group) == ["the digest"]
    assert world.model.asks[-1].tools == ["schedule"]
    world.configure(granted)
    await world.ask("/reload")
    asked = len(world.model.asks)
    refusal, paused = await after(world, HOUR, group)
    assert "no longer have access" in refusal
    assert "Job 1 is paused" in paused
    assert await after(world, HOUR, group) == []
    assert len(world.model.asks) == asked


async def test_retry_does_not_take_a_reminder_for_a_request(world):
    await world.start()
    await add(world, "in 1h", "delete the old backups")
    await after(world, HOUR)
    asked = len(world.model.asks)
    assert "was a reminder" in (await world.ask("/retry"))[0]
    assert len(world.model.asks) == asked
