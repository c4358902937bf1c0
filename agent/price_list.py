"""Reads one model's prices from the list that comes with genai-prices. It makes no network call.

It runs as a child process, which is given an address and the model's names as a JSON list on
standard input, and prints that model's tariffs.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from datetime import UTC, datetime, time
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

if TYPE_CHECKING:
    from genai_prices.types import ConditionalPrice, ModelInfo, ModelPrice

DAY = 86_400
# For each of `Rates`: the list's name for it, and how many of our units make one of the list's.
_UNITS = {
    "input": ("input_mtok", 1),
    "output": ("output_mtok", 1),
    "cached": ("cache_read_mtok", 1),
    "cache_write": ("cache_write_mtok", 1),
    "audio": ("input_audio_mtok", 1),
    "minute": ("audio_hours", 60),
    "request": ("requests_kcount", 1000),
}


class Rates(Struct, frozen=True):
    """US dollars for a million tokens, for a minute of a recording, and for one request."""

    input: float | None = None
    output: float | None = None
    cached: float | None = None  # this and the next two are kinds of input, and default to its rate
    cache_write: float | None = None
    audio: float | None = None
    minute: float | None = None
    request: float | None = None


class Tariff(Struct, frozen=True):
    """Rates, and when they hold. Of a model's tariffs, the last that applies is the one."""

    rates: Rates
    above: int  # the input tokens that a call must exceed
    since: float = 0
    opens: int = 0  # the second of each UTC day at which it begins
    lasts: int = DAY

    def applies(self, input_tokens: int, now: float) -> bool:
        is_open = (now - self.opens) % DAY < self.lasts
        return input_tokens > self.above and now >= self.since and is_open


def look_up(url: str, *names: str) -> list[Tariff]:
    """Return the tariffs of the first name that the provider at `url` has, or none."""
    from genai_prices.data_snapshot import get_snapshot

    for name in names:
        try:
            _, model = get_snapshot().find_provider_model(name, None, None, url)
        except LookupError:
            continue
        # The list has no rates for a free model, and none for one whose price it does not know.
        free = [Tariff(Rates(0, 0), -1)] if name.endswith(":free") else []
        return [it for it in tariffs(model) if it.rates != Rates()] or free
    return []


def tariffs(model: ModelInfo) -> Iterator[Tariff]:
    """Yield a tariff for each of a model's periods and tiers."""
    from genai_prices.types import ConditionalPrice

    listed = model.prices
    for period in listed if isinstance(listed, list) else [ConditionalPrice(prices=listed)]:
        rates = (getattr(period.prices, name) for name, _ in _UNITS.values())
        tiers = {tier.start for rate in rates for tier in getattr(rate, "tiers", ())}
        for above in (-1, *sorted(tiers)):
            yield Tariff(_rates(period.prices, above), above, *_when(period))


def _rates(prices: ModelPrice, above: int) -> Rates:
    from genai_prices.types import TieredPrices

    rates = {}
    for ours, (theirs, units) in _UNITS.items():
        if isinstance(rate := getattr(prices, theirs), TieredPrices):
            rate = [rate.base, *(tier.price for tier in rate.tiers if tier.start <= above)][-1]
        rates[ours] = None if rate is None else float(rate / units)
    return Rates(**rates)


def _when(period: ConditionalPrice) -> tuple[float, int, int]:
    from genai_prices.types import StartDateConstraint, TimeOfDateConstraint

    match period.constraint:
        case StartDateConstraint(start_date=day):
            return datetime.combine(day, time(), UTC).timestamp(), 0, DAY
        case TimeOfDateConstraint(start_time=start, end_time=end):
            return 0, _second(start), (_second(end) - _second(start)) % DAY
    return 0, 0, DAY


def _second(moment: time) -> int:
    return (
        int(datetime.combine(datetime(1970, 1, 2), moment, moment.tzinfo or UTC).timestamp()) % DAY
    )


if __name__ == "__main__":
    question = msgspec.json.decode(sys.stdin.buffer.read())
    sys.stdout.buffer.write(msgspec.json.encode(look_up(*question)))
