"""What a model call costs, in US dollars.

The operator's own price comes first, and then that of the genai-prices list. The list is asked by
the address that was called, so a server of one's own is never priced as a vendor's.
"""

import asyncio
import subprocess
import time
from collections.abc import Mapping
from typing import TypeVar

import msgspec
import structlog
from msgspec.structs import astuple

from agent.child_process import last_line, run_module
from agent.messages import ModelCall
from agent.price_list import Rates, Tariff

log = structlog.get_logger()
T = TypeVar("T")
LOOKUP_SECONDS = 10
RETRY_SECONDS = 60  # after a look-up that failed
LOOKUPS_KEPT = 256
FREE = Rates(input=0, output=0)


class Prices:
    """Finds the rates of model calls. Keep one, since it remembers what the list has said."""

    def __init__(self) -> None:
        self._lookups: dict[tuple[str, ...], asyncio.Future[list[Tariff] | None]] = {}
        self._retry_at = 0.0

    async def rates(self, call: ModelCall, now: float) -> Rates | None:
        """Return the listed rates of a call, or None if they are unknown. Never raises."""
        if not call.url:  # the embedded model
            return FREE
        if not call.url.startswith("https://"):  # as every address in the list does
            return None
        tariffs = reversed(await self._listed(call.url, call.model, call.asked) or ())
        return next((it.rates for it in tariffs if it.applies(call.usage.input_tokens, now)), None)

    async def _listed(self, *question: str) -> list[Tariff] | None:
        lookup = self._lookups.get(question)
        failed = lookup is not None and lookup.done() and lookup.result() is None
        if lookup is None or (failed and time.monotonic() >= self._retry_at):
            if len(self._lookups) >= LOOKUPS_KEPT:
                self._lookups.clear()
            self._retry_at = time.monotonic() + RETRY_SECONDS
            loop = asyncio.get_running_loop()
            lookup = self._lookups[question] = loop.run_in_executor(None, _look_up, question)
        return lookup.result() if lookup.done() else await asyncio.shield(lookup)


def own_price(call: ModelCall, own: Mapping[str, T]) -> T | None:
    """Return the operator's price for a call. One for `NAME@HOST` wins over one for `NAME`."""
    keys = (f"{call.model}@{call.host}", f"{call.asked}@{call.host}", call.model, call.asked)
    return next((own[key] for key in keys if key in own), None)


def cost(call: ModelCall, rates: Rates) -> float | None:
    """Return a call's cost, or None if these rates leave a part of it unpriced."""
    if not any(astuple(rates)):
        return 0
    usage = call.usage
    parts = [
        (usage.cached_tokens, rates.cached),
        (call.cache_write_tokens, rates.cache_write),
        (call.audio_tokens, rates.audio),
    ]
    plain = max(usage.input_tokens - sum(tokens for tokens, _ in parts), 0)
    parts = [(tokens, rates.input if rate is None else rate) for tokens, rate in parts]
    parts += [(plain, rates.input), (usage.output_tokens, rates.output)]
    by_time = call.seconds and rates.minute is not None
    by_tokens = usage.total_tokens and all(rate is not None for tokens, rate in parts if tokens)
    if not (by_time or by_tokens):
        return None
    for_tokens = sum(tokens * (rate or 0) for tokens, rate in parts) / 1e6
    return for_tokens + call.seconds / 60 * (rates.minute or 0) + (rates.request or 0)


def _look_up(question: tuple[str, ...]) -> list[Tariff] | None:
    """Ask the list in a child process, and return None if that fails."""
    data = msgspec.json.encode(question)
    try:
        child = run_module("agent.price_list", data=data, timeout=LOOKUP_SECONDS)
        child.check_returncode()
        return msgspec.json.decode(child.stdout, type=list[Tariff])
    except (OSError, subprocess.SubprocessError, ValueError) as error:
        reason = last_line(getattr(error, "stderr", None) or b"") or str(error)
        log.warning("could not read the price list, so a cost is unknown", reason=reason)
        return None
