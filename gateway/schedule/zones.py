"""Finds the time zone that a person means."""

import difflib
import functools
import re
import unicodedata
from collections import defaultdict
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo, available_timezones

NAME_CHARS = 100
_OFFSET = re.compile(r"(?:utc|gmt)? ?([+-]) ?(\d{1,2})(?::?00)?")
# What people often type and the database lacks. It does have EST, but without daylight saving.
_ALSO_KNOWN_AS = {
    "America/New_York": ("est", "edt", "eastern", "nyc", "boston"),
    "America/Chicago": ("cdt", "central"),
    "America/Denver": ("mdt", "mountain"),
    "America/Los_Angeles": ("pst", "pdt", "pacific", "san francisco", "seattle"),
    "Asia/Kolkata": ("india", "delhi", "new delhi", "mumbai"),
    "Asia/Shanghai": ("china", "beijing"),
}
_ADVICE = "Name a large city that keeps your time, such as Berlin or America/New_York."


def find_zone(typed: str, now: float) -> str:
    """Return the IANA name for a zone's name, its city or an offset in hours, however capitalised.

    Raises `ValueError` with advice if there is none, or several whose clocks differ. The first call
    reads the whole zone database from disk.
    """
    wanted, zones = _plain(typed[:NAME_CHARS]), _zones_by_name()
    if offset := _OFFSET.fullmatch(typed.strip().lower()):
        # The database writes these with the sign reversed.
        wanted = _plain(f"Etc/GMT{-int(offset[1] + offset[2]):+}")
    found = zones.get(wanted)
    if not found:
        alike = [zones[name][0] for name in difflib.get_close_matches(wanted, zones, cutoff=0.8)]
        guesses = " or ".join(dict.fromkeys(it for it in alike if not it.startswith("Etc/")))
        advice = f"Did you mean {guesses}?" if guesses else _ADVICE
        raise ValueError(f"There is no time zone of that name. {advice}")
    if len({_offsets(zone, now) for zone in found}) > 1:
        raise ValueError(f"That could be {' or '.join(found)}. Give the whole name.")
    return found[0]


@functools.cache
def _zones_by_name() -> dict[str, list[str]]:
    zones = sorted(available_timezones() - {"localtime", "Factory"})
    cities = defaultdict(list)
    for zone in zones:
        if not zone.startswith("Etc/"):
            cities[_plain(zone.rpartition("/")[2])].append(zone)
    whole = {_plain(zone): [zone] for zone in zones}
    others = {name: [zone] for zone, names in _ALSO_KNOWN_AS.items() for name in names}
    return {**cities, **whole, **others}


def _plain(name: str) -> str:
    """Drop the case, accents and separators that people write in many ways."""
    letters = "".join(it for it in unicodedata.normalize("NFKD", name) if it.isascii())
    spaced = re.sub(r"[_/,.]|-(?!\d)", " ", letters.lower())
    return " ".join(spaced.split())


def _offsets(zone: str, now: float) -> tuple[timedelta | None, ...]:
    """Return the zone's offset from UTC in each season of the coming year."""
    today = datetime.fromtimestamp(now, ZoneInfo(zone))
    return tuple((today + timedelta(days)).utcoffset() for days in range(0, 365, 91))
