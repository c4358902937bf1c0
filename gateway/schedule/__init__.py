"""Works out when a job runs.

`parse` turns what a person or a model wrote into a `Schedule`, which is stored with the job.
`calendar_words` reads days and times in English, and `zones` finds a time zone by its name.

What must always hold:

- Nothing here reads the clock or the store. The time is passed in.
- Text that could mean two times is refused with advice, and never guessed at.
"""

import itertools
import re
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from msgspec import Struct

from agent.local_time import known_zone
from gateway.schedule.calendar_words import NotUnderstood, read_moment, read_recurrence, with_digits

DAY = 86_400
MAX_AHEAD = 3660 * DAY
WHEN_CHARS = 500
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": DAY, "w": 7 * DAY}
_SPAN = re.compile(
    r"(\d{1,9}(?:\.\d+)?)\s*"
    r"(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?|w(?:eeks?)?)"
    r"(?![a-z])[\s,]*(?:and )?"
)
_CRON = re.compile(r"(?:[\d*][\d*,/-]* ){2}\S+ \S+ \S+")
_FROM_NOW = re.compile(r"in (.+)|(.+) from now")
_TIME_OF_DAY = re.compile(r"\d:\d|\bat \d|\d ?[ap]\.?m|noon|midday|midnight|o'clock")
_NAMED_ZONE = re.compile(r"(.+) (utc|gmt|[a-z]+/[a-z][\w/+-]+)", re.IGNORECASE)
_FORMS = (
    "'in 20m', '09:00', 'tomorrow 09:00', 'friday 5pm', '2030-01-31 09:00', 'every 2h', "
    "'every monday 09:00' or '0 9 * * 1'"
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
        return short_time(moment, self.zone)

    def describe(self) -> str:
        if self.cron:
            return f"`{self.cron}`"
        if not self.every:
            return "once"
        unit, size = next((u, s) for u, s in reversed(_UNITS.items()) if not self.every % s)
        return f"every {self.every // size}{unit}"


def short_time(moment: float, zone: str) -> str:
    """Write a moment as in `Fri 2030-01-04 09:00 Europe/Oslo`."""
    return f"{datetime.fromtimestamp(moment, ZoneInfo(zone)):%a %Y-%m-%d %H:%M} {zone}"


def parse(when: str, zone: str, now: float, min_interval: float) -> Schedule:
    """Read a span from now, a day and time, an interval, days of the week or five cron fields.

    Raises `ValueError` with advice for what is unclear, past, too far away or too frequent.
    """
    if len(when) > WHEN_CHARS:
        raise ValueError(f"a time may have at most {WHEN_CHARS} characters")
    schedule = _read(" ".join(when.split()), known_zone(zone), now)
    first = schedule.next_after(now)
    if first is None:
        raise ValueError(f"{when!r} is not in the future; it is {schedule.local_time(now)}")
    if first - now > MAX_AHEAD:
        raise ValueError(f"{when!r} is more than ten years away")
    if _shortest_gap(schedule, first) < min_interval:
        raise ValueError(f"a job may run at most once in {min_interval:g} seconds")
    return schedule


def _read(when: str, zone: str, now: float) -> Schedule:
    if named := _NAMED_ZONE.fullmatch(when):
        when, zone = named[1], known_zone(named[2] if "/" in named[2] else "UTC")
    today = datetime.fromtimestamp(now, ZoneInfo(zone))
    if _CRON.fullmatch(when):
        from cronsim import CronSim, CronSimError

        try:
            CronSim(when, today)
        except CronSimError as error:
            raise ValueError(f"{when!r} is not a cron expression: {error}") from None
        return Schedule(zone, cron=when)
    try:
        moment = datetime.fromisoformat(when)
    except ValueError:
        return _read_words(with_digits(when.lower().removesuffix(".")), zone, today)
    return Schedule(zone, first=moment.replace(tzinfo=moment.tzinfo or today.tzinfo).timestamp())


def _read_words(when: str, zone: str, today: datetime) -> Schedule:
    now = today.timestamp()
    if (span := _FROM_NOW.fullmatch(when)) and not _TIME_OF_DAY.search(when):
        return Schedule(zone, first=now + span_seconds(span[1] or span[2]))
    word, _, rest = re.sub(r"^daily\b", "every day", when).partition(" ")
    try:
        if word != "every":
            return Schedule(zone, first=read_moment(when, today).timestamp())
        if _TIME_OF_DAY.search(rest) and (cron := read_recurrence(rest)):
            return Schedule(zone, cron=cron)
    except NotUnderstood:
        raise ValueError(f"cannot read {when!r} as a time; write {_FORMS}") from None
    except ValueError as unclear:
        raise ValueError(f"cannot read {when!r}: {unclear}") from None
    try:
        return Schedule(zone, first=int(now), every=span_seconds(rest))
    except ValueError as unreadable:
        raise ValueError(f"{unreadable}, or days and a time: 'every monday 09:00'") from None


def span_seconds(text: str) -> int:
    """Read a length of time, such as `1h30m`, `1.5 hours`, `half an hour` or `day`."""
    counted = re.sub(r"\ban? ", "1 ", re.sub(r"\bhalf an? ", "0.5 ", text))
    counted = counted if counted[:1].isdigit() else f"1 {counted}"
    span = round(sum(float(number) * _UNITS[unit[0]] for number, unit in _SPAN.findall(counted)))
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
