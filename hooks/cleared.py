"""The proof that a text has been through the pipeline."""

from collections.abc import Sequence
from dataclasses import InitVar, dataclass

from hooks.settings import Surface

_SEAL = object()


@dataclass(frozen=True, slots=True)
class Cleared:
    """Text that may be shown. Delivery takes nothing else."""

    text: str
    surface: Surface
    seal: InitVar[object] = None

    def __post_init__(self, seal: object) -> None:
        if seal is not _SEAL:
            raise TypeError("only the pipeline can clear text")


def seal(text: str, surface: Surface) -> Cleared:
    """For the pipeline, and for restoring what it cleared earlier. A test lists the callers."""
    return Cleared(text, surface, _SEAL)


def joined(pieces: Sequence[Cleared]) -> Cleared:
    """The pieces that one segment's stream released, as one text."""
    return seal("".join(piece.text for piece in pieces), "final")
