"""Goals, jobs and pairing requests. A change to one that is gone raises `Superseded`."""

from typing import Annotated

import structlog
from msgspec import Meta, Struct

from adapters.types import Inbound, Role
from agent import goals
from gateway.services import Services
from gateway.store import jobs, pairing, sessions
from gateway.store.database import Row, Superseded, Tx
from gateway.store.goals import apply_move, creator_of, pause_goal

log = structlog.get_logger()
LISTED = 200


class GoalSwitch(Struct):
    id: str  # its session's
    paused: bool


class JobSwitch(Struct):
    id: Annotated[int, Meta(ge=0, lt=2**62)]
    paused: bool


class PairingApproval(Struct):
    id: str  # the code
    role: Role


async def listing(services: Services, _: object) -> Row:
    return await services.db.read(_listing, services.clock.now())


def _listing(tx: Tx, now: float) -> Row:
    pursuing = "SELECT * FROM sessions WHERE goal IS NOT NULL ORDER BY served DESC LIMIT ?"
    return {
        "goals": [
            {"id": it.id, **_whose(it.route, creator_of(it.goal))}
            | {name: getattr(it.goal, name) for name in ("text", "status", "reason", "subgoals")}
            | {"turns": it.goal.turns, "max_turns": it.goal.max_turns}
            for it in map(sessions.from_row, tx.rows(pursuing, LISTED))
            if it.goal
        ],
        "jobs": [
            {"id": job.id, **_whose(job.route, job.inbound), "text": job.inbound.text}
            | {"status": "paused" if job.paused else "active", "due": job.due}
            | {"schedule": job.schedule.describe().strip("`")}
            for job in jobs.newest(tx, LISTED)
        ],
        "requests": [
            {"id": it["code"], "person": it["id"], "name": it["name"], "at": it["at"]}
            for it in pairing.pending(tx, now)
        ],
    }


def _whose(route: str, creator: Inbound) -> Row:
    return {
        "platform": sessions.platform_of(route),
        "sender": creator.sender_name or creator.sender,
    }


async def switch_goal(services: Services, asked: GoalSwitch) -> None:
    def switch(tx: Tx, now: float) -> None:
        session = sessions.lock(tx, asked.id)
        if session.goal is None or session.goal.status == "done":
            raise Superseded
        if asked.paused:
            pause_goal(tx, session, "paused by the operator", now)
        elif session.goal.status == "paused":
            apply_move(tx, session, goals.resume(session.goal), now)

    await services.db.write(switch, services.clock.now())


async def switch_job(services: Services, asked: JobSwitch) -> None:
    def switch(tx: Tx, now: float) -> None:
        if (job := jobs.find(tx, asked.id)) is None:
            raise Superseded
        if asked.paused:
            jobs.pause(tx, job)
        else:
            jobs.resume(tx, job, now)

    await services.db.write(switch, services.clock.now())


async def approve(services: Services, asked: PairingApproval) -> None:
    who = await services.db.write(pairing.approve, asked.id, asked.role, services.clock.now())
    if who is None:
        raise Superseded
    log.info("paired from the console", person=who, role=asked.role)
