"""A bot's rate budgets, as token buckets. Pure: the time is passed in."""

from __future__ import annotations

from dataclasses import dataclass, field

from adapters.base import Abilities, Rate
from adapters.types import Place


@dataclass(slots=True)
class Bucket:
    """Kept as the moment at which it will be full, so an untouched one needs no refilling."""

    rate: Rate
    full_at: float = float("-inf")

    def delay(self, now: float, spare: float = 0) -> float:
        """Until a token can be taken with `spare` more left."""
        slack = max(self.rate.burst - 1 - spare, 0) / self.rate.per_second
        return max(self.full_at - slack - now, 0)

    def take(self, now: float) -> None:
        self.full_at = max(self.full_at, now) + 1 / self.rate.per_second


@dataclass(slots=True)
class _Chat:
    buckets: list[Bucket] = field(default_factory=list)
    blocked_until: float = float("-inf")


class Pacer:
    def __init__(self, abilities: Abilities) -> None:
        self._abilities = abilities
        self._bot = Bucket(abilities.bot_rate) if abilities.bot_rate else None
        self._blocked_until = float("-inf")
        self._chats: dict[str, _Chat] = {}
        self._sweep_at = 64

    def blocked(self, place: Place, now: float) -> float:
        """How long nothing at all may go to the chat, typing included."""
        return max(self._chat(place, now).blocked_until - now, self._blocked_until - now, 0)

    def block(self, place: Place | None, seconds: float, now: float) -> None:
        """Without a place, the whole bot."""
        if place is None:
            self._blocked_until = max(self._blocked_until, now + seconds)
        else:
            chat = self._chat(place, now)
            chat.blocked_until = max(chat.blocked_until, now + seconds)

    def delay(self, place: Place, now: float) -> float:
        """Until the chat's own budgets allow a finished message."""
        buckets = self._chat(place, now).buckets
        return max([self.blocked(place, now), *(bucket.delay(now) for bucket in buckets)])

    def preview_delay(self, place: Place, now: float, *, first: bool) -> float:
        """Previews spare tokens for finished messages, and later ones for first words."""
        buckets = self._chat(place, now).buckets
        delays = [self.blocked(place, now), *(bucket.delay(now, 1) for bucket in buckets)]
        if self._bot:
            delays.append(self._bot.delay(now, self._bot.rate.burst * (0.3 if first else 0.7)))
        return max(delays)

    def book(self, now: float) -> float:
        """Take the bot's next free slot, and return how long it is until then."""
        if self._bot is None:
            return 0
        delay = self._bot.delay(now)
        self._bot.take(now)
        return delay

    def spend(self, place: Place, now: float) -> None:
        for bucket in self._chat(place, now).buckets:
            bucket.take(now)

    def _chat(self, place: Place, now: float) -> _Chat:
        if place.chat not in self._chats:
            if len(self._chats) >= self._sweep_at:
                self._chats = {key: it for key, it in self._chats.items() if _matters(it, now)}
                self._sweep_at = 2 * len(self._chats) + 64
            rates = (
                self._abilities.chat_rate,
                None if place.private else self._abilities.group_rate,
            )
            self._chats[place.chat] = _Chat([Bucket(rate) for rate in rates if rate])
        return self._chats[place.chat]


def _matters(chat: _Chat, now: float) -> bool:
    return chat.blocked_until > now or any(bucket.full_at > now for bucket in chat.buckets)
