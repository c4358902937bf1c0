"""How the model learns the date and time.

The time is a line after a user's message, and never part of the system prompt. It is kept with
that message, so later requests repeat it unchanged and a provider's cached prefix stays valid.
"""

import re
from datetime import datetime
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from agent.messages import Message

LONG_WAIT = 300  # seconds; by then a provider's cache of the prompt has usually expired
TIME_LINE = re.compile(r"\n\n\[Time: .*\]$", re.MULTILINE)  # with the gap before it
_AFTER_A_WAIT = "[Time: after a wait, it is now "


def known_zone(zone: str) -> str:
    """Return `zone` if it is the exact name of a time zone, and otherwise raise `ValueError`."""
    try:
        return ZoneInfo(zone).key
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"unknown time zone {zone!r}; use a name like Europe/Oslo") from None


def full_time(moment: float, zone: str) -> str:
    """Spell out a moment, as in `Friday 2030-01-04 09:00 Europe/Oslo (UTC+01:00)`."""
    local = datetime.fromtimestamp(moment, ZoneInfo(zone))
    offset = "" if zone == "UTC" else f" (UTC{local.isoformat()[-6:]})"
    return f"{local:%A %Y-%m-%d %H:%M} {zone}{offset}"


def time_line(now: float, zone: str, written: float | None = None) -> str:
    """Return the line for a message that enters a conversation now.

    If it was `written` long before, the line says that too, since its "tomorrow" counts from then.
    """
    if written is None or now - written < LONG_WAIT:
        return f"[Time: {full_time(now, zone)}]"
    return f"[Time: {full_time(now, zone)}. This was written on {full_time(written, zone)}]"


def after_wait(message: Message, now: float, zone: str) -> Message:
    """Return a user's message with a second line, which gives the present time.

    The first line stays as it was. A second line from an earlier wait is replaced.
    """
    native = message.get("native", {})
    kept = native.get("context", "").partition(_AFTER_A_WAIT)[0].rstrip()
    context = f"{kept}\n\n{_AFTER_A_WAIT}{full_time(now, zone)}]".lstrip()
    return message | {"native": native | {"context": context}}
