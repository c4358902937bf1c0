"""Takes model calls from a meter to the ledger, and holds spending to the daily limits."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import structlog
from msgspec import Struct
from msgspec.structs import asdict, replace

from agent.messages import Meter, ModelCall
from agent.price_list import Rates
from agent.prices import Prices, cost, own_price
from gateway.config.limits import PersonLimits, all_guests_per_day
from gateway.config.settings import Settings
from gateway.services import Services
from gateway.store import erasures, ledger
from gateway.store.database import StoreError, Tx
from gateway.store.ledger import ALL_GUESTS, DOLLAR, WHOLE_BOT, LedgerEntry, Payer, Spent, money

log = structlog.get_logger()
# Of one call. A server that states more must not overflow the sums.
MOST_TOKENS, MOST_DOLLARS = 10**9, 10**6


@dataclass(frozen=True, slots=True)
class Allowance:
    """One spender's daily limits. None is no limit."""

    spender: str  # one of `Payer.spenders`
    whose: str  # as a notice says it
    tokens: int | None
    dollars: float | None
    # Turns that are under way can carry guests past their part. That must not come out of the rest.
    part: "Allowance | None" = None

    def reached(self, tokens: int, price: int) -> str:
        """Name the limit that this much would use up, or return "" if it would use up neither."""
        if self.tokens and tokens >= self.tokens:
            return f"{self.tokens:,} tokens"
        if self.dollars and price >= max(round(self.dollars * DOLLAR), 1):
            return money(self.dollars)
        return ""

    def excess(self, spent: Spent) -> tuple[int, int]:
        """Return by how many tokens, and by what cost, the limits have been passed."""
        tokens = spent.tokens - self.tokens if self.tokens else 0
        price = spent.cost - round(self.dollars * DOLLAR) if self.dollars else 0
        return max(tokens, 0), max(price, 0)


def allowances(
    settings: Settings, person: str, own: PersonLimits, *, guest: bool
) -> tuple[Allowance, ...]:
    """Return the limits that apply to a person's work, their own first and the bot's last."""
    limits = settings.limits
    yours = Allowance(person, "your", own.user_tokens_per_day, own.user_cost_per_day)
    guests = Allowance(ALL_GUESTS, "all guests'", *all_guests_per_day(settings))
    bot = Allowance(WHOLE_BOT, "this bot's", limits.bot_tokens_per_day, limits.bot_cost_per_day)
    return (yours, guests, bot) if guest else (yours, dataclasses.replace(bot, part=guests))


def spent_today(tx: Tx, person: str, now: float) -> dict[str, Spent]:
    """Return what has been spent today by each spender whose limit can refuse this person."""
    spenders = person, ALL_GUESTS, WHOLE_BOT
    return dict(zip(spenders, ledger.today(tx, spenders, now), strict=True))


def limit_reached(applicable: Iterable[Allowance], today: Mapping[str, Spent]) -> str:
    """Return the notice for the first limit that is used up, or "" if none is.

    A call whose price is unknown adds nothing to a limit in money.
    """
    for it in applicable:
        spent = today[it.spender]
        tokens, price = it.part.excess(today[it.part.spender]) if it.part else (0, 0)
        if limit := it.reached(spent.tokens - tokens, spent.cost - price):
            return f"That is {it.whose} limit of {limit} a day. It resets at 00:00 UTC."
    return ""


class UnrecordedCalls(Struct, frozen=True):
    """The calls on a meter that are not in the ledger yet.

    A call leaves the meter only after a commit that recorded it. One whose commit failed or is in
    doubt is offered again, and the ledger takes it once.
    """

    services: Services
    payer: Payer
    meter: Meter

    async def entries(self) -> list[LedgerEntry]:
        """Return them with prices. A hosted model's first call waits here for the price list."""
        services = self.services
        settings = services.node.config.settings
        return await priced(self.meter, services.prices, settings, services.clock.now())

    def note_recorded(self, entries: Sequence[LedgerEntry]) -> None:
        """Take committed calls off the meter, and count them in the metrics."""
        count = self.services.metrics.count
        for entry in entries:
            if self.meter.calls.pop(entry.id, None):
                spent = entry.spent
                count("tokens", "input", amount=spent.input_tokens)
                count("tokens", "output", amount=spent.output_tokens)
                count("cache_tokens", "read", amount=spent.cached_tokens)
                count("cache_tokens", "write", amount=spent.cache_write_tokens)
                count("model_calls", entry.model, "unknown" if spent.unpriced else "known")
                if not spent.unpriced:
                    count("cost_dollars", entry.model, amount=spent.cost / DOLLAR)

    async def record(self) -> None:
        """Record what no commit of the work will, in a transaction of its own."""
        if not (entries := await self.entries()):
            return
        try:
            await self.services.db.write(_record_late, self.payer, entries)
        except StoreError:
            log.warning("could not record model calls", calls=len(entries))
        else:
            self.note_recorded(entries)


def _record_late(tx: Tx, payer: Payer, entries: Sequence[LedgerEntry]) -> None:
    """Record calls whose work is gone. If an erasure withdrew it, they count as nobody's."""
    ledger.record(tx, payer, entries)
    if payer.person and erasures.has_taken(tx, payer.person, payer.turn):
        ledger.detach(tx, payer.person)


async def priced(meter: Meter, prices: Prices, settings: Settings, now: float) -> list[LedgerEntry]:
    """Return the calls on a meter as the ledger takes them."""
    entries = []
    for key, call in list(meter.calls.items()):
        dollars = await price_of(call, prices, settings, now)
        usage = call.usage
        stated = usage.input_tokens, usage.output_tokens, usage.cached_tokens
        counts = (min(max(it, 0), MOST_TOKENS) for it in (*stated, call.cache_write_tokens))
        spent = Spent(1, *counts)
        if dollars is None or not 0 <= dollars < MOST_DOLLARS:
            spent = replace(spent, unpriced=1)
        else:
            spent = replace(spent, cost=round(dollars * DOLLAR))
        entries.append(LedgerEntry(key, now, call.model, spent))
    return entries


async def price_of(call: ModelCall, prices: Prices, settings: Settings, now: float) -> float | None:
    """Return a call's cost in dollars, or None if it is unknown."""
    own = own_price(call, settings.prices)
    rates = Rates(**asdict(own)) if own else await prices.rates(call, now)
    return cost(call, rates) if rates else None
