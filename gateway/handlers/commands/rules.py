"""What the commands have in common."""

from gateway.work.claim import Claim


class CommandError(Exception):
    """Tells the user what was wrong. Raised inside a commit, it undoes all of it."""


def may_touch(claim: Claim, sender: str) -> bool:
    """Matters where a chat shares one session."""
    return claim.role == "owner" or sender == claim.work.inbound.sender


def require_own(claim: Claim, sender: str, what: str) -> None:
    if not may_touch(claim, sender):
        raise CommandError(f"Only an owner can do that to someone else's {what}.")
