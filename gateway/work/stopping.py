"""Ends answers that are committed and still on their way, for /stop and /new.

It all happens in the store, so it holds across a restart and whichever node delivers. The counts
are approximate, since a message may be on the wire at that moment. For the same reason, an answer
with only one message left is let through.
"""

from collections.abc import Sequence

from msgspec import Struct

from adapters.base import Abilities
from gateway.store import unsent_answers
from gateway.store.unsent_answers import Unsent
from gateway.work.commit import Commit

PREVIEW_MESSAGES = 4  # a longer text waits for its end, so that cost stays linear


class UnsentAnswer(Struct, frozen=True):
    """What one turn has in the outbox. The first `keep` messages of each text are still sent."""

    turn: str
    sender: str
    rows: list[Unsent]
    keep: int

    def allowed(self, row: Unsent) -> int:
        return 0 if row.is_file else self.keep

    def withheld(self, row: Unsent) -> int:
        return max(row.planned - max(row.shown, self.allowed(row)), 0)

    @property
    def files_withheld(self) -> int:
        return sum(self.withheld(row) for row in self.rows if row.is_file)

    @property
    def messages_withheld(self) -> int:
        return sum(self.withheld(row) for row in self.rows if not row.is_file)


def long_answers(commit: Commit, abilities: Abilities, keep: int = 0) -> list[UnsentAnswer]:
    """Return the session's answers that stopping would shorten by more than one message."""
    if abilities.local:  # whose reader is not paced, and takes an answer at once
        return []
    by_turn: dict[str, UnsentAnswer] = {}
    for row in unsent_answers.of_session(commit.tx, commit.session, abilities.length):
        by_turn.setdefault(row.turn, UnsentAnswer(row.turn, row.sender, [], keep)).rows.append(row)
    return [it for it in by_turn.values() if it.messages_withheld + it.files_withheld > 1]


def end_answers(commit: Commit, answers: Sequence[UnsentAnswer]) -> str:
    """Cut the answers short and tell the model. Return the sentence for the user, if any."""
    tx, session = commit.tx, commit.session
    for answer in answers:
        for row in answer.rows:
            if answer.withheld(row):
                unsent_answers.cut(tx, session, row, answer.allowed(row))
        unsent_answers.record(tx, session, answer.turn, _note_for_model(answer))
    if not answers:
        return ""
    messages = sum(it.messages_withheld for it in answers)
    files = sum(it.files_withheld for it in answers)
    what = "the answer" if len(answers) == 1 else f"{len(answers)} answers"
    return f"The rest of {what} was not sent: about {_amount(messages, files)}."


def end_own_answer(commit: Commit, abilities: Abilities) -> None:
    """In the last commit of stopped work, withhold what its preview cannot have shown."""
    answers = long_answers(commit, abilities, keep=PREVIEW_MESSAGES)
    if notice := end_answers(commit, [it for it in answers if it.turn == commit.work.turn]):
        commit.send_notice(notice)
    go_ahead(commit)


def end_earlier_answers(commit: Commit, abilities: Abilities) -> None:
    """End the answers that were already on their way when a command that runs in order was sent.

    One that came later is to a message that the command was meant to wait for.
    """
    sent_at = unsent_answers.accepted_at(commit.tx, commit.work.id)
    answers = [it for it in long_answers(commit, abilities) if it.rows[-1].at <= sent_at]
    if notice := end_answers(commit, answers):
        commit.send_notice(notice)


def go_ahead(commit: Commit) -> None:
    """Keep a confirmation from waiting behind someone else's long answer in the same chat."""
    unsent_answers.move_ahead(commit.tx, commit.session, commit.work.item.author.sender)


def _note_for_model(answer: UnsentAnswer) -> str:
    planned = sum(row.planned for row in answer.rows if not row.is_file)
    missing = _amount(answer.messages_withheld, answer.files_withheld)
    note = f"The user stopped this answer before it was delivered whole. Not sent: about {missing}."
    if answer.messages_withheld:
        share = 1 - answer.messages_withheld / planned
        note += f" They got about the first {share:.0%} of its text."
    return f"[{note}]"


def _amount(messages: int, files: int) -> str:
    counts = {"message": messages, "file": files}
    return " and ".join(f"{n:,} {name}{'s' * (n != 1)}" for name, n in counts.items() if n)
