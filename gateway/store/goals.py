"""Keeps a session's goal and jobs in step with the inbox. All of it runs inside a transaction."""

import msgspec
from msgspec.structs import replace

from adapters.types import Inbound, Place
from agent import goals
from agent.goals import Goal, Judge, Move, Prompt
from gateway.store import inbox, jobs, sessions
from gateway.store.database import Tx
from gateway.store.inbox import Work
from gateway.store.sessions import Session

JOB_STRIKES = 3


def as_creator(inbound: Inbound, text: str = "") -> Inbound:
    """Enough of a message to act in its sender's name later."""
    return Inbound(
        id="",
        place=inbound.place,
        sender=inbound.sender,
        sender_name=inbound.sender_name,
        role=inbound.role,
        text=text,
        at=inbound.at,
    )


def creator_of(goal: Goal) -> Inbound:
    return msgspec.json.decode(goal.creator, type=Inbound)


def apply(tx: Tx, session: Session, move: Move, now: float, asked: Inbound | None = None) -> None:
    """Store the goal with its one next step. `session` is locked, and `asked` gets the notice."""
    creator = replace(creator_of(move.goal), place=session.place)
    sessions.set_goal(tx, session.id, move.goal)
    inbox.drop_goal_steps(tx, session.id)
    at = (tx, session.id, session.route)
    match move.step:
        case Judge(turn):
            inbox.add(*at, "judge", creator, now, about=turn, priority=inbox.FIRST)
        case Prompt(missing, due):
            priority = inbox.LAST if move.goal.opened else inbox.IN_ORDER
            inbox.add(*at, "goal", creator, now, about=missing, priority=priority, due=due)
    if move.notice:
        inbox.add_notice(tx, session, asked or creator, move.notice, now)


def pause_goal(tx: Tx, session: Session, reason: str, now: float) -> bool:
    """False if there was no active goal."""
    if session.goal is None or session.goal.status != "active":
        return False
    apply(tx, session, goals.pause(session.goal, reason), now)
    return True


def drop_goal(tx: Tx, session: Session) -> None:
    sessions.set_goal(tx, session.id, None)
    inbox.drop_goal_steps(tx, session.id)


def pause_at(tx: Tx, route: str, place: Place) -> None:
    """Spend nothing more on a chat that cannot be reached. No notice could arrive either."""
    for session in sessions.at_place(tx, route, place):
        jobs.pause_session(tx, session.id)
        if session.goal and session.goal.status == "active":
            paused = goals.pause(session.goal, "the chat could not be reached")
            apply(tx, session, Move(paused.goal), 0)


def job_stands(tx: Tx, work: Work) -> bool:
    """Whether the job was left alone since it fired."""
    job = jobs.find(tx, int(work.about))
    return bool(work.progress) or (job is not None and (job.due is None or not job.paused))


def after_job(tx: Tx, session: Session, work: Work, failed: bool, barred: bool, now: float) -> None:
    """`barred` means that the run was not let in, as the next would not be."""
    if (job := jobs.find(tx, int(work.about))) is None:
        return
    failures = job.failures + 1 if failed else 0
    jobs.set_failures(tx, job, failures)
    if job.due is None:
        jobs.remove(tx, job)
    elif failed and (barred or failures >= JOB_STRIKES):
        jobs.pause(tx, job)
        why = "since it may not run" if barred else f"after {failures} failed runs in a row"
        text = f"⏸ Job {job.id} is paused {why}. Use /cron resume {job.id} to try again."
        inbox.add_notice(tx, session, work.inbound, text, now)
