"""The gates' part in commands: on a text that is meant for the model, and on one that it wrote."""

from gateway.handlers.commands.errors import CommandError
from gateway.handlers.review_request import request_review
from gateway.handlers.screening import screen_text
from gateway.store import reviews
from gateway.store.review_types import HeldCommand
from gateway.store.work import Command, Review
from gateway.work.commit import Commit
from gateway.work.context import WorkContext
from hooks.outcome import Refusal


async def sent_to_review(context: WorkContext, name: str, text: str) -> bool:
    """Ask the gates. A block raises, and a review finishes the command's work."""
    item = context.work.item
    if isinstance(item, Command) and item.approved:
        return False
    if (refusal := await screen_text(context, text, may_review=True)) is None:
        return False
    review: Review | Refusal = refusal
    if refusal.verdict == "review":
        review = await request_review(context, context.author, HeldCommand(text, name), refusal)
    if isinstance(review, Refusal):
        raise CommandError(review.message)

    def hold(commit: Commit) -> None:
        reviews.add(commit.tx, commit.session, review, commit.now)
        commit.send_notice(refusal.message)

    await context.finish(hold)
    return True


async def finish_with_list(context: WorkContext, whole: str, without_texts: str) -> None:
    """Send a list of texts that the model wrote, which is therefore no notice.

    If a gate withholds it, the chat gets `without_texts`, so that the numbers can still be used.
    """
    shown = (await context.config.pipeline.clear(whole, "progress", context.origin)).shown
    shown = shown or await context.clear_notice(without_texts)
    await context.finish(lambda commit: commit.send(shown))
