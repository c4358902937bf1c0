"""How work waits for a model that is unavailable."""

from typing import Any

from msgspec import Struct

from agent.notices import failure, failure_cause
from agent.providers import ModelError
from gateway.store import parking
from gateway.work.commit import Commit
from gateway.work.context import WorkContext
from gateway.work.handler import EarlyEnd, Handler
from hooks.command_names import SLASH

PATIENCE = 3600  # seconds, after which work is given up
SHORTEST_WAIT, LONGEST_WAIT = 2, 60
WAITING = (
    "The model is unavailable just now. I will keep trying for an hour, and answer in order when "
    f"it is back. {SLASH}stop ends the wait."
)


def next_try(since: float, now: float, retry_after: float) -> float:
    """Return when to ask again. The waits grow with the outage, so a long one costs little."""
    wait = min(max((now - since) / 4, SHORTEST_WAIT), LONGEST_WAIT)
    return min(now + max(wait, retry_after), since + PATIENCE)


class ModelWait(Struct, frozen=True):
    """One more wait of a piece of work."""

    context: WorkContext
    since: float
    until: float
    notice: str  # for the chat, unless it has been told

    def begin(self, commit: Commit) -> float:
        """Record the wait, and return when to try again. The caller parks the work until then."""
        if self.notice and not parking.chat_waits_for_model(commit.tx, commit.session):
            commit.send_notice(self.notice)
        parking.begin_model_wait(commit.tx, commit.work, self.since)
        # /model may have run while this try was failing.
        return self.until if commit.session.model == self.context.session.model else 0


async def wait_or_give_up(
    handler: Handler[Any], error: ModelError, since: float | None, *, told: bool = False
) -> ModelWait | None:
    """Return the wait that follows `error`, or end the work and return None after an hour.

    `since` is when the model was first found unavailable, if this is not the first time.
    """
    context = handler.context
    now, first = context.now, since is None
    since = now if since is None else since

    async def why() -> str:
        pipeline, owner = context.config.pipeline, context.role == "owner"
        return await failure(error, pipeline, context.origin, for_owner=owner)

    if now < since + PATIENCE:
        notice = f"{WAITING}\n\n{await why()}" if first and not told else ""
        return ModelWait(context, since, next_try(since, now, error.retry_after), notice)
    given_up = f"{await handler.describe()} was given up, after an hour without the model."
    cause = failure_cause(error, context.config.pipeline)
    await handler.end_early(EarlyEnd("failed", f"{given_up}\n\n{await why()}", cause=cause))
    return None
