"""Reads one entry of Hermes's `cron/jobs.json`. Pure: the time is passed in.

A `ValueError` from here gives the reason why the job cannot be carried.
"""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from gateway.cli.setup.hermes.move import listed, mapping
from gateway.schedule import Schedule, parse

_HOME_CHATS = {
    "matrix": "MATRIX_HOME_ROOM",
    "telegram": "TELEGRAM_HOME_CHANNEL",
    "discord": "DISCORD_HOME_CHANNEL",
    "slack": "SLACK_HOME_CHANNEL",
}
_CRON_BOUNDS = ((0, 59), (0, 23), (1, 31), (1, 12), (0, 6))
# Without one of these a job would do more than it was meant to, or something else.
_NOT_KEPT = {
    "script": "its script is not run first",
    "context_from": "it does not get other jobs' output",
    "enabled_toolsets": "it would have all of its owner's tools",
    "workdir": "it would work in Sluice's workspace",
}


@dataclass(frozen=True, slots=True)
class Destination:
    platform: str
    chat: str
    thread: str = ""

    def __str__(self) -> str:
        return ":".join(filter(None, (self.platform, self.chat, self.thread)))


def text_of(job: dict[str, Any]) -> str:
    """Return what the model is asked at each run."""
    if job.get("no_agent"):
        raise ValueError("it only runs a script; use the system's cron with `sluice send`")
    skills = ", ".join(_skills(job))
    prompt = str(job.get("prompt") or "").strip()
    if not (skills or prompt):
        raise ValueError("it has no prompt")
    return f"Open and follow these skills: {skills}.\n\n{prompt}".strip() if skills else prompt


def schedule_of(job: dict[str, Any], zone: str, now: float, min_interval: float) -> Schedule:
    when, runs_left = mapping(job.get("schedule")), _runs_left(job)
    if job.get("state") == "completed" or runs_left == 0:
        raise ValueError("it has finished")
    match when.get("kind"):
        case "cron":
            schedule = parse(_standard_cron(str(when.get("expr"))), zone, now, min_interval)
        case "interval":
            every = parse(f"every {when.get('minutes')}m", zone, now, min_interval).every
            first = _moment(job["next_run_at"], zone) if job.get("next_run_at") else now
            schedule = Schedule(zone, first=first, every=every)
        case "once":
            schedule = Schedule(zone, first=_moment(when.get("run_at"), zone))
        case _:
            raise ValueError("its schedule cannot be read")
    if (due := schedule.next_after(now)) is None:
        raise ValueError(f"it was due once, on {schedule.local_time(schedule.first)}")
    return Schedule(zone, first=due) if runs_left == 1 else schedule


def reasons_to_pause(job: dict[str, Any], skills: Collection[str]) -> list[str]:
    """`skills` are those in Sluice's home. A plugin's, named `PLUGIN:name`, is not looked for."""
    reasons = [why for key, why in _NOT_KEPT.items() if job.get(key)]
    if missing := [it for it in _skills(job) if it not in skills and ":" not in it]:
        reasons.append(f"Sluice has no skill named {' or '.join(missing)}")
    if (_runs_left(job) or 0) > 1:
        reasons.append(f"it would not stop after {_runs_left(job)} more runs")
    if _targets(job) == ["local"]:
        reasons.append("it wrote to no chat in Hermes")
    if not job.get("enabled", True) or job.get("state") == "paused":
        reasons.append("it is paused in Hermes")
    return reasons


def destinations(job: dict[str, Any], variables: Mapping[str, Any]) -> list[Destination]:
    """Return the chats that the job writes to, or for one that has none, those that it could."""
    told = mapping(job.get("origin"))
    origin = [_destination(told.get("platform"), told.get("chat_id"), told.get("thread_id"))]
    origin = [it for it in origin if it.platform and it.chat]
    homes = [
        _destination(platform, variables[name], variables.get(f"{name}_THREAD_ID"))
        for platform, name in _HOME_CHATS.items()
        if variables.get(name)
    ]
    found = []
    for target in _targets(job):
        platform, _, rest = target.partition(":")
        if target.lower() in ("origin", "local"):
            found += origin or homes[:1]
        elif target.lower() == "all":
            found += homes
        elif rest:  # a Matrix room's id has a colon of its own, and its thread's begins with $
            pattern = r"(.+?)(?::(\$.+))?" if platform.lower() == "matrix" else r"(.+?)(?::(.+))?"
            parts = re.fullmatch(pattern, rest, re.DOTALL)
            found += [_destination(platform, parts[1], parts[2])] if parts else []
        else:
            known = [it for it in (*origin, *homes) if it.platform == platform.lower()]
            found += known[:1] or [_destination(platform, "", "")]
    return [*dict.fromkeys(found)]


def _standard_cron(expression: str) -> str:
    """Respell the two forms that Hermes reads in its own way, so that a job keeps its times."""
    fields = expression.split()
    if len(fields) != len(_CRON_BOUNDS):
        raise ValueError(f"its cron expression {expression[:60]!r} does not have five fields")
    # There, `*/2` as a day adds to the other field's days. Here it would narrow them.
    if fields[2] not in ("*", "1-31") and fields[4] not in ("*", "0-6", "0-7", "1-7"):
        for day in (2, 4):
            fields[day] = fields[day].replace("*", "{}-{}".format(*_CRON_BOUNDS[day]))
    return " ".join(
        ",".join(_unwrapped(part, *bounds) for part in field.split(","))
        for field, bounds in zip(fields, _CRON_BOUNDS, strict=True)
    )


def _unwrapped(part: str, low: int, high: int) -> str:
    """Turn a range that wraps around, such as the hours 22-2, into a list."""
    span = re.fullmatch(r"(\d\d?)-(\d\d?)(?:/([1-9]\d?))?", part)
    if not span or not low <= int(span[2]) < int(span[1]) <= high:
        return part
    values = [*range(int(span[1]), high + 1), *range(low, int(span[2]) + 1)]
    return ",".join(map(str, values[:: int(span[3] or 1)]))


def _destination(platform: object, chat: object, thread: object) -> Destination:
    platform, chat, thread = (str(it or "").strip() for it in (platform, chat, thread))
    # Hermes names a Discord thread twice, and gives Telegram's general topic a number.
    is_no_thread = thread == chat or (platform.lower(), thread) == ("telegram", "1")
    return Destination(platform.lower(), chat, "" if is_no_thread else thread)


def _skills(job: dict[str, Any]) -> list[str]:
    """Return the names of a job's skills, without the category that Hermes allows before one."""
    return [it.rpartition("/")[2] for it in listed(job.get("skills") or job.get("skill"))]


def _targets(job: dict[str, Any]) -> list[str]:
    return listed(job.get("deliver")) or ["local"]


def _runs_left(job: dict[str, Any]) -> int | None:
    match job.get("repeat"):
        case {"times": int(times), **rest} if times > 0:
            done = rest.get("completed")
            return max(times - (done if isinstance(done, int) else 0), 0)
    return None


def _moment(text: object, zone: str) -> float:
    try:
        moment = datetime.fromisoformat(str(text))
        return moment.replace(tzinfo=moment.tzinfo or ZoneInfo(zone)).timestamp()
    except (ValueError, OverflowError):
        raise ValueError("its time cannot be read") from None
