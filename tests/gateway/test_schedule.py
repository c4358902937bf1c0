from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from gateway.config import ConfigError, load_config
from gateway.schedule import parse

# New York's clocks skip 02:00 to 03:00 on 10 March 2030, and repeat 01:00 to 02:00 on 3 November.
NEW_YORK = "America/New_York"


def utc(text):
    return datetime.fromisoformat(f"2030-{text}").replace(tzinfo=UTC).timestamp()


def runs(when, since, count, zone=NEW_YORK):
    moment, found = utc(since), []
    schedule = parse(when, zone, moment, 60)
    while len(found) < count and (moment := schedule.next_after(moment)):
        found.append(f"{datetime.fromtimestamp(moment, ZoneInfo(zone)):%d %H:%M %Z}")
    return found


@pytest.mark.parametrize(
    ("when", "since", "expected"),
    [
        ("0 9 * * *", "03-09 00:00", ["09 09:00 EST", "10 09:00 EDT", "11 09:00 EDT"]),
        ("30 2 * * *", "03-09 00:00", ["09 02:30 EST", "10 03:00 EDT", "11 02:30 EDT"]),
        ("30 1 * * *", "11-02 00:00", ["02 01:30 EDT", "03 01:30 EDT", "04 01:30 EST"]),
        ("30 * * * *", "11-03 05:00", ["03 01:30 EDT", "03 01:30 EST", "03 02:30 EST"]),
        ("every day", "03-08 14:00", ["09 09:00 EST", "10 09:00 EDT", "11 09:00 EDT"]),
        ("every 1d", "03-08 07:30", ["09 02:30 EST", "10 03:30 EDT", "11 02:30 EDT"]),
        ("every 1d", "03-09 15:00", ["10 10:00 EDT", "11 10:00 EDT", "12 10:00 EDT"]),
        ("every 1d", "11-01 05:30", ["02 01:30 EDT", "03 01:30 EDT", "04 01:30 EST"]),
        ("every week", "10-29 13:00", ["05 09:00 EST", "12 09:00 EST", "19 09:00 EST"]),
        ("every 1h", "11-03 04:30", ["03 01:30 EDT", "03 01:30 EST", "03 02:30 EST"]),
        ("9:00", "03-09 15:00", ["10 09:00 EDT"]),
        ("01:30", "11-03 06:10", ["04 01:30 EST"]),
        ("2030-03-10T02:30", "03-01 00:00", ["10 03:30 EDT"]),
        ("2030-03-10 12:00Z", "03-01 00:00", ["10 08:00 EDT"]),
        ("in 1 hour, 30 mins", "03-10 06:00", ["10 03:30 EDT"]),
    ],
)
def test_a_schedule_keeps_to_its_zone_across_daylight_saving(when, since, expected):
    assert runs(when, since, 3) == expected


@pytest.mark.parametrize("when", ["30 1 * * *", "*/20 * * * *", "0,30 1,2 * * *", "every 1d"])
@pytest.mark.parametrize("night", ["03-10 04:00", "11-03 03:00"])
def test_the_next_run_is_always_ahead_however_late_it_is_asked_for(when, night):
    schedule = parse(when, NEW_YORK, utc(night) - 2 * 86_400 + 9000, 60)
    for moment in range(int(utc(night)), int(utc(night)) + 6 * 3600, 300):
        assert moment < schedule.next_after(moment) <= moment + 25 * 3600


@pytest.mark.parametrize(
    ("when", "zone", "complaint"),
    [
        ("0 9 * * *", "Mars/Olympus", "unknown time zone"),
        ("0 9 * * *", "../etc", "unknown time zone"),
        ("0 9 * * *", "Asia", "unknown time zone"),
        ("61 9 * * *", "UTC", "not a cron expression"),
        ("0 9 31 2 *", "UTC", "not a cron expression"),
        ("", "UTC", "cannot read"),
        ("teatime", "UTC", "cannot read"),
        ("in 0m", "UTC", "length of time"),
        ("every 2 months", "UTC", "length of time"),
        ("every monday", "UTC", "length of time"),
        ("2029-01-01T00:00", "UTC", "not in the future"),
        ("2999-01-01", "UTC", "ten years"),
        ("every 5m", "UTC", "at most once in 600 seconds"),
        ("0,5 9 * * *", "UTC", "at most once in 600 seconds"),
    ],
)
def test_a_wrong_schedule_says_what_is_wrong(when, zone, complaint):
    with pytest.raises(ValueError, match=complaint):
        parse(when, zone, utc("01-01 00:00"), 600)


def test_an_unknown_default_zone_refuses_the_start(tmp_path):
    (tmp_path / "config.yaml").write_text("schedules: {timezone: Mars/Olympus}")
    with pytest.raises(ConfigError, match="time zone"):
        load_config(tmp_path)
