"""Goals, jobs and pairing requests.

A change names its target and the state that it wants, so making it twice does no more than making
it once. If the target has gone or was replaced, it raises `Superseded`.
"""

from typing import Annotated

import structlog
from msgspec import Meta, Struct

from adapters.types import Inbound, Role
from agent import goals
from agent.goals import Goal
from gateway.handlers.tools.scheduling import timing
from gateway.services import Services
from gateway.store import jobs, outbox, pairing, sessions
from gateway.store.database import Row, Superseded, Tx
from gateway.store.goals import apply_move, creator_of, pause_goal
from gateway.store.jobs import Job
from gateway.store.sessions import Session
from hooks.command_names import SLASH

log = structlog.get_logger()
LISTED = 200
JobNumber = Annotated[int, Meta(ge=0, lt=2**62)]


class ManageCursor(Struct):
    """The last goal and job of the previous page. A page's last row says if there are `more`."""

    goals_after: str = ""
    jobs_before: JobNumber = 2**62 - 1


class GoalSwitch(Struct):
    id: str  # its session's
    paused: bool
    goal: str = ""  # its own id; without one, it is whichever goal the session has


class JobSwitch(Struct):
    id: JobNumber
    paused: bool


class PairingApproval(Struct):
    id: str  # the code
    role: Role


async def listing(services: Services, position: ManageCursor) -> Row:
    return await services.db.read(_listing, position, services.clock.now())


def _listing(tx: Tx, position: ManageCursor, now: float) -> Row:
    """Read the three lists, in an order that no action changes, so that no row moves."""
    pursuing = "SELECT * FROM sessions WHERE goal IS NOT NULL AND id > ? ORDER BY id LIMIT ?"
    with_goals = map(sessions.from_row, tx.rows(pursuing, position.goals_after, LISTED + 1))
    return {
        "goals": _page([_goal(it, it.goal) for it in with_goals if it.goal]),
        "jobs": _page([_job(it) for it in jobs.newest(tx, LISTED + 1, position.jobs_before)]),
        "requests": [
            {"id": it["code"], "person": it["id"], "name": it["name"], "at": it["at"]}
            | {"account": {"id": it["id"]}}  # as an id, which no filter garbles
            for it in pairing.pending(tx, now)
        ],
    }


def _page(rows: list[Row]) -> list[Row]:
    return [*rows[: LISTED - 1], rows[LISTED - 1] | {"more": True}] if rows[LISTED:] else rows


def _goal(session: Session, goal: Goal) -> Row:
    shown = ("text", "status", "reason", "subgoals", "turns", "max_turns", "began", "waits_until")
    ids = {"id": session.id, "goal": {"id": goal.id}, "zone": {"id": goal.zone}}
    return ids | _whose(session.route, creator_of(goal)) | {it: getattr(goal, it) for it in shown}


def _job(job: Job) -> Row:
    return {
        "id": job.id,
        "session": {"id": job.session},
        **_whose(job.route, job.inbound),
        "text": job.inbound.text,
        "status": "paused" if job.paused else "active",
        "due": job.due,
        "zone": {"id": job.schedule.zone},
        "schedule": job.schedule.describe().strip("`"),
    }


def _whose(route: str, creator: Inbound) -> Row:
    return {
        "platform": sessions.platform_of(route),
        "sender": creator.sender_name or creator.sender,
    }


async def switch_goal(services: Services, asked: GoalSwitch) -> None:
    def switch(tx: Tx, now: float) -> None:
        session = sessions.lock(tx, asked.id)
        goal = session.goal
        if goal is None or goal.status == "done" or asked.goal not in ("", goal.id):
            raise Superseded
        if asked.paused:
            pause_goal(tx, session, "paused by the operator", now)
        elif goal.status == "paused":
            apply_move(tx, session, goals.resume(goal), now)

    await services.db.write(switch, services.clock.now())


async def switch_job(services: Services, asked: JobSwitch) -> None:
    def switch(tx: Tx, now: float) -> None:
        job = jobs.find(tx, asked.id)
        session = sessions.lock(tx, job.session if job else "")
        if (job := jobs.find(tx, asked.id)) is None:  # read again, under its session's lock
            raise Superseded
        if job.paused == asked.paused:
            return
        if asked.paused:
            jobs.pause(tx, job)
            hint = f"Use {SLASH}cron resume {job.id} to keep it going."
            notice = f"⏸ Job {job.id} is paused by the operator. {hint}"
        else:
            notice = f"⏰ Resumed by the operator. {timing(jobs.resume(tx, job, now))}."
        outbox.post_notice(tx, session, notice, now, sender=job.inbound.sender)

    await services.db.write(switch, services.clock.now())


async def approve(services: Services, asked: PairingApproval) -> None:
    who = await services.db.write(pairing.approve, asked.id, asked.role, services.clock.now())
    if who is None:
        raise Superseded
    log.info("paired from the console", person=who, role=asked.role)
