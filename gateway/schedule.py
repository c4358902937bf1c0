"""When a job runs. Pure: the time is passed in."""

import itertools
import re
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from msgspec import Struct

DAY = 86_400
MAX_AHEAD = 3660 * DAY
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": DAY, "w": 7 * DAY}
_SPAN = re.compile(
    r"(\d{1,9})\s*(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?|w(?:eeks?)?)"
    r"(?![a-z])[\s,]*"
)


class Schedule(Struct, frozen=True, omit_defaults=True):
    """A cron expression, or a moment and perhaps an interval that counts from it."""

    zone: str
    cron: str = ""
    first: float = 0
    every: int = 0

    def next_after(self, moment: float) -> float | None:
        if self.cron:
            from cronsim import CronSim

            # Asked in the second pass of a repeated hour, cronsim can answer from the first.
            runs = (run.timestamp() for run in CronSim(self.cron, self._local(moment)))
            return next((run for run in runs if run > moment), None)
        if moment < self.first:
            return self.first
        if not self.every:
            return None
        done = int((moment - self.first) // self.every)
        return next(run for n in itertools.count(done) if (run := self._run(n)) > moment)

    def _run(self, number: int) -> float:
        if self.every % DAY:
            return self.first + number * self.every
        # Whole days keep to the clock on the wall, across daylight saving.
        return (self._local(self.first) + timedelta(seconds=number * self.every)).timestamp()

    def _local(self, moment: float) -> datetime:
        return datetime.fromtimestamp(moment, ZoneInfo(self.zone))

    def local_time(self, moment: float) -> str:
        return f"{self._local(moment):%a %Y-%m-%d %H:%M} {self.zone}"

    def describe(self) -> str:
        if self.cron:
            return f"`{self.cron}`"
        if not self.every:
            return "once"
        unit, size = next((u, s) for u, s in reversed(_UNITS.items()) if not self.every % s)
        return f"every {self.every // size}{unit}"


def known_zone(zone: str) -> str:
    try:
        return ZoneInfo(zone).key
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"unknown time zone {zone!r}; use a name like Europe/Oslo") from None


def parse(when: str, zone: str, now: float, min_interval: float) -> Schedule:
    """Read `in 20m`, `every 2h`, `09:00`, an ISO date and time, or five cron fields."""
    schedule = _read(when.strip(), known_zone(zone), now)
    first = schedule.next_after(now)
    if first is None:
        raise ValueError(f"{when!r} is not in the future; it is {schedule.local_time(now)}")
    if first - now > MAX_AHEAD:
        raise ValueError(f"{when!r} is more than ten years away")
    if _shortest_gap(schedule, first) < min_interval:
        raise ValueError(f"a job may run at most once in {min_interval:g} seconds")
    return schedule


def _read(when: str, zone: str, now: float) -> Schedule:
    word, _, rest = when.lower().partition(" ")
    if word == "in":
        return Schedule(zone, first=now + span_seconds(rest.strip()))
    if word == "every":
        return Schedule(zone, first=int(now), every=span_seconds(rest.strip()))
    if clock := re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)", when):
        daily = Schedule(zone, cron=f"{int(clock[2])} {int(clock[1])} * * *")
        return Schedule(zone, first=daily.next_after(now) or 0)
    if len(when.split()) == 5:
        from cronsim import CronSim, CronSimError

        try:
            CronSim(when, datetime.fromtimestamp(now, ZoneInfo(zone)))
        except CronSimError as error:
            raise ValueError(f"{when!r} is not a cron expression: {error}") from None
        return Schedule(zone, cron=when)
    try:
        moment = datetime.fromisoformat(when)
    except ValueError:
        forms = "'in 20m', 'every 2h', '09:00', '2030-01-31T09:00' or '0 9 * * 1'"
        raise ValueError(f"cannot read {when!r} as a time; write {forms}") from None
    return Schedule(zone, first=moment.replace(tzinfo=moment.tzinfo or ZoneInfo(zone)).timestamp())


def span_seconds(text: str) -> int:
    counted = text if text[:1].isdigit() else f"1 {text}"
    span = sum(int(number) * _UNITS[unit[0]] for number, unit in _SPAN.findall(counted))
    if not 0 < span <= MAX_AHEAD or _SPAN.sub("", counted):
        raise ValueError(f"cannot read {text!r} as a length of time; write 45s, 20m, 1h30m or 2d")
    return span


def _shortest_gap(schedule: Schedule, first: float) -> float:
    if not schedule.cron:
        return schedule.every or float("inf")
    runs = [first]
    while len(runs) < 70 and (run := schedule.next_after(runs[-1])):  # past an hour of minutes
        runs.append(run)
    return min((b - a for a, b in itertools.pairwise(runs)), default=float("inf"))
