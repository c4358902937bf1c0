"""The terms for when something was said, and the dates that a question names.

A message is indexed by its day in UTC, since its reader's zone can change. So a day that a question
names stands for each UTC day that it overlaps. Dates are read in English and as `2030-01-31`.
"""

import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta

from gateway.schedule.calendar_words import MONTHS

DAYS_TO_TELL = 7  # what happened on a day is often told in the week after it
LATER_WEIGHT = 0.5
_MONTH = "|".join(f"{name[:3]}(?:{name[3:]})?" for name in MONTHS)
_DAY = r"(?:[12]\d|3[01]|0?[1-9])"
_WRITTEN = re.compile(
    rf"\b(?:(?P<before>{_DAY})(?:st|nd|rd|th)? (?:of )?)?(?P<month>{_MONTH})\b\.?"
    rf"(?: (?P<after>{_DAY})(?:st|nd|rd|th)?\b)?(?:(?:, ?| | of )(?P<year>(?:19|20)\d\d)\b)?"
)
_LEADS_TO_MONTH = re.compile(r"\b(in|of|last|this|since|during|from|early|late|mid)[ -]$")
_ISO = re.compile(r"\b((?:19|20)\d\d)-(\d\d)(?:-(\d\d))?\b")
_DAYS_AGO = {"today": range(1), "yesterday": range(1, 2), "last week": range(1, 14)}


def terms_of(moment: float) -> list[str]:
    day = datetime.fromtimestamp(moment, UTC)
    return [f"on {day:%Y-%m-%d}", f"in {day:%Y-%m}", f"in {day:%m}"]


def named_in(question: str, now: datetime) -> dict[str, float]:
    """Return the terms of the dates in a question, each with a weight of at most 1."""
    text, found = " ".join(question.lower().split()), dict[str, float]()

    def add_day(day: date, weight: float) -> None:
        for edge in (time.min, time.max):
            term = terms_of(datetime.combine(day, edge, now.tzinfo).timestamp())[0]
            found[term] = max(found.get(term, 0), weight)

    for year, month, number in _calendar_dates(text):
        if not number:
            found[f"in {year}-{month:02}" if year else f"in {month:02}"] = 1
            continue
        year = year or now.year - ((month, number) > (now.month, now.day))
        try:
            day = date(year, month, number)
        except ValueError:
            continue
        for later in range(-1, DAYS_TO_TELL + 1):
            add_day(day + timedelta(later), LATER_WEIGHT if later else 1)
    for words, days in _DAYS_AGO.items():
        if re.search(rf"\b{words}\b(?! of| before)", text):
            for ago in days:
                add_day(now.date() - timedelta(ago), 1)
    return found


def _calendar_dates(text: str) -> Iterator[tuple[int, int, int]]:
    """Yield each date's year, month and day, with 0 for what it leaves out."""
    for year, month, day in _ISO.findall(text):
        yield int(year), int(month), int(day or 0)
    for match in _WRITTEN.finditer(text):
        day, year = match["before"] or match["after"], match["year"]
        # By itself, "may" is a verb and "Jan" a person.
        if day or year or _LEADS_TO_MONTH.search(text[: match.start()]):
            month = next(n for n, name in enumerate(MONTHS, 1) if name.startswith(match["month"]))
            yield int(year or 0), month, int(day or 0)
