"""The pipeline's decisions. Their texts have passed the filters before they get here."""

from __future__ import annotations

from collections.abc import Iterable

from gateway.store.database import Tx
from hooks.outcome import Decision, Origin

MAX_CHARS = 20_000


def record(tx: Tx, decisions: Iterable[tuple[Origin, Decision, float]]) -> None:
    for origin, it, at in decisions:
        tx.insert(
            "audit", conversation=origin.session_id, turn=origin.turn_id, platform=origin.platform,
            hook=it.hook, stage=it.stage, surface=it.surface, verdict=it.verdict,
            applied=it.applied, seconds=it.seconds, detail=it.detail[:MAX_CHARS],
            before_text=it.before[:MAX_CHARS], after_text=it.after[:MAX_CHARS], at=at,
        )  # fmt: skip
