"""The options `--since` and `--until`."""

import math
import re
import time
from collections.abc import Callable
from datetime import datetime, timedelta, tzinfo
from functools import partial

import click

from gateway import schedule

Decorator = Callable[[Callable[..., None]], Callable[..., None]]
_SINCE, _UNTIL = "Such as 12h, 7d or 2030-01-31.", "As for --since. A date includes that day."


def _moment(
    zone: tzinfo | None, ctx: click.Context, option: click.Parameter, when: str | None
) -> float:
    """Read a span or a date. A date with no time is its start, or for --until its end."""
    is_end = option.name == "until"
    if when is None:
        return math.inf if is_end else 0
    try:
        if re.match(r"\d{4}-", when):
            moment = datetime.fromisoformat(when)
            moment += timedelta(days=is_end and len(when) <= len("2030-01-31"))
            return moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
        return time.time() - schedule.span_seconds(when.strip().lower())
    except (ValueError, OverflowError):
        forms = "30m, 12h, 7d or 2030-01-31"
        raise click.ClickException(f"cannot read --{option.name} {when!r}; write {forms}") from None


def _moment_option(flag: str, zone: tzinfo | None, about: str) -> Decorator:
    return click.option(flag, metavar="WHEN", callback=partial(_moment, zone), help=about)


since_option = _moment_option("--since", None, _SINCE)


def period_options(zone: tzinfo | None = None) -> Decorator:
    """Give a command `since` and `until`. Dates are in `zone`, or else in this machine's."""
    since, until = _moment_option("--since", zone, _SINCE), _moment_option("--until", zone, _UNTIL)
    return lambda command: since(until(command))


def check_period(since: float, until: float) -> None:
    if since >= until:
        raise click.ClickException("--until is not later than --since, so the period is empty")
