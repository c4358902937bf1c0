"""Reminders and recurring turns: the model's tool, and what `/cron` shares with it."""

from typing import Literal

from agent.tools.results import ToolError
from gateway.schedule import Schedule, known_zone, parse
from gateway.store import goals as standing
from gateway.store import jobs
from gateway.store.database import Tx
from gateway.store.jobs import Job
from gateway.work.claim import Claim, running_claim

TEXT_CHARS = 4000


def own_jobs(tx: Tx, claim: Claim) -> list[Job]:
    """In a group, only those that were made there, so that private ones stay private."""
    everywhere = claim.session.place.private
    mine = jobs.of_person(tx, claim.person)
    return [job for job in mine if everywhere or job.session == claim.session.id]


def timing(job: Job) -> str:
    """Holds no word of the model's."""
    state = "running now" if job.due is None else f"next run {job.schedule.local_time(job.due)}"
    return f"Job {job.id}, {job.schedule.describe()}: {'paused' if job.paused else state}"


def change(tx: Tx, claim: Claim, action: str, number: str) -> str:
    """Pause, resume or remove a job. Raises `ToolError` if there is none of that number."""
    job = next((it for it in own_jobs(tx, claim) if str(it.id) == number), None)
    if job is None:
        raise ToolError("You have no job with that number. /cron list shows yours.")
    if action == "resume":
        return timing(jobs.resume(tx, job, claim.now)) + "."
    (jobs.pause if action == "pause" else jobs.remove)(tx, job)
    return f"Job {job.id} is {action}d."


async def schedule(
    action: Literal["add", "list", "pause", "resume", "remove"],
    when: str = "",
    text: str = "",
    agent: bool = False,
    timezone: str = "",
    id: int = 0,
) -> dict[str, object]:
    """Manage reminders and recurring jobs. `list` also gives the current time.

    Args:
        when: Once: 'in 20m', '09:00' or an ISO date and time.
            Recurring: 'every 2h' or a cron expression like '0 9 * * 1'
        text: The reminder or task
        agent: true: text is a task for you. false: it is sent as it is
        timezone: IANA name
    """
    claim = running_claim()
    zone = timezone or claim.loadout.settings.schedules.timezone
    try:
        if action == "add":
            return {"scheduled": await _add(claim, when, zone, text.strip(), agent)}
        if action == "list":
            mine = await claim.look(lambda tx: own_jobs(tx, claim))
            now = Schedule(known_zone(zone)).local_time(claim.now)
            return {"now": now, "jobs": [f"{timing(job)}: {job.inbound.text}" for job in mine]}
    except ValueError as unreadable:
        raise ToolError(str(unreadable)) from None
    return {"done": await claim.commit(lambda tx: change(tx, claim, action, str(id)))}


async def _add(claim: Claim, when: str, zone: str, text: str, agent: bool) -> str:
    limits, now = claim.loadout.settings.schedules, claim.now
    if claim.adapter.abilities.local and claim.adapter.abilities.live == "append":
        raise ToolError("this chat ends with its answer, so a job could not be delivered")
    if not 0 < len(text) <= TEXT_CHARS:
        raise ToolError(f"text must have 1 to {TEXT_CHARS} characters")
    runs = parse(when, zone, now, limits.min_interval)
    due = runs.next_after(now) or now
    if claim.work.kind == "job" and due < now + limits.min_interval:  # or jobs could chain
        raise ToolError(f"a job may add another at least {limits.min_interval:g} seconds ahead")

    def add(tx: Tx) -> str:
        if len(jobs.of_person(tx, claim.person)) >= limits.max_jobs:
            raise ToolError(f"a user may have {limits.max_jobs} jobs; remove one first")
        creator = standing.as_creator(claim.work.inbound, text)
        job = jobs.add(tx, claim.session, creator, agent, runs, due)
        claim.notify(tx, f"⏰ {timing(job)}.")
        return timing(job)

    return await claim.commit(add)
