"""How a command says no."""

from gateway.work.context import WorkContext


class CommandError(Exception):
    """Tells the user what was wrong. Raised inside a commit, it undoes all of that commit."""


def require_own(context: WorkContext, sender: str, what: str) -> None:
    if not context.may_act_for(sender):
        raise CommandError(f"Only an owner can do that to someone else's {what}.")
