"""Days and times as people and models write them."""

import contextlib
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings, strategies

from gateway.schedule import parse

ZONE = "America/New_York"  # whose clocks go forward on Sunday 10 March 2030
WEDNESDAY_NOON = datetime(2030, 3, 6, 12, tzinfo=ZoneInfo(ZONE)).timestamp()
READINGS = {
    "Wed 2030-03-06 17:30": ["today 17:30", "17:30", "at 5:30 PM", "5.30pm today", "in 5.5 hours"],
    "Wed 2030-03-06 14:00": ["in 2 hours", "two hours from now", "at 14", "wednesday 2 p.m."],
    "Wed 2030-03-06 12:30": ["in half an hour", "12:30pm"],
    "Wed 2030-03-06 13:30": ["in an hour and 30 minutes", "this afternoon at 1:30"],
    "Wed 2030-03-06 21:00": ["tonight at nine", "tonight 9:00", "9 o'clock this evening"],
    "Thu 2030-03-07 00:00": ["midnight", "tonight at midnight", "today at midnight", "12am"],
    "Thu 2030-03-07 01:00": ["tonight at 1am"],
    "Thu 2030-03-07 04:00": ["tomorrow 09:00 UTC", "Thu 2030-03-07 10:00 Europe/Oslo"],
    "Thu 2030-03-07 09:00": [
        *("tomorrow 09:00", "Tomorrow at 9am", "9 am tomorrow", "09:00", "tomorrow, 9:00:00"),
        *("tomorrow morning at 9", "tomorrow at 9 in the morning", "2030-03-07 at 9am"),
    ],
    "Thu 2030-03-07 12:00": ["tomorrow at noon", "noon"],
    "Fri 2030-03-08 08:00": [
        *("friday 8:00", "on Fri at 8am", "this friday 08:00", "the day after tomorrow at 8am"),
        *("March 8th at 8am", "8 mar 8:00", "Friday, March 8, 2030 at 8:00 AM", "8am on 8 March"),
    ],
    "Mon 2030-03-11 09:00": ["next monday 9:00", "next monday at 9 am", "in 5 days at 09:00"],
    "Wed 2030-03-13 09:00": ["wednesday 9:00", "in a week at 9am"],
    "Wed 2030-03-13 15:00": ["next wednesday 15:00"],
    "Fri 2030-03-15 09:00": ["friday next week at 9am"],
    "Wed 2031-01-01 09:00": ["1st of January 09:00"],
}


@pytest.mark.parametrize(("when", "due"), [(it, due) for due in READINGS for it in READINGS[due]])
def test_a_day_and_time_in_words_runs_once_at_that_time(when, due):
    schedule = parse(when, ZONE, WEDNESDAY_NOON, 60)
    first = schedule.next_after(WEDNESDAY_NOON)
    assert f"{datetime.fromtimestamp(first, ZoneInfo(ZONE)):%a %Y-%m-%d %H:%M}" == due
    assert schedule.next_after(first) is None


@pytest.mark.parametrize(
    ("when", "cron"),
    [
        ("every day at 9am", "0 9 * * *"),
        ("daily 09:00", "0 9 * * *"),
        ("every evening at 7", "0 19 * * *"),
        ("every weekday 8:30", "30 8 * * 1-5"),
        ("every Tues and Sunday at 6pm", "0 18 * * 2,0"),
    ],
)
def test_days_of_the_week_recur_by_the_clock_on_the_wall(when, cron):
    assert parse(when, ZONE, WEDNESDAY_NOON, 60) == parse(cron, ZONE, WEDNESDAY_NOON, 60)


@pytest.mark.parametrize(
    ("when", "complaint"),
    [
        ("tomorrow at 9", "morning or evening"),
        ("every day at 9", "morning or evening"),
        ("every monday", "days and a time"),
        ("tomorrow", "no time of day"),
        ("friday evening", "no time of day"),
        ("march 8", "no time of day"),
        ("03/04 9:00", "day or the month"),
        ("friday at midnight", "begin or end"),
        ("friday night at 1", "two dates"),
        ("monday 8 march 9:00", "not a Monday"),
        ("31 april 9:00", "no such date"),
        ("tomorrow 25:00", "not a time of day"),
        ("today 09:00", "not in the future; it is Wed 2030-03-06 12:00 America/New_York"),
        ("yesterday 17:00", "not in the future"),
        ("tomorrow 9:00 or 10:00", "as a time; write"),
        ("tomorrow 9:00 PST", "as a time; write"),
        ("every other friday 9:00", "as a time; write"),
        ("tomorrow 9:00 Mars/Olympus", "unknown time zone"),
        ("in " * 1000, "at most 500 characters"),
    ],
)
def test_what_is_ambiguous_or_past_is_refused_with_the_reason(when, complaint):
    with pytest.raises(ValueError, match=complaint):
        parse(when, ZONE, WEDNESDAY_NOON, 60)


WORDS = sorted({word for forms in READINGS.values() for it in forms for word in it.split()})


@settings(derandomize=True, max_examples=300, deadline=None)
@given(strategies.lists(strategies.sampled_from([*WORDS, "every", "*", "9999"]), max_size=6))
def test_any_mix_of_these_words_is_in_the_future_or_refused(words):
    with contextlib.suppress(ValueError):
        schedule = parse(" ".join(words), ZONE, WEDNESDAY_NOON, 60)
        assert schedule.next_after(WEDNESDAY_NOON) > WEDNESDAY_NOON
