"""What the commands have in common."""

from __future__ import annotations

from gateway.work.claim import Claim


class Wrong(Exception):
    """Tells the user what was wrong. Raised inside a commit, it undoes all of it."""


def require_own(claim: Claim, sender: str, what: str) -> None:
    """Matters where a chat shares one session."""
    if claim.role != "owner" and sender != claim.work.inbound.sender:
        raise Wrong(f"Only an owner can do that to someone else's {what}.")
