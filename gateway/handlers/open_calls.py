"""What the model is told of the calls that have no result when their turn ends early."""

from agent.context import open_calls
from agent.messages import OUTCOME_UNKNOWN, ToolOutcome, tool_message
from gateway.handlers.delegation import Delegator
from gateway.handlers.journal import Journal
from gateway.store import history
from gateway.store.history import Entry
from gateway.work.commit import Commit

NEVER_APPROVED = '{"error": "not run: the turn ended while this call waited for approval"}'


def answer_open_calls(commit: Commit, journal: Journal, delegator: Delegator) -> None:
    """Give each call that has no result one, in history.

    The outcome is known only for a call that was held for approval, or that is for a task.
    """
    work, results = commit.work, []
    for call in open_calls(history.live(commit.tx, work.session, work.task)):
        outcome: ToolOutcome = "unknown"
        content = OUTCOME_UNKNOWN
        if call.id in journal.progress.held_calls:
            outcome, content = "denied", NEVER_APPROVED
        elif known := delegator.last_word(call):
            outcome, content = known
        results.append(Entry(tool_message(call, content, outcome), outcome))
    history.append(commit.tx, work, results, commit.now)
