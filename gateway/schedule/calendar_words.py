"""Reads days and times of day in English, such as `tomorrow at 9am` or `every monday 08:00`.

Every word must be understood, and what has two readings is refused with advice. That is why this is
not dateparser, which guesses: it takes `tomorrow at 9` for this time tomorrow.
"""

import re
from datetime import date, datetime, time, timedelta

_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_NUMBERS = (
    *("one", "two", "three", "four", "five", "six"),
    *("seven", "eight", "nine", "ten", "eleven", "twelve"),
)
_DIGITS = {word: str(number) for number, word in enumerate(_NUMBERS, 1)}
_DAYS_AHEAD = {"yesterday": -1, "today": 0, "this": 0, "tomorrow": 1, "day after tomorrow": 2}
_CRON_DAYS = {"day": "*", "weekday": "1-5", "weekend": "0,6"}
_FILLERS = {"at", "@", "on", "the", "of", "and", "o'clock"}
_PART_OF_DAY = re.compile(r"\b(?:in the )?(morning|afternoon|evening|night|tonight)\b")
_CLOCK = re.compile(
    r"(?<!\S)(?P<hour>\d\d?)(?:[:.](?P<minute>\d\d)(?::(?P<second>\d\d))?)?"
    r" ?(?:(?P<half>[ap])\.?m\.?)?(?!\S)"
)


class NotUnderstood(ValueError):
    """The text is in none of the forms that this module reads."""


def with_digits(text: str) -> str:
    """Write the numbers from one to twelve as digits."""
    return " ".join(_DIGITS.get(word, word) for word in text.split())


def read_moment(text: str, now: datetime) -> datetime:
    """Return the one moment that `text` names in `now`'s zone, past only if the text says so."""
    clock, words = _split(text)
    if words == ["tonight"]:  # which goes on past midnight
        words = ["today"] if clock is None or clock.hour >= 12 else []
    days = _days(words, now.date())
    if clock is None:
        raise ValueError("it has no time of day; add one such as 09:00 or 9pm")
    if "midnight" in text.lower() and words:
        if words != ["today"]:
            raise ValueError("midnight could begin or end that day; write 00:00 or 23:59")
        days = [now.date() + timedelta(1)]
    moments = [datetime.combine(day, clock, now.tzinfo) for day in days]
    return next((it for it in moments if it.timestamp() > now.timestamp()), moments[-1])


def read_recurrence(text: str) -> str | None:
    """Turn what follows `every` into a cron expression. Return None if it has no time of day."""
    clock, words = _split(text)
    if clock is None:
        return None
    days = []
    for word in words or ["day"]:  # "every morning at 8" leaves no word
        name = word.removesuffix("s")
        weekday = _number(name, _WEEKDAYS)
        if not (weekday or name in _CRON_DAYS):
            raise NotUnderstood
        days.append(str(weekday % 7) if weekday else _CRON_DAYS[name])
    return f"{clock.minute} {clock.hour} * * {','.join(days)}"


def _split(text: str) -> tuple[time | None, list[str]]:
    """Return the time of day, if there is one, and the remaining words that have a meaning."""
    text = re.sub(r"\b(?:12 )?(?:noon|midday)\b", "12pm", text.lower().replace(",", " "))
    text = re.sub(r"\b(?:12 )?midnight\b", "12am", text)
    part = found[1] if (found := _PART_OF_DAY.search(text)) else ""
    text = " ".join(_PART_OF_DAY.sub("tonight" if part == "tonight" else "", text).split())
    clock = None
    if match := next((it for it in _CLOCK.finditer(text) if _is_clock(it)), None):
        clock, text = _clock(match, part), f"{text[: match.start()]} {text[match.end() :]}"
    words = [word for word in text.split() if word not in _FILLERS]
    if clock and part == "night" and clock.hour < 12 and words:
        raise ValueError("that night spans two dates; name the day on which the time falls")
    return clock, words


def _is_clock(match: re.Match[str]) -> bool:
    """Tell whether a number is a time of day. A bare one is, unless it counts days or is a date."""
    before, after = match.string[: match.start()].split(), match.string[match.end() :].split()
    if match["minute"] or match["half"] or before[-1:] == ["at"] or after[:1] == ["o'clock"]:
        return True
    return not after and not any(_number(word, MONTHS) for word in before[-1:])


def _clock(match: re.Match[str], part: str) -> time:
    hour, minute, second = (int(match[name] or 0) for name in ("hour", "minute", "second"))
    half, on_a_dial = match["half"], 1 <= hour <= 12
    if hour > 23 or minute > 59 or second > 59 or (half == "a" and hour > 12):
        raise ValueError(f"{match[0].strip()} is not a time of day")
    if on_a_dial and part and not half:
        small_hours = part.endswith("night") and hour % 12 < 5
        half = "a" if part == "morning" or small_hours else "p"
    if on_a_dial and half:
        hour = hour % 12 + (12 if half == "p" else 0)
    elif on_a_dial and not (match["minute"] or match["hour"].startswith("0")):
        raise ValueError(f"{hour} could be morning or evening; write {hour}am or {hour}pm")
    return time(hour, minute, second)


def _days(words: list[str], today: date) -> list[date]:
    """Return the days that the words can mean, in order. The first that is not over is meant."""
    phrase = " ".join(words)
    if not words:
        return [today, today + timedelta(1)]
    if phrase in _DAYS_AHEAD:
        return [today + timedelta(_DAYS_AHEAD[phrase])]
    if span := re.fullmatch(r"in (a|\d{1,4}) (day|week)s?", phrase):
        count = 1 if span[1] == "a" else int(span[1])
        return [today + timedelta(count * (7 if span[2] == "week" else 1))]
    named = re.fullmatch(r"(this |next |coming |next week )?([a-z]+)( next week)?", phrase)
    if named and (weekday := _number(named[2], _WEEKDAYS)):
        ahead = weekday - today.isoweekday()
        if "next week" in phrase:
            return [today + timedelta(ahead + 7)]
        days = [today + timedelta(ahead % 7), today + timedelta(ahead % 7 + 7)]
        return [day for day in days if day != today or named[1] != "next "]
    if weekday := _number(words[0], _WEEKDAYS):
        if days := [day for day in _dates(words[1:], today) if day.isoweekday() == weekday]:
            return days
        raise ValueError(f"that date is not a {_WEEKDAYS[weekday - 1].title()}")
    return _dates(words, today)


def _dates(words: list[str], today: date) -> list[date]:
    """Read `2030-01-31`, `31 January` or `Jan 31st 2030`."""
    phrase = " ".join(words)
    if re.fullmatch(r"\d\d?[/.-]\d\d?(?:[/.-]\d*)?", phrase):
        raise ValueError("either the day or the month could come first; write 2030-01-31")
    if iso := re.fullmatch(r"(\d{4})[/-](\d\d?)[/-](\d\d?)", phrase):
        year, month, day = map(int, iso.groups())
    else:
        day_first = re.sub(r"^([a-z]+)\.? (\S+)", r"\2 \1", phrase)
        named = re.fullmatch(r"(\d\d?)(?:st|nd|rd|th)? ([a-z]+)(?: (\d{4}))?", day_first)
        if not (named and (month := _number(named[2], MONTHS))):
            raise NotUnderstood
        day = int(named[1])
        year = int(named[3] or today.year + ((month, day) < (today.month, today.day)))
    try:
        return [date(year, month, day)]
    except ValueError:
        raise ValueError(f"there is no such date in {year}") from None


def _number(word: str, names: tuple[str, ...]) -> int:
    """Return the place, from 1, of the name that `word` is or abbreviates, or else 0."""
    return next((n for n, name in enumerate(names, 1) if word[2:] and name.startswith(word)), 0)
