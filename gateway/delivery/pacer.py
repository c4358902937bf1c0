"""A bot's rate budgets, as token buckets. Pure: the time is passed in."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from adapters.base import Abilities, CallKind, Rate
from adapters.types import Place

# The share of the bot's burst that each leaves for more urgent calls.
FIRST_PREVIEW_SHARE, LATER_PREVIEW_SHARE = 0.3, 0.7


@dataclass(slots=True)
class Bucket:
    """A token bucket, kept as the moment at which it will be full, so it needs no refilling."""

    rate: Rate
    full_at: float = float("-inf")

    def delay(self, now: float, spare: float = 0) -> float:
        """Return how long it is until a token can be taken with `spare` more left."""
        slack = max(self.rate.burst - 1 - spare, 0) / self.rate.per_second
        return max(self.full_at - slack - now, 0)

    def take(self, now: float) -> None:
        self.full_at = max(self.full_at, now) + 1 / self.rate.per_second

    def take_if_any(self, now: float) -> None:
        """Take a token without running into debt, for a call that did not wait for one."""
        self.take(now)
        self.full_at = min(self.full_at, now + self.rate.burst / self.rate.per_second)

    def empty(self, now: float) -> None:
        self.full_at = now + self.rate.burst / self.rate.per_second


@dataclass(slots=True)
class _Chat:
    message_buckets: list[Bucket]
    typing_buckets: list[Bucket]
    # When each wait ends. The key None is for a wait that holds back every kind of call.
    blocked_until: dict[CallKind | None, float] = field(default_factory=dict)

    def buckets(self, kind: CallKind) -> list[Bucket]:
        """Return the budgets that a call of this kind spends from."""
        if kind == "typing":
            return self.typing_buckets
        return self.message_buckets + (self.typing_buckets if kind == "draft" else [])

    def is_active(self, now: float) -> bool:
        refills = (bucket.full_at for bucket in self.message_buckets + self.typing_buckets)
        return any(moment > now for moment in (*self.blocked_until.values(), *refills))


class Pacer:
    """Says when a call may be made, by the budgets of its chat, its group and the bot.

    All the sessions and topics of a chat share its budgets.
    """

    def __init__(self, abilities: Abilities) -> None:
        self._abilities = abilities
        self._bot = Bucket(abilities.bot_rate) if abilities.bot_rate else None
        self._assumed = Bucket(abilities.assumed_rate) if abilities.assumed_rate else None
        self._guests: Bucket | None = None
        self._blocked_until = float("-inf")
        self._chats: dict[tuple[str, str], _Chat] = {}
        self._sweep_at = 64

    def blocked(self, place: Place, now: float, kind: CallKind = "send") -> float:
        """Return what is left of the waits that hold back this kind of call to the chat."""
        until = self._chat(place, now).blocked_until
        own = until.get("typing" if kind == "draft" else kind, now)  # the two share a limit
        return max(until.get(None, now), own, self._blocked_until, now) - now

    def block(
        self, place: Place | None, seconds: float, now: float, kind: CallKind | None = None
    ) -> None:
        """Hold back all calls to a chat or, without a place, all calls of the bot.

        If the platform limits `kind` apart from other calls, only that kind is held back.
        """
        if place is None:
            self._blocked_until = max(self._blocked_until, now + seconds)
            if self._assumed:
                self._assumed.empty(now)
            return
        until = self._chat(place, now).blocked_until
        held = kind if kind in self._abilities.limited_apart else None
        until[held] = max(until.get(held, now), now + seconds)

    def delay(self, place: Place, now: float, kind: CallKind, spare: int = 0) -> float:
        """Return how long it is until the chat can take a call, with `spare` tokens left."""
        refills = (bucket.delay(now, spare) for bucket in self._chat(place, now).buckets(kind))
        return max([self.blocked(place, now, kind), *refills])

    def admit(
        self, place: Place, now: Callable[[], float], kind: CallKind = "send"
    ) -> Iterator[float]:
        """Yield the waits before one call, and spend its tokens at their end.

        The bot's slots are booked, so chats are served in turn. Whoever finds at their slot that
        a 429 or another topic has come between starts again.
        """
        booked = False
        while (delay := self.delay(place, now(), kind)) or not booked:
            booked = not delay
            if wait := delay or self._book(now(), kind):
                yield wait
        for bucket in self._chat(place, now()).buckets(kind):
            bucket.take(now())
        if self._assumed and kind != "typing":
            self._assumed.take_if_any(now())

    def book_for_guest(self, now: float, share: float) -> float:
        """Return when a guest's call may ask to be admitted.

        Guests wait here, in a line that moves at their `share` of the bot's rate. So however many
        they are, the bot's own slots are never booked far ahead of an owner's call.
        """
        if (bot := self._bot or self._assumed) is None:
            return now
        self._guests = self._guests or Bucket(Rate(bot.rate.per_second * share, bot.rate.burst))
        delay = self._guests.delay(now)
        self._guests.take(now)
        return now + delay

    def answered(self, place: Place, now: float, kind: CallKind = "send") -> None:
        """Date the last call to its answer, since the platform may have counted it that late."""
        for bucket in self._chat(place, now).buckets(kind):
            bucket.full_at = max(bucket.full_at, now + 1 / bucket.rate.per_second)

    def preview_delay(
        self, place: Place, now: float, kind: CallKind = "send", *, first: bool = False
    ) -> float:
        """Return how long a preview or a typing indicator must wait.

        They leave tokens over for finished messages, and all but a first preview leave more, so
        that other chats get their first words.
        """
        share = FIRST_PREVIEW_SHARE if first else LATER_PREVIEW_SHARE
        shared = (self._bot_for(kind), None if kind == "typing" else self._assumed)
        for_bot = (it.delay(now, it.rate.burst * share) for it in shared if it)
        return max([self.delay(place, now, kind, spare=1), *for_bot])

    def _bot_for(self, kind: CallKind) -> Bucket | None:
        return self._bot if kind != "typing" or self._abilities.bot_rate_counts_typing else None

    def _book(self, now: float, kind: CallKind) -> float:
        if (bot := self._bot_for(kind)) is None:
            return 0
        delay = bot.delay(now)
        bot.take(now)
        return delay

    def _chat(self, place: Place, now: float) -> _Chat:
        abilities = self._abilities
        # Where a group as a whole has no budget, each of its threads counts as a chat.
        key = (place.chat, "" if abilities.group_rate else place.thread)
        if key not in self._chats:
            if len(self._chats) >= self._sweep_at:
                self._chats = {kept: it for kept, it in self._chats.items() if it.is_active(now)}
                self._sweep_at = 2 * len(self._chats) + 64
            for_messages = _buckets(
                abilities.chat_rate, None if place.private else abilities.group_rate
            )
            self._chats[key] = _Chat(for_messages, _buckets(abilities.typing_rate))
        return self._chats[key]


def _buckets(*rates: Rate | None) -> list[Bucket]:
    return [Bucket(rate) for rate in rates if rate]
