"""The proof that a text has been through the pipeline."""

from collections.abc import Sequence
from dataclasses import InitVar, dataclass

from hooks.settings import Surface

_SEAL = object()


@dataclass(frozen=True, slots=True)
class Cleared:
    """Text that may be shown. Delivery takes nothing else, and only `seal` can make one."""

    text: str
    surface: Surface
    seal: InitVar[object] = None

    def __post_init__(self, seal: object) -> None:
        if seal is not _SEAL:
            raise TypeError("only the pipeline can clear text")


def seal(text: str, surface: Surface) -> Cleared:
    """Mark a text as cleared, without checking it.

    Only the pipeline may call this, and the outbox when it restores a text that was cleared
    earlier. A test lists the callers.
    """
    return Cleared(text, surface, _SEAL)


def join_cleared(pieces: Sequence[Cleared]) -> Cleared:
    """Join the pieces that one segment's stream has released."""
    return seal("".join(piece.text for piece in pieces), "final")
