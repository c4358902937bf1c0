"""The interface that every kind of work implements."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

from adapters.types import Limit
from gateway.store import parking
from gateway.store.work import Item
from gateway.work.commit import Commit
from gateway.work.context import WorkContext

ItemT = TypeVar("ItemT", bound=Item)


@dataclass(frozen=True, slots=True)
class EarlyEnd:
    """Why work ends without having run its course."""

    outcome: Literal["stopped", "refused", "failed"]
    notice: str = ""  # empty when a follow-up message takes its place, which needs no word
    limit: Limit = ""  # the one that refused it, if any did
    cause: str = ""  # of a failure, for the operator; it has passed the filters


class Handler(ABC, Generic[ItemT]):
    """Runs one claimed piece of work. Either method must end by releasing the claim."""

    def __init__(self, context: WorkContext, item: ItemT) -> None:
        self.context, self.item = context, item

    @abstractmethod
    async def run(self) -> None:
        """Do the work, or go on with it. It is cancelled if the work is stopped."""

    async def end_early(self, end: EarlyEnd) -> None:
        """End work that was refused, stopped or broken. `run` may not have been called."""
        context = self.context
        notice = await context.clear_notice(end.notice) if end.notice else None

        def close(commit: Commit) -> None:
            commit.note_failure(end.cause)
            if notice:
                commit.send(notice)
            self.after_early_end(commit, end)

        error = notice.text if notice and end.outcome != "stopped" else ""
        await context.finish(close, error=error, limit=end.limit)

    def after_early_end(self, commit: Commit, end: EarlyEnd) -> None:
        """What else changes in the commit that ends the work early."""
        parking.pass_on_model_wait(commit.tx, commit.work, commit.now)

    @property
    def spends_tokens(self) -> bool:
        """Whether the daily limits on tokens and cost can refuse it."""
        return False

    @property
    def yields_to_follow_up(self) -> bool:
        """Whether its author's next message would end it just now."""
        return False

    async def describe(self) -> str:
        """How a notice names it, as the subject of a sentence."""
        return "That"
