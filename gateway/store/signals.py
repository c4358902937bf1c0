"""What one part of the gateway tells another, on this node or any other.

A signal is only a hint to look at the store, or a preview, so a lost one costs time and no data.
"""

from msgspec import Struct

from adapters.types import Place

EVERY_SESSION = "*"


class WorkChanged(Struct, frozen=True, tag=True):
    """A session has new work, or news for the work that is running."""

    session: str


class OutboxChanged(Struct, frozen=True, tag=True):
    """A chat has something in the outbox."""

    route: str
    chat: str


class TurnRunning(Struct, frozen=True, tag=True):
    """A turn is under way, and `text` is what the pipeline has released of its next segment."""

    route: str
    place: Place
    turn: str
    reply_to: str
    key: str
    text: str = ""


class TurnIdle(Struct, frozen=True, tag=True):
    """A turn has ended or is parked, so its typing and previews end."""

    route: str
    chat: str
    turn: str


class MessageWaits(Struct, frozen=True, tag=True):
    """A message has joined a lane that is busy. `turn` is its own id, and `behind` the first's."""

    route: str
    place: Place
    ref: str
    session: str
    turn: str
    behind: str


class LiveCheckAsked(Struct, frozen=True, tag=True):
    """`sluice doctor --live` may be waiting for the holder of a route."""

    route: str


class ErasureChanged(Struct, frozen=True, tag=True):
    """An erasure has begun, or has deleted all that it had to."""


class Reloaded(Struct, frozen=True, tag=True):
    """A node has read its config again, and the others should too."""

    node: str


ForDelivery = OutboxChanged | TurnRunning | TurnIdle | MessageWaits | LiveCheckAsked
Signal = WorkChanged | ForDelivery | ErasureChanged | Reloaded
