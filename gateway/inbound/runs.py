"""Finds the messages that a person sent in one go, since any one of them may name the bot.

A run is an album, a text that the client split, or forwards with a comment before or after them.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from adapters.types import Inbound, Place
from gateway.inbound.queueing import MAX_PARTS, PARTS_SECONDS, typed_command


@dataclass(frozen=True, slots=True)
class Runs:
    """The latest run of each sender who has just written. It is kept in memory only."""

    latest: Mapping[tuple[Place, str], tuple[Inbound, ...]] = field(default_factory=dict)

    def add(self, inbound: Inbound, is_for_the_bot: bool) -> tuple["Runs", tuple[Inbound, ...]]:
        """Return the runs as they are now, and the one that `inbound` ends."""
        oldest, sender = inbound.at - PARTS_SECONDS, (inbound.place, inbound.sender)
        latest = {key: run for key, run in self.latest.items() if run[-1].at >= oldest}
        earlier = latest.pop(sender, ())[-MAX_PARTS:]
        if typed_command(inbound):
            return Runs(latest), (inbound,)
        goes_on = earlier and (earlier[-1].more_follows or inbound.forwards)
        run = (*earlier, inbound) if goes_on else (inbound,)
        # In private every message is for the bot, and others' talk is no comment for it.
        if not inbound.place.private and (inbound.more_follows or is_for_the_bot):
            latest[sender] = run
        return Runs(latest), run
