"""A scheduled job's two kinds of work: a turn of the agent, and a plain reminder."""

import dataclasses

from msgspec.structs import replace

from adapters.types import Inbound
from agent.local_time import full_time
from agent.messages import assistant_message, user_message
from agent.result import ConversationResult
from gateway.handlers.guard import MarkKeeper
from gateway.handlers.journal import Journal
from gateway.handlers.prompt import Prompt, quotation, quoted_block
from gateway.handlers.review_request import TurnReviews
from gateway.handlers.unattended import HOW_TO_BE_QUIET, UnattendedTurnHandler
from gateway.schedule import short_time
from gateway.store import history, inbox, job_runs, jobs
from gateway.store.history import Entry
from gateway.store.work import JobRun, Reminder
from gateway.work.commit import Commit
from gateway.work.context import WorkContext
from gateway.work.handler import EarlyEnd, Handler
from hooks.command_names import SLASH

STRIKES = 3
LATE_SECONDS = 60
LAST_RUN_CHARS = 16_000


class JobRunHandler(UnattendedTurnHandler[JobRun]):
    @property
    def asked(self) -> Inbound:
        return _asked(self.item)

    async def is_wanted(self) -> bool:
        """Tell whether the job still wants this turn.

        A turn that is under way is left to finish, but not one that waits for the model.
        """
        work = self.context.work
        under_way = work.progress is not None and work.waiting_since is None
        return under_way or await _still_stands(self.context, self.item)

    async def opening(self) -> list[Prompt]:
        context, item, zone = self.context, self.item, self.context.zone
        last = await context.query(lambda tx: job_runs.last(tx, context.session.id, item.job))
        due = (
            f"[A job that you scheduled is due, on {full_time(item.due, zone)}. {HOW_TO_BE_QUIET}]"
        )
        if last is None or last.ends_history:
            return [Prompt(f"{due} {item.text}")]
        label = f"Its last run, on {full_time(last.at, zone)}, found and answered this"
        seen = quoted_block(label, last.texts, LAST_RUN_CHARS)
        untrusted = f"the last run of job {item.job}" if last.is_marked else ""
        return [Prompt(f"{due} {item.text}\n\n{seen}", untrusted=untrusted)]

    def heading(self) -> str:
        late = _lateness(self.context, self.item, self.journal.progress.began)
        return late and f"⏰ Job {self.item.job}{late}"

    def after_turn(self, commit: Commit, outcome: str, failed: bool) -> None:
        _count_run(commit, self.item, failed, barred=self.context.role is None)

    async def describe(self) -> str:
        return f"Job {self.item.job}{await quotation(self.context, self.item.text)}"


class ReminderHandler(Handler[Reminder]):
    """It needs no model, so it runs in the urgent lane and waits for no turn."""

    async def run(self) -> None:
        context, item, journal = self.context, self.item, Journal(self.context)
        if not await _still_stands(context, item):
            await context.finish()
            return
        text = f"⏰ {item.text}{_lateness(context, item, context.now)}"
        origin = dataclasses.replace(context.origin, user_message=item.text)
        can_wait = context.adapter.abilities.delivers_later
        outcome = await context.config.pipeline.clear(text, "final", origin, may_review=can_wait)
        outcome = await TurnReviews(context, journal, lambda: _asked(item)).hold_answer(outcome)
        said = [user_message("[A scheduled reminder is due.]"), assistant_message(outcome.history)]

        def add_to_history(commit: Commit) -> None:
            """Add what was said to history, for the user to answer, unless a turn is running."""
            if not any(it.started for it in inbox.lane(commit.tx, commit.session.id, limit=1)):
                history.append(commit.tx, commit.work, map(Entry, said), commit.now)

        journal.note(add_to_history)
        MarkKeeper(context, journal).note_entry()
        journal.send(outcome.shown)
        journal.note(lambda commit: _count_run(commit, item, failed=False, barred=False))
        await journal.finish_turn(_asked(item), "answered", ConversationResult())

    def after_early_end(self, commit: Commit, end: EarlyEnd) -> None:
        _count_run(commit, self.item, end.outcome != "stopped", barred=self.context.role is None)


def _asked(item: JobRun | Reminder) -> Inbound:
    return replace(item.creator, id=job_runs.message_id(item.job), text=item.text, at=item.due)


def _lateness(context: WorkContext, item: JobRun | Reminder, began: float) -> str:
    is_late = began - item.due > LATE_SECONDS
    return f" (late: it was due at {short_time(item.due, context.zone)})" if is_late else ""


async def _still_stands(context: WorkContext, item: JobRun | Reminder) -> bool:
    """Whether the job has been left alone since it fired."""
    job = await context.query(lambda tx: jobs.find(tx, item.job))
    return job is not None and (job.due is None or not job.paused)


def _count_run(commit: Commit, item: JobRun | Reminder, failed: bool, *, barred: bool) -> None:
    """`barred` means that its creator has lost their access, so the next run would fail too."""
    tx = commit.tx
    if (job := jobs.find(tx, item.job)) is None:
        return
    failures = job.failures + 1 if failed else 0
    jobs.set_failures(tx, job, failures)
    if job.due is None:
        jobs.remove(tx, job)
        if failed and not barred:
            commit.send_notice(f"⏰ Job {job.id} has failed, and was due only this once.")
    elif failed and (barred or failures >= STRIKES):
        jobs.pause(tx, job)
        why = "since it may not run" if barred else f"after {failures} failed runs in a row"
        commit.send_notice(
            f"⏸ Job {job.id} is paused {why}. Use {SLASH}cron resume {job.id} to try again."
        )
