"""A bot's rate budgets, as token buckets. Pure: the time is passed in."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from adapters.base import Abilities, Rate
from adapters.types import Place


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


@dataclass(slots=True)
class _Chat:
    buckets: list[Bucket]
    blocked_until: float = float("-inf")


class Pacer:
    """Says when a call may be made, by the budgets of its chat, its group and the bot."""

    def __init__(self, abilities: Abilities) -> None:
        self._abilities = abilities
        self._bot = Bucket(abilities.bot_rate) if abilities.bot_rate else None
        self._blocked_until = float("-inf")
        self._chats: dict[tuple[str, str], _Chat] = {}
        self._sweep_at = 64

    def blocked(self, place: Place, now: float) -> float:
        """Return how long nothing at all may go to the chat, typing included."""
        return max(self._chat(place, now).blocked_until - now, self._blocked_until - now, 0)

    def block(self, place: Place | None, seconds: float, now: float) -> None:
        """Hold back all calls to a chat or, without a place, all calls of the bot."""
        if place is None:
            self._blocked_until = max(self._blocked_until, now + seconds)
        else:
            chat = self._chat(place, now)
            chat.blocked_until = max(chat.blocked_until, now + seconds)

    def admit(self, place: Place, now: Callable[[], float]) -> Iterator[float]:
        """Yield the waits before one call, and spend its tokens at their end.

        The bot's slots are booked, so chats are served in turn. Whoever finds at their slot that
        a 429 or another topic has come between starts again.
        """
        booked = False
        while (delay := self._delay(place, now())) or not booked:
            booked = not delay
            if wait := delay or self._book(now()):
                yield wait
        for bucket in self._chat(place, now()).buckets:
            bucket.take(now())

    def answered(self, place: Place, now: float) -> None:
        """Date the last call to its answer, since the platform may have counted it that late."""
        for bucket in self._chat(place, now).buckets:
            bucket.full_at = max(bucket.full_at, now + 1 / bucket.rate.per_second)

    def preview_delay(self, place: Place, now: float, *, first: bool) -> float:
        """Return how long a preview must wait.

        Previews leave tokens over for finished messages, and later previews leave more, so that
        other chats get their first words.
        """
        share = 0.3 if first else 0.7
        for_bot = self._bot.delay(now, self._bot.rate.burst * share) if self._bot else 0
        return max(self._delay(place, now, spare=1), for_bot)

    def _delay(self, place: Place, now: float, spare: int = 0) -> float:
        buckets = self._chat(place, now).buckets
        return max([self.blocked(place, now), *(bucket.delay(now, spare) for bucket in buckets)])

    def _book(self, now: float) -> float:
        if self._bot is None:
            return 0
        delay = self._bot.delay(now)
        self._bot.take(now)
        return delay

    def _chat(self, place: Place, now: float) -> _Chat:
        chat_rate, group_rate = self._abilities.chat_rate, self._abilities.group_rate
        # Where a group as a whole has no budget, each of its threads counts as a chat.
        key = (place.chat, "" if group_rate else place.thread)
        if key not in self._chats:
            if len(self._chats) >= self._sweep_at:
                self._chats = {kept: it for kept, it in self._chats.items() if _is_active(it, now)}
                self._sweep_at = 2 * len(self._chats) + 64
            rates = (chat_rate, None if place.private else group_rate)
            self._chats[key] = _Chat([Bucket(rate) for rate in rates if rate])
        return self._chats[key]


def _is_active(chat: _Chat, now: float) -> bool:
    return chat.blocked_until > now or any(bucket.full_at > now for bucket in chat.buckets)
