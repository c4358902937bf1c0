"""The pipeline's decisions. Their texts have passed the filters before they get here."""

from collections.abc import Iterable

from gateway.store import erasures
from gateway.store.database import Tx
from hooks.outcome import Decision, Origin

MAX_CHARS = 20_000
FIELDS = ("hook", "stage", "surface", "verdict", "applied", "seconds")  # a decision, less its texts


def record(tx: Tx, decisions: Iterable[tuple[Origin, Decision, float]]) -> None:
    for origin, it, at in decisions:
        row = {key: getattr(it, key) for key in FIELDS}
        row |= {"conversation": origin.session_id, "turn": origin.turn_id}
        kept = MAX_CHARS if it.verdict == "pass" or _in_a_session(tx, origin) else 0
        row["person"] = origin.sender if kept and it.verdict != "pass" else ""
        texts = {"detail": it.detail, "before_text": it.before, "after_text": it.after}
        row |= {column: text[:kept] for column, text in texts.items()}
        tx.insert("audit", **row, platform=origin.platform, at=at)


def _in_a_session(tx: Tx, origin: Origin) -> bool:
    """Text goes when its session does, so none is kept for one that was deleted meanwhile.

    The same goes for a person who was erased.
    """
    if origin.sender and erasures.has_taken(tx, origin.sender, origin.turn_id):
        return False
    return bool(
        tx.value("SELECT 1 FROM turns WHERE id = ?", origin.turn_id)
        or tx.value("SELECT 1 FROM sessions WHERE conversation = ?", origin.session_id)
    )


def effect(verdict: str, applied: bool) -> str:
    """Name a verdict for counting. One that took no effect, as a shadow's, is `would_block`."""
    return verdict if applied or verdict in ("pass", "error") else f"would_{verdict}"
