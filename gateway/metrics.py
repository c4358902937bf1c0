"""Counts in plain dicts. prometheus-client is imported only when something scrapes them."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from prometheus_client import Metric

COUNTERS = {
    "turns": ("Turns that ended", ["platform", "outcome"]),
    "tokens": ("Tokens that models were paid for", ["direction"]),
    "cache_tokens": ("Input tokens that were read from or written to a cache", ["direction"]),
    "model_calls": ("Calls to models, by whether their price is known", ["model", "price"]),
    "cost_dollars": ("What the calls of known price cost, in US dollars", ["model"]),
    "deliveries": ("Tries to deliver a finished message", ["platform", "outcome"]),
    "hook_verdicts": ("Verdicts; a failure is the verdict error", ["hook", "verdict"]),
}
GAUGES = {
    "queue_depth": ("Rows that are due", "queue"),
    "queue_age_seconds": ("The age of the oldest row that is due", "queue"),
    "healthy": ("Whether a part passes its health check", "part"),
}
BUCKETS = [0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, float("inf")]
Gauges = Mapping[str, Mapping[str, float]]


class Metrics:
    def __init__(self) -> None:
        self._counts: dict[str, dict[tuple[str, ...], float]] = defaultdict(dict)
        self._turns_by_bucket = [0] * len(BUCKETS)
        self._turn_seconds = 0.0
        self._gauges: Gauges = {}

    def count(self, name: str, *labels: str, amount: float = 1) -> None:
        counts = self._counts[name]
        counts[labels] = counts.get(labels, 0) + amount

    def time_turn(self, seconds: float) -> None:
        self._turns_by_bucket[bisect_left(BUCKETS, seconds)] += 1
        self._turn_seconds += seconds

    def exposition(self, gauges: Gauges) -> bytes:
        from prometheus_client import REGISTRY, generate_latest

        self._gauges = gauges
        return generate_latest(self) + generate_latest(REGISTRY)  # which has the process's own

    def collect(self) -> Iterator[Metric]:
        from prometheus_client import core, utils

        for name, (about, labels) in COUNTERS.items():
            counter = core.CounterMetricFamily(f"sluice_{name}", about, labels=labels)
            for values, amount in self._counts[name].items():
                counter.add_metric(values, amount)
            yield counter
        for name, (about, label) in GAUGES.items():
            gauge = core.GaugeMetricFamily(f"sluice_{name}", about, labels=[label])
            for key, value in self._gauges.get(name, {}).items():
                gauge.add_metric([key], value)
            yield gauge
        bounds = map(utils.floatToGoString, BUCKETS)
        buckets = list(zip(bounds, accumulate(self._turns_by_bucket), strict=True))
        yield core.HistogramMetricFamily(
            "sluice_turn_seconds", "How long turns took", buckets, self._turn_seconds
        )
