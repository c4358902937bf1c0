"""Scheduled jobs. Firing one and setting its next run are one transaction, so it fires once."""

from collections.abc import Collection

import msgspec
from msgspec import Struct

from adapters.types import Inbound
from gateway.schedule import Schedule
from gateway.store import inbox
from gateway.store.database import Row, Tx, dump, marks
from gateway.store.sessions import Session, person
from gateway.store.signals import WorkChanged
from gateway.store.work import JobRun, Reminder


class Job(Struct, frozen=True):
    id: int
    session: str
    route: str
    inbound: Inbound  # its creator, and its text
    agent: bool  # False for a plain reminder
    schedule: Schedule
    due: float | None  # None while the last run is under way
    paused: bool
    failures: int
    mark: str  # that of the conversation which made it, if that held untrusted text

    @property
    def as_source(self) -> str:
        """How the guard names a marked job, in a conversation that its text enters."""
        return f"job {self.id}, which was made after reading such text"


def _job(row: Row) -> Job:
    decoded = {name: msgspec.json.decode(row[name]) for name in ("inbound", "schedule")}
    return msgspec.convert(row | decoded, Job, strict=False)


def add(
    tx: Tx,
    session: Session,
    inbound: Inbound,
    agent: bool,
    when: Schedule,
    due: float,
    mark: str = "",
) -> Job:
    row = tx.rows(
        "INSERT INTO jobs"
        " (session, route, person, inbound, agent, schedule, due, mark, paused, failures)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?, 0, 0) RETURNING *",
        *(session.id, session.route, person(session.route, inbound.sender), dump(inbound)),
        *(agent, dump(when), due, mark),
    )[0]
    tx.signal(WorkChanged(session.id))
    return _job(row)


def find(tx: Tx, number: int) -> Job | None:
    row = tx.row("SELECT * FROM jobs WHERE id = ?", number)
    return _job(row) if row else None


def of_person(tx: Tx, *accounts: str) -> list[Job]:
    sql = f"SELECT * FROM jobs WHERE person IN ({marks(accounts)}) ORDER BY id"
    return [_job(row) for row in tx.rows(sql, *accounts)]


def newest(tx: Tx, limit: int, before: int) -> list[Job]:
    sql = "SELECT * FROM jobs WHERE id < ? ORDER BY id DESC LIMIT ?"
    return [_job(row) for row in tx.rows(sql, before, limit)]


def remove(tx: Tx, job: Job) -> None:
    tx.execute("DELETE FROM jobs WHERE id = ?", job.id)


def pause(tx: Tx, job: Job) -> None:
    tx.execute("UPDATE jobs SET paused = 1 WHERE id = ?", job.id)


def pause_session(tx: Tx, session: str) -> None:
    tx.execute("UPDATE jobs SET paused = 1 WHERE session = ?", session)


def resume(tx: Tx, job: Job, now: float) -> Job:
    """Resume a job. Runs that fell in the pause are skipped, except a one-off job's."""
    if not job.paused:
        return job
    due = job.schedule.next_after(now) or job.due
    tx.execute("UPDATE jobs SET paused = 0, failures = 0, due = ? WHERE id = ?", due, job.id)
    tx.signal(WorkChanged(job.session))
    return msgspec.structs.replace(job, paused=False, failures=0, due=due)


def set_failures(tx: Tx, job: Job, failures: int) -> None:
    tx.execute("UPDATE jobs SET failures = ? WHERE id = ?", failures, job.id)


def fire_due(tx: Tx, routes: Collection[str], now: float) -> float | None:
    """Put due jobs in the inbox, and return when the next one is due."""
    ours = f"FROM jobs WHERE paused = 0 AND route IN ({marks(routes)})"
    first = f"SELECT due {ours} AND due IS NOT NULL ORDER BY due LIMIT 1"
    due: float | None = tx.value(first, *routes)
    if due is None or due > now:
        return due
    for row in tx.rows(f"SELECT * {ours} AND due <= ? LIMIT 100 {{lock_or_skip}}", *routes, now):
        job = _job(row)
        tx.execute("UPDATE jobs SET due = ? WHERE id = ?", job.schedule.next_after(now), job.id)
        kind: type[JobRun | Reminder] = JobRun if job.agent else Reminder
        unfinished = (work.item for work in inbox.of_kind(tx, job.session, kind))
        if not any(isinstance(it, kind) and it.job == job.id for it in unfinished):
            creator = msgspec.structs.replace(job.inbound, text="")
            firing = kind(creator, job.id, job.inbound.text, row["due"])
            inbox.add(tx, job.session, job.route, firing, now, urgent=not job.agent)
    following: float | None = tx.value(first, *routes)
    return following
