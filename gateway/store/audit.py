"""The pipeline's decisions. Their texts have passed the filters before they get here."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from gateway.store.database import Tx
from hooks.outcome import Decision, Origin

MAX_CHARS = 20_000


def record(tx: Tx, decisions: Iterable[tuple[Origin, Decision, float]]) -> None:
    for origin, it, at in decisions:
        if it.verdict != "pass" and not _in_a_session(tx, origin):
            it = replace(it, detail="", before="", after="")
        tx.insert(
            "audit", conversation=origin.session_id, turn=origin.turn_id, platform=origin.platform,
            hook=it.hook, stage=it.stage, surface=it.surface, verdict=it.verdict,
            applied=it.applied, seconds=it.seconds, detail=it.detail[:MAX_CHARS],
            before_text=it.before[:MAX_CHARS], after_text=it.after[:MAX_CHARS], at=at,
        )  # fmt: skip


def _in_a_session(tx: Tx, origin: Origin) -> bool:
    """Text goes when its session does, so none is kept for one that was deleted meanwhile."""
    return bool(
        tx.value("SELECT 1 FROM turns WHERE id = ?", origin.turn_id)
        or tx.value("SELECT 1 FROM sessions WHERE conversation = ?", origin.session_id)
    )
