"""Reminders and recurring turns: the model's tool, and what `/cron` shares with it."""

from typing import Literal

from agent.local_time import known_zone
from agent.tools.decorator import host_tool
from agent.tools.guard import inherited_mark, returns_untrusted
from agent.tools.results import ToolError
from gateway.schedule import parse, short_time
from gateway.store import jobs
from gateway.store.database import Tx
from gateway.store.goals import as_creator
from gateway.store.jobs import Job
from gateway.store.work import JobRun, Task
from gateway.work.commit import Commit
from gateway.work.context import WorkContext

TEXT_CHARS = 4000


def own_jobs(tx: Tx, context: WorkContext) -> list[Job]:
    """Return the sender's jobs. In a group that is only those made there, as others are private."""
    everywhere = context.session.place.private
    mine = jobs.of_person(tx, *context.accounts)
    return [job for job in mine if everywhere or job.session == context.session.id]


def timing(job: Job) -> str:
    """Say when a job runs, without any text that the model wrote."""
    state = "running now" if job.due is None else f"next run {job.schedule.local_time(job.due)}"
    return f"Job {job.id}, {job.schedule.describe()}: {'paused' if job.paused else state}"


def change(tx: Tx, context: WorkContext, action: str, number: str) -> str:
    """Pause, resume or remove a job. Raises `ToolError` if there is none of that number."""
    job = next((it for it in own_jobs(tx, context) if str(it.id) == number), None)
    if job is None:
        prefix = context.origin.command_prefix  # as a model may read this, and not only a chat
        raise ToolError(f"You have no job with that number. {prefix}cron list shows yours.")
    if action == "resume":
        return timing(jobs.resume(tx, job, context.now)) + "."
    (jobs.pause if action == "pause" else jobs.remove)(tx, job)
    return f"Job {job.id} is {action}d."


async def schedule(
    context: WorkContext,
    action: Literal["add", "list", "pause", "resume", "remove"],
    when: str = "",
    text: str = "",
    agent: bool = False,
    timezone: str = "",
    id: int = 0,
) -> dict[str, object]:
    """Manage reminders and recurring jobs.

    Args:
        when: Once: 'in 20m', '09:00', 'tomorrow 09:00' or an ISO date and time.
            Recurring: 'every 2h' or a cron expression like '0 9 * * 1'
        text: The reminder or task
        agent: true: text is a task for you, and a run with no news can stay silent.
            false: it is sent as it is
        timezone: IANA name, if not the user's
    """
    zone = timezone or context.zone
    try:
        if action == "add":
            return {"scheduled": await _add(context, when, zone, text.strip(), agent)}
        if action == "list":
            mine = await context.query(lambda tx: own_jobs(tx, context))
            returns_untrusted(next((job.as_source for job in mine if job.mark), ""))
            now = short_time(context.now, known_zone(zone))
            return {"now": now, "jobs": [f"{timing(job)}: {job.inbound.text}" for job in mine]}
    except ValueError as unreadable:
        raise ToolError(str(unreadable)) from None
    return {
        "done": await context.commit(lambda commit: change(commit.tx, context, action, str(id)))
    }


SCHEDULE = host_tool(schedule, outward=lambda args: args["action"] != "list")


async def _add(context: WorkContext, when: str, zone: str, text: str, agent: bool) -> str:
    limits, now = context.config.settings.schedules, context.now
    if not context.adapter.abilities.delivers_later:
        raise ToolError("this chat ends with its answer, so a job could not be delivered")
    if not 0 < len(text) <= TEXT_CHARS:
        raise ToolError(f"text must have 1 to {TEXT_CHARS} characters")
    runs = parse(when, zone, now, limits.min_interval)
    due = runs.next_after(now) or now
    from_a_job = isinstance(context.work.item, JobRun | Task)  # which a job may have started
    if from_a_job and due < now + limits.min_interval:  # or jobs could chain
        raise ToolError(
            f"a job or task may add a job at least {limits.min_interval:g} seconds ahead"
        )
    mark = await inherited_mark()  # even if it was approved, since it will run unattended

    def add(commit: Commit) -> str:
        commit.tx.lock_names(*(f"jobs of {it}" for it in context.accounts))
        if len(jobs.of_person(commit.tx, *context.accounts)) >= (most := context.limits.jobs):
            raise ToolError(f"a user may have {most} jobs; remove one first")
        creator = as_creator(context.author, text)
        job = jobs.add(commit.tx, commit.session, creator, agent, runs, due, mark)
        commit.send_notice(f"⏰ {timing(job)}.")
        return timing(job)

    return await context.commit(add)
