"""The limits that hold for one person, and what is kept from guests for the owners.

A config with no public platform and no `limits.guests` has one set of limits for everyone.
"""

from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from adapters.settings import BotSettings, PlatformSettings
from gateway.config.settings import GuestLimits, Settings

Amount = TypeVar("Amount", int, float)
MAX_TASKS = 10  # at once, for one person in all their chats
GUESTS_SHARE = 0.8  # of the bot's daily tokens and money, of the turn slots and of the send rate
PUBLIC = GuestLimits(
    messages_per_minute=20,
    user_tokens_per_day=500_000,
    bot_tokens_per_day=20_000_000,
    message_chars=20_000,
    attachment_bytes=5 * 2**20,
    queued_messages=10,
    jobs=3,
    goal_turns=5,
    tasks=2,
)


class PersonLimits(Struct, frozen=True, kw_only=True):
    """One person's limits, each named as in `limits.guests`. None is no limit."""

    messages_per_minute: int
    user_tokens_per_day: int | None
    user_cost_per_day: float | None
    message_chars: int
    attachment_bytes: int
    queued_messages: int
    jobs: int
    goal_turns: int | None = None
    tasks: int = MAX_TASKS


def limits_for(settings: Settings, platform: str, *, guest: bool) -> PersonLimits:
    """Return an owner's or a guest's limits.

    A guest has what `limits.guests` sets, or else the lower of the general and public limits.
    """
    general = settings.limits
    limits = PersonLimits(
        messages_per_minute=general.messages_per_minute,
        user_tokens_per_day=general.user_tokens_per_day,
        user_cost_per_day=general.user_cost_per_day,
        message_chars=general.message_chars,
        attachment_bytes=general.attachment_bytes,
        queued_messages=general.queued_messages,
        jobs=settings.schedules.max_jobs,
    )
    if not guest:
        return limits
    chosen = general.guests or GuestLimits()
    default = PUBLIC if is_public(settings.platforms[platform]) else GuestLimits()
    own = {
        name: getattr(chosen, name) or _lower(getattr(limits, name), getattr(default, name))
        for name in PersonLimits.__struct_fields__
    }
    return replace(limits, **own)


def favours_owners(settings: Settings) -> bool:
    """Tell whether guests together are held to `GUESTS_SHARE`, and owners are served first."""
    return settings.limits.guests is not None or any(map(is_public, settings.platforms.values()))


def all_guests_per_day(settings: Settings) -> tuple[int | None, float | None]:
    """Return the tokens and the dollars that guests may spend together."""
    if not favours_owners(settings):
        return None, None
    general, chosen = settings.limits, settings.limits.guests or GuestLimits()
    default = PUBLIC if any(map(is_public, settings.platforms.values())) else GuestLimits()
    tokens, dollars = general.bot_tokens_per_day, general.bot_cost_per_day
    return (
        _lower(chosen.bot_tokens_per_day or default.bot_tokens_per_day, tokens and share(tokens)),
        _lower(chosen.bot_cost_per_day, dollars and dollars * GUESTS_SHARE),
    )


def share(amount: int) -> int:
    """Return the guests' part of an amount, which is never nothing."""
    return max(int(amount * GUESTS_SHARE), 1)


def is_public(section: PlatformSettings) -> bool:
    return isinstance(section, BotSettings) and section.public


def _lower(one: Amount | None, other: Amount | None) -> Amount | None:
    return min(one, other) if one and other else one or other
