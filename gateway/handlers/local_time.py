"""Tells the model the time again when a turn goes on after a long wait."""

from agent.local_time import LONG_WAIT, after_wait
from agent.messages import Message
from gateway.handlers.journal import Journal
from gateway.store import history
from gateway.work.context import WorkContext


async def tell_time_again(context: WorkContext, journal: Journal, messages: list[Message]) -> None:
    """Give a resumed turn the present time, if it has stood still for long.

    The newest user message gains a line, in `messages` now and in the store with the next commit.
    """
    asked = [index for index, message in enumerate(messages) if message["role"] == "user"]
    active = await context.query(lambda tx: history.last_written(tx, context.work))
    if asked and context.now - active >= LONG_WAIT:
        amended = after_wait(messages[asked[-1]], context.now, context.zone)
        messages[asked[-1]] = amended
        journal.note(lambda commit: history.amend_user_message(commit.tx, commit.work, amended))
