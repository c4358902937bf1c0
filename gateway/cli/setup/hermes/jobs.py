"""Reads one entry of Hermes's `cron/jobs.json`. Pure: the time is passed in."""

import re
from collections.abc import Mapping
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
    """Raises `ValueError`, as do the others, with the reason why the job cannot be carried."""
    if job.get("no_agent"):
        raise ValueError("it only runs a script; use the system's cron with `sluice send`")
    skills = ", ".join(listed(job.get("skills") or job.get("skill")))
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
            schedule = parse(str(when.get("expr")), zone, now, min_interval)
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


def reasons_to_pause(job: dict[str, Any]) -> list[str]:
    reasons = [why for key, why in _NOT_KEPT.items() if job.get(key)]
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


def _destination(platform: object, chat: object, thread: object) -> Destination:
    platform, chat, thread = (str(it or "").strip() for it in (platform, chat, thread))
    # Hermes names a Discord thread twice, and gives Telegram's general topic a number.
    is_no_thread = thread == chat or (platform.lower(), thread) == ("telegram", "1")
    return Destination(platform.lower(), chat, "" if is_no_thread else thread)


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
